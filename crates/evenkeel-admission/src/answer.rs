//! What the API server says to a dry run, and how far through admission that shows it to have got.

use evenkeel_diagnose::Counts;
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
    /// What the API server has counted meanwhile, if that was read. Nothing else shows a call that
    /// failed open.
    pub counted: Option<Counts>,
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
const STAGES: [(&str, Reached); 9] = [
    (UNDECODABLE, Reached::Nothing),
    ("ValidatingAdmissionPolicy '", Reached::Policies),
    ("exceeded quota", Reached::Validators),
    ("failed quota", Reached::Validators),
    (" already exists", Reached::Validators),
    (" is invalid", Reached::Mutators),
    (POD_SECURITY, Reached::Mutators),
    (" usage per ", Reached::Mutators),
    // Of a match condition.
    ("resulted in error", Reached::Mutators),
];

/// How an update is refused that cannot be decoded. The whole object follows, in quotes.
const UNDECODABLE: &str = "patch: Invalid value: ";
const POD_SECURITY: &str = "violates PodSecurity";

/// What a pod needs, and the same apply may well bring.
const MISSING: [&str; 3] =
    ["error looking up service account", "no PriorityClass", "RuntimeClass \""];

impl Refusal {
    /// The quoted object is left out of `message`. It would bury the reason, and may be a Secret.
    pub fn new(code: u16, message: &str) -> Self {
        let Some((before, quoted)) = message.split_once(&format!("{UNDECODABLE}\"")) else {
            return Self { code, message: message.into() };
        };
        let mut rest = quoted.chars();
        while let Some(next) = rest.next().filter(|it| *it != '"') {
            if next == '\\' {
                rest.next();
            }
        }
        Self { code, message: format!("{before}{UNDECODABLE}the object{}", rest.as_str()) }
    }

    /// Whether Pod Security admission has said no.
    pub fn is_by_pod_security(&self) -> bool {
        self.message.contains(POD_SECURITY)
    }

    /// Whether a mutator's patch has left something that is no object of its kind. It names nobody.
    pub(crate) fn is_for_a_patched_object(&self) -> bool {
        let is_of_a_call = self.is_a_denial() || self.is_a_failed_call();
        self.code == 500 && !is_of_a_call && !evenkeel_diagnose::is_misfit(&self.message)
    }

    fn is_for_what_is_missing(&self) -> bool {
        self.code == 403 && MISSING.iter().any(|words| self.message.contains(words))
    }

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
            && (is_of_the_request
                || has_side_effects
                || self.is_by_rbac()
                || self.is_for_what_is_missing())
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
            // A mutator's patch was of no use, or slow webhooks have used up the time.
            500 | 504 => Reached::Mutators,
            // A 400 is for a body that could not be decoded.
            400 | 401 | 404 => Reached::Nothing,
            _ if self.is_by_rbac() || self.is_for_what_is_missing() => Reached::Nothing,
            _ => {
                let stage = STAGES.iter().find(|(words, _)| self.message.contains(words));
                stage.map_or(Reached::Unknown, |(_, reached)| *reached)
            }
        }
    }
}

#[test]
fn the_object_that_a_refusal_quotes_is_left_out() {
    let said =
        r#" "" is invalid: patch: Invalid value: "{\"a\":\"b\\\"c\\\\\"}": unknown field "d""#;
    let refusal = Refusal::new(422, said);
    assert_eq!(
        refusal.message,
        r#" "" is invalid: patch: Invalid value: the object: unknown field "d""#
    );
    assert_eq!(refusal.reached(), Reached::Nothing);
}
