//! `AdmissionReview`.

use std::collections::BTreeMap;

use base64::prelude::*;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use super::denial::{Denial, misfit};
use super::protocol::{NotAReview, Protocol, decode};
use crate::patch;
use crate::text::one_line;

const PROTOCOL: Protocol = Protocol {
    described: "an AdmissionReview",
    kind: "AdmissionReview",
    versions: ["admission.k8s.io/v1", "admission.k8s.io/v1beta1"],
};

/// What a client asked the API server to do.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
#[non_exhaustive]
pub enum Operation {
    /// Create an object, or post to a subresource such as `eviction`.
    Create,
    /// Replace or patch an object.
    Update,
    /// Delete an object, alone or as part of a collection.
    Delete,
    /// Open a stream, as `kubectl exec` does.
    Connect,
}

/// What `operation` is called on the wire.
pub fn name_of(operation: Operation) -> &'static str {
    match operation {
        Operation::Create => "CREATE",
        Operation::Update => "UPDATE",
        Operation::Delete => "DELETE",
        Operation::Connect => "CONNECT",
    }
}

/// Who made a request.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct User {
    /// The user's name, such as `system:serviceaccount:NAMESPACE:NAME`.
    pub username: String,
    /// The user's id, if the authenticator gives one.
    pub uid: String,
    /// The user's groups.
    pub groups: Vec<String>,
    /// Whatever else the authenticator knows.
    pub extra: BTreeMap<String, Vec<String>>,
}

/// A kind, or a resource, in an API group.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
#[expect(missing_docs, reason = "named as on the wire")]
pub struct Qualified {
    pub group: String,
    pub version: String,
    pub kind: String,
    pub resource: String,
}

/// The request in a review. `O` is its object, until [`Request::parse`] takes that out.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
#[expect(missing_docs, reason = "named as on the wire")]
pub struct Request<O = ()> {
    #[serde(deserialize_with = "super::protocol::uid")]
    pub uid: String,
    pub operation: Operation,
    #[serde(default)]
    pub kind: Qualified,
    #[serde(default)]
    pub resource: Qualified,
    pub request_kind: Option<Qualified>,
    pub sub_resource: Option<String>,
    pub name: Option<String>,
    pub namespace: Option<String>,
    #[serde(default)]
    pub user_info: User,
    pub dry_run: Option<bool>,
    object: Option<O>,
    pub old_object: Option<Box<RawValue>>,
    pub options: Option<Box<RawValue>>,
    #[serde(skip)]
    review_version: &'static str,
}

/// What a handler says besides its verdict.
#[derive(Debug, Clone, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Remarks {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    audit_annotations: BTreeMap<String, String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Response<'a> {
    uid: &'a str,
    allowed: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    status: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    patch_type: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    patch: Option<String>,
    #[serde(flatten)]
    remarks: &'a Remarks,
}

impl<O> Request<O> {
    fn split((this, review_version): (Self, &'static str)) -> (Request, Option<O>) {
        let request = Request {
            uid: this.uid,
            operation: this.operation,
            kind: this.kind,
            resource: this.resource,
            request_kind: this.request_kind,
            sub_resource: this.sub_resource,
            name: this.name,
            namespace: this.namespace,
            user_info: this.user_info,
            dry_run: this.dry_run,
            object: None,
            old_object: this.old_object,
            options: this.options,
            review_version,
        };
        (request, this.object)
    }
}

impl Request {
    /// The keys that lead to the object in a review.
    pub const OBJECT: [&str; 2] = ["request", "object"];

    /// Reads a review, and the object that it is about: the new one, or in a deletion the old one.
    pub fn parse<T: DeserializeOwned>(body: &str) -> Result<(Self, Result<T, Denial>), NotAReview> {
        let (request, raw) = match Self::parse_borrowing::<T>(body) {
            Ok((request, Some(object))) => return Ok((request, Ok(object))),
            Ok((request, None)) => (request, None),
            // A second pass tells a bad review from an object that does not fit.
            Err(_) => Self::parse_borrowing::<&RawValue>(body)?,
        };
        let object = match raw.or(request.old_object.as_deref()) {
            Some(raw) => decode(raw).map_err(|bad| misfit(bad.path, bad.cause)),
            None => Err(Denial::failed("the review holds no object")),
        };
        Ok((request, object))
    }

    /// Reads a review, and its new object as a type that borrows from it.
    pub(crate) fn parse_borrowing<'a, T: Deserialize<'a>>(
        body: &'a str,
    ) -> Result<(Self, Option<T>), NotAReview> {
        PROTOCOL.open(body).map(Request::<T>::split)
    }

    /// The reply that admits the request with a patch, which may be empty, or denies it.
    pub fn reply(&self, verdict: &Result<Vec<patch::Edit>, Denial>, remarks: &Remarks) -> Vec<u8> {
        let patch = verdict.as_ref().ok().filter(|patch| !patch.is_empty());
        let patch = patch
            .map(|patch| BASE64_STANDARD.encode(serde_json::to_vec(patch).unwrap_or_default()));
        let response = Response {
            uid: &self.uid,
            allowed: verdict.is_ok(),
            status: verdict.as_ref().err().map(|denial| {
                denial.to_status(&self.kind.group, &self.kind.kind, self.name.as_deref())
            }),
            patch_type: patch.is_some().then_some("JSONPatch"),
            patch,
            remarks,
        };
        PROTOCOL.seal(self.review_version, response)
    }
}

impl Remarks {
    /// Adds a warning. The API server would drop one that holds a control character, and passes on
    /// 4,096 characters in all.
    pub fn warn(&mut self, warning: &str) {
        self.warnings.push(one_line(warning, 4096));
    }

    /// Adds an audit annotation. The API server would drop one whose key is not a qualified name,
    /// so the key is made into one.
    pub fn annotate(&mut self, key: &str, value: String) {
        let allowed = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
        let key: String =
            (key.chars().map(|c| if allowed(c) { c } else { '-' }).take(63)).collect();
        let key = key.trim_matches(|c: char| !c.is_ascii_alphanumeric());
        let key = if key.is_empty() { "note" } else { key };
        self.audit_annotations.insert(key.to_owned(), value);
    }
}
