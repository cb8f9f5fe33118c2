//! What the API server says to a dry run, and how far through admission that shows it to have got.

use evenkeel_objects::Webhook;
use serde_json::Value;

/// The API server's answer to a dry run.
#[derive(Debug, Clone)]
pub struct Answer {
    /// The object as it would be stored.
    pub result: Result<Value, Refusal>,
    /// From its `Warning` headers.
    pub warnings: Vec<String>,
    /// How long it took.
    pub seconds: f64,
}

/// Why there is no object.
#[derive(Debug, Clone, PartialEq)]
pub struct Refusal {
    /// The HTTP status, or 0 if no answer came.
    pub code: u16,
    /// In the API server's words.
    pub message: String,
}

/// The last part of admission that a write is known to have come to.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Reached {
    /// The refusal does not say.
    Unknown,
    Nothing,
    Mutators,
    Policies,
    Validators,
}

/// Words of the refusals that name no webhook, with how far the write had come.
const STAGES: [(&str, Reached); 12] = [
    ("ValidatingAdmissionPolicy '", Reached::Policies),
    ("exceeded quota", Reached::Validators),
    ("failed quota", Reached::Validators),
    (" already exists", Reached::Validators),
    (" is invalid", Reached::Mutators),
    ("violates PodSecurity", Reached::Mutators),
    (" usage per ", Reached::Mutators),
    // A match condition's error, and then those of a patch that does not apply.
    ("resulted in error", Reached::Mutators),
    ("operation does not apply", Reached::Mutators),
    ("nonexistent key", Reached::Mutators),
    ("missing value", Reached::Mutators),
    ("cannot unmarshal", Reached::Mutators),
];

impl Refusal {
    /// Whether a webhook has said no, as against failing.
    pub fn is_a_denial(&self) -> bool {
        self.message.contains("admission webhook \"") && self.message.contains("denied the request")
    }

    /// Whether a validating policy has said no.
    pub fn is_by_a_policy(&self) -> bool {
        !self.is_a_denial() && self.message.contains("ValidatingAdmissionPolicy '")
    }

    /// Whether a call to a webhook has failed.
    pub fn is_a_failed_call(&self) -> bool {
        !self.is_a_denial() && self.message.contains("failed calling webhook")
    }

    /// Whether it is RBAC that refuses, and not admission.
    pub fn is_by_rbac(&self) -> bool {
        !self.is_a_denial() && evenkeel_diagnose::is_rbac_refusal(&self.message)
    }

    /// Whether admission was passed, and only the name is taken.
    pub fn is_for_the_name(&self) -> bool {
        self.code == 409 && !self.is_a_denial() && self.message.contains(" already exists")
    }

    /// Whether it says nothing of the object, since the dry run could not be made or finished.
    pub fn is_inconclusive(&self) -> bool {
        let is_of_the_request = [0, 401, 404, 405, 409, 429, 503, 504].contains(&self.code);
        let has_side_effects = self.message.contains("does not support dry run");
        !self.is_a_denial()
            && !self.is_a_failed_call()
            && (is_of_the_request || has_side_effects || self.is_by_rbac())
    }

    /// Whether it may have come from `webhook`. A mutator and a validator can have one name, and then
    /// only a failed call's URL tells them apart.
    pub fn names(&self, webhook: &Webhook) -> bool {
        let address = match webhook.service() {
            Some(service) => format!("{}:{}{}?", service.host(), service.port(), service.path()),
            None => webhook.entry.client_config.url.clone().unwrap_or_default(),
        };
        let quotes_a_url = self.is_a_failed_call() && self.message.contains("Post \"https://");
        // A denial goes on in the webhook's own words, which may name anyone.
        let (head, _) =
            self.message.split_once("denied the request").unwrap_or((&self.message, ""));
        webhook.is_named_in(head) && (!quotes_a_url || self.message.contains(&address))
    }

    /// For a refusal that names no webhook.
    pub(crate) fn reached(&self) -> Reached {
        match self.code {
            // Time has run out, which takes slow webhooks.
            504 => Reached::Mutators,
            // A 400 is for a body that could not be decoded.
            400 | 401 | 404 => Reached::Nothing,
            _ if self.is_by_rbac() => Reached::Nothing,
            _ => {
                let stage = STAGES.iter().find(|(words, _)| self.message.contains(words));
                stage.map_or(Reached::Unknown, |(_, reached)| *reached)
            }
        }
    }
}
