//! Reviews that the API server could have sent: whole, and with their members in its order. A
//! handler in the shell may take the first `uid` that it finds.

use std::sync::Arc;

use json_patch::Patch;
use serde::Serialize;
use serde_json::{Value, json};

use super::reply::{BadReply, Decision, apply, check};
use super::specimen::{NAME, Specimen, Stage};
use crate::registration::TargetKind;

const UID: &str = "00000000-0000-4000-8000-657665656e6b";

/// The `User-Agent` of a review that evenkeel sends.
pub const USER_AGENT: &str = "evenkeel-probe";

/// What a sidecar answers, and a replica reports, when that has befallen its application.
pub const WENT_DOWN: &str = "the application went down after a made-up review";

/// The operations of which a review can be made up. A CONNECT has no object.
pub const OPERATIONS: [&str; 3] = ["CREATE", "UPDATE", "DELETE"];

/// The body of one call.
#[derive(Debug, Clone, PartialEq)]
pub struct Review {
    /// The kind of webhook that it is for.
    pub kind: TargetKind,
    /// As it is sent.
    pub text: Arc<str>,
    made_of: Option<Arc<Admission>>,
}

#[derive(Debug, PartialEq)]
struct Admission {
    version: String,
    operation: &'static str,
    specimen: Specimen,
}

/// What the mutators of one server have made of each specimen. Its validators count on their
/// defaults, and are never shown an object that they refused.
#[derive(Debug, Default)]
pub struct Mutations(Vec<(Specimen, Option<Patch>)>);

impl Review {
    /// A dry run of `operation` on `specimen`, in this `version` of the protocol.
    pub fn admission(
        kind: TargetKind,
        version: &str,
        operation: &'static str,
        specimen: Specimen,
    ) -> Self {
        let admission = Admission { version: version.into(), operation, specimen };
        Self { kind, text: admission.to_json(kind).into(), made_of: Some(admission.into()) }
    }

    /// The conversion of `specimen` to the `desired` API version.
    pub fn conversion_of(version: &str, desired: &str, specimen: &Specimen) -> Self {
        let object = serde_json::from_str(&specimen.to_json(Stage::Stored)).unwrap_or_default();
        Self::conversion(version, desired, &[object])
    }

