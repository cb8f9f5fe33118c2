//! A harmless review that shows whether a server can answer one registered call.
//!
//! Its object is made up, and a sound server may well refuse it, fail on it or drop the connection.
//! So only a reply that no object could explain counts against the server.

use serde_json::{Value, json};

use crate::registration::{Crd, Harmless, Reviews, TargetKind};
use crate::review::made_up;
use crate::review::made_up::Subject;
use crate::text::one_line;

/// A version that no CRD has.
const NO_VERSION: &str = "v0evenkeel0";

/// One such review, and how to read the reply.
#[derive(Debug, Clone, PartialEq)]
pub struct Canary {
    /// The URL path to POST it to.
    pub path: String,
    /// The body.
    pub review: Value,
    kind: TargetKind,
    /// The version of the object, in a conversion.
    version: Option<String>,
    /// The reply that would mean that the server has never heard of that version.
    if_unknown: Option<String>,
}

impl Canary {
    /// A dry run of `subject`, or a conversion of no objects.
    pub fn of_path(entry: &Harmless, subject: &Subject) -> Self {
        let review = match &entry.reviews {
            Reviews::Requests(_) => made_up::admission_review(&entry.review_version, subject),
            Reviews::Objects(Crd { group, versions, .. }) => {
                let desired = format!("{group}/{}", versions.first().map_or("", String::as_str));
                made_up::conversion_review(&entry.review_version, &desired, &[])
            }
        };
        Self { path: entry.path.clone(), review, kind: entry.kind, version: None, if_unknown: None }
    }

    /// The conversion of an object in `version`, if `crd` has another to convert it to.
    pub fn of_version(entry: &Harmless, crd: &Crd, version: &str) -> Option<Self> {
        let other = crd.versions.iter().find(|other| *other != version)?;
        let object = json!({
            "apiVersion": format!("{}/{version}", crd.group),
            "kind": crd.kind,
            "metadata": {"name": "evenkeel-probe", "namespace": "default"},
            "spec": {},
        });
        let desired = format!("{}/{other}", crd.group);
        Some(Self {
            review: made_up::conversion_review(&entry.review_version, &desired, &[object]),
            version: Some(version.into()),
            ..Self::of_path(entry, &Subject::default())
        })
    }

    /// The same conversion from a version that does not exist. Its reply shows the words in which
    /// the server refuses a version, as opposed to an object.
    pub fn control(&self) -> Option<Self> {
        let mut control = self.clone();
        let api_version = control.review.pointer_mut("/request/objects/0/apiVersion")?;
        *api_version = format!("{}/{NO_VERSION}", api_version.as_str()?.split_once('/')?.0).into();
        Some(control)
    }

    /// Takes in the body of the reply to its [control](Self::control).
    pub fn learn_from_control(&mut self, body: &[u8]) {
        let body = String::from_utf8_lossy(body);
        let version = self.version.as_ref().filter(|_| body.contains(NO_VERSION));
        self.if_unknown = version.map(|version| body.replace(NO_VERSION, version));
    }

    /// Whether `body` is a review that allows or converts the object.
    pub fn is_accepted_by(&self, body: &[u8]) -> bool {
        response_in(body)
            .is_some_and(|it| it["allowed"] == true || it["result"]["status"] == "Success")
    }

    /// What in this reply shows that real calls would fail too.
    pub fn flaw_in(&self, status: u16, body: &[u8]) -> Option<String> {
        let text = String::from_utf8_lossy(body);
        let quoted = one_line(text.trim(), 100);
        if self.if_unknown.as_deref() == Some(&text) {
            return Some("it is refused as if it did not exist".into());
        }
        match status {
            200..=299 if self.is_accepted_by(body) => {
                // With no object, a patch need not apply. It may count on what ours lacks.
                let mut review = self.review.clone();
                review["request"]["object"].take();
                made_up::check(self.kind, &review, body)
                    .err()
                    .map(|bad| one_line(&bad.to_string(), 200))
            }
            200..=299 if response_in(body).is_none() => {
                Some(format!("the reply to a review is no review: {quoted}"))
            }
            // The API server follows the other redirects with the same POST.
            301..=303 | 404 | 405 | 501..=504 => Some(format!("a review gets {status}: {quoted}")),
            _ => None,
        }
    }
}

fn response_in(body: &[u8]) -> Option<Value> {
    let mut reply: Value = serde_json::from_slice(body).ok()?;
    reply.get_mut("response").filter(|response| response.is_object()).map(Value::take)
}