    /// The conversion of `objects`, of which the API server always has at least one.
    pub fn conversion(version: &str, desired: &str, objects: &[Value]) -> Self {
        let request = object_of(&[
            ("uid", quoted(UID)),
            ("desiredAPIVersion", quoted(desired)),
            ("objects", quoted(objects)),
        ]);
        let text = object_of(&[
            ("kind", quoted("ConversionReview")),
            ("apiVersion", quoted(format!("apiextensions.k8s.io/{version}"))),
            ("request", request),
            ("response", r#"{"uid":"","convertedObjects":null,"result":{"metadata":{}}}"#.into()),
        ]);
        Self { kind: TargetKind::Crd, text: (text + "\n").into(), made_of: None }
    }

    /// A review that the API server did send, as a dry run.
    pub fn again(kind: TargetKind, text: &str) -> Self {
        // The request's own members come after its objects, and its options last.
        let own_members = text.rsplit_once(r#","dryRun":false,"options":"#);
        let is_last = |(_, options): &(&str, &str)| !options.contains(r#""dryRun":true"#);
        let text = match own_members.filter(is_last).filter(|_| kind != TargetKind::Crd) {
            Some((before, options)) => {
                let version = r#""apiVersion":"meta.k8s.io/v1""#;
                let options =
                    options.replacen(version, &format!(r#"{version},"dryRun":["All"]"#), 1);
                format!(r#"{before},"dryRun":true,"options":{options}"#).into()
            }
            None => text.into(),
        };
        Self { kind, text, made_of: None }
    }

    /// Its operation, if it is a made-up admission review.
    pub fn operation(&self) -> Option<&'static str> {
        self.made_of.as_ref().map(|admission| admission.operation)
    }

    /// What the API server would make of `reply`.
    pub fn check(&self, reply: &[u8]) -> Result<Decision, BadReply> {
        check(self.kind, self.text.as_bytes(), reply)
    }
}

impl Admission {
    fn to_json(&self, webhook: TargetKind) -> String {
        let Self { version, operation, specimen } = self;
        let subject = &specimen.subject;
        let of_subject = |member, value: &str| {
            let (group, version) = (quoted(&subject.group), quoted(&subject.version));
            object_of(&[("group", group), ("version", version), (member, quoted(value))])
        };
        let (kind, resource) =
            (of_subject("kind", &subject.kind), of_subject("resource", &subject.resource));
        let is_mutator = webhook == TargetKind::Mutating;
        let (object, old_object, options) = match *operation {
            "CREATE" if is_mutator => (Some(Stage::Submitted), None, "CreateOptions"),
            "CREATE" => (Some(Stage::Prepared), None, "CreateOptions"),
            "UPDATE" => (Some(Stage::Stored), Some(Stage::Stored), "UpdateOptions"),
            _ => (None, Some(Stage::Stored), "DeleteOptions"),
        };
        let at = |stage: Option<Stage>| stage.map_or("null".into(), |it| specimen.to_json(it));
        let user = object_of(&[
            ("username", quoted(NAME)),
            ("uid", quoted(NAME)),
            ("groups", quoted(["system:authenticated"])),
        ]);
        let options = object_of(&[
            ("kind", quoted(options)),
            ("apiVersion", quoted("meta.k8s.io/v1")),
            ("dryRun", quoted(["All"])),
        ]);
        let mut request = vec![
            ("uid", quoted(UID)),
            ("kind", kind.clone()),
            ("resource", resource.clone()),
            ("requestKind", kind),
            ("requestResource", resource),
            ("name", quoted(specimen.name())),
            ("namespace", quoted(specimen.namespace())),
            ("operation", quoted(operation)),
            ("userInfo", user),
            ("object", at(object)),
            ("oldObject", at(old_object)),
            ("dryRun", quoted(true)),
            ("options", options),
        ];
        request.retain(|(_, value)| value != r#""""#);
        let review = object_of(&[
            ("kind", quoted("AdmissionReview")),
            ("apiVersion", quoted(format!("admission.k8s.io/{version}"))),
            ("request", object_of(&request)),
        ]);
        review + "\n"
    }
}

impl Mutations {
    /// Takes in how a `review` ended, with no `decision` if the reply was of no use.
    pub fn note(&mut self, review: &Review, decision: Option<&Decision>) {
        let made_of = review.made_of.as_ref().filter(|_| review.kind == TargetKind::Mutating);
        let Some(admission) = made_of.filter(|it| it.operation != "DELETE") else { return };
        let patch = match decision {
            Some(Decision::Allowed) => Some(Patch::default()),
            Some(Decision::Patched(patched)) => Some(patched.patch.clone()),
            _ => None,
        };
        self.0.push((admission.specimen.clone(), patch));
    }

    /// `review` as it would come after those mutators, if it would and we can tell how.
    pub fn applied_to(&self, review: &Review) -> Option<Review> {
        let made_of = review.made_of.as_ref().filter(|_| review.kind == TargetKind::Validating);
        let Some(admission) = made_of else { return Some(review.clone()) };
        let mut noted = self.0.iter().filter(|(specimen, _)| *specimen == admission.specimen);
        let mutated = admission.specimen.changed(|object| {
            noted.all(|(_, patch)| patch.as_ref().is_some_and(|it| apply(it, object).is_ok()))
        })?;
        Some(Review::admission(review.kind, &admission.version, admission.operation, mutated))
    }
}

fn quoted(value: impl Serialize) -> String {
    json!(value).to_string()
}

/// A `Value` would sort the members.
fn object_of(members: &[(&str, String)]) -> String {
    let members = members.iter().map(|(name, value)| format!(r#""{name}":{value}"#));
    format!("{{{}}}", Vec::from_iter(members).join(","))
}
