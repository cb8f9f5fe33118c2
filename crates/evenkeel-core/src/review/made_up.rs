//! Made-up reviews, and the API server's checks on the replies.

use base64::prelude::*;
use serde_json::{Value, json};

use crate::registration::TargetKind;

const UID: &str = "00000000-0000-4000-8000-657665656e6b";

/// What a made-up request is for.
#[derive(Debug, Clone, PartialEq)]
#[expect(missing_docs, reason = "named as in a review")]
pub struct Subject {
    pub group: String,
    pub version: String,
    pub resource: String,
    pub kind: String,
    pub operation: String,
}

impl Default for Subject {
    /// The creation of a ConfigMap.
    fn default() -> Self {
        let [group, version, resource, kind, operation] =
            ["", "v1", "configmaps", "ConfigMap", "CREATE"].map(String::from);
        Self { group, version, resource, kind, operation }
    }
}

/// A dry-run `AdmissionReview` of a nearly empty object. A denial is as good a reply as any.
pub fn admission_review(review_version: &str, subject: &Subject) -> Value {
    let Subject { group, version, kind, .. } = subject;
    let api_version = if group.is_empty() { version.clone() } else { format!("{group}/{version}") };
    let metadata =
        json!({"name": "evenkeel-probe", "namespace": "default", "labels": {}, "annotations": {}});
    let spec = match kind.as_str() {
        "Pod" => {
            json!({
                "containers": [{
                    "name": "app",
                    "image": "example.com/app:1",
                    "env": [],
                    "volumeMounts": [],
                }],
                "volumes": [],
            })
        }
        _ => json!({}),
    };
    let object =
        json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec});
    admission_review_of(review_version, subject, &object)
}

/// A dry-run `AdmissionReview` of `object`.
pub fn admission_review_of(review_version: &str, subject: &Subject, object: &Value) -> Value {
    let (Subject { group, version, kind, operation, .. }, metadata) =
        (subject, &object["metadata"]);
    let (resource, subresource) =
        subject.resource.split_once('/').unwrap_or((&subject.resource, ""));
    let kind = json!({"group": group, "version": version, "kind": kind});
    let resource = json!({"group": group, "version": version, "resource": resource});
    let request = json!({
        "uid": UID,
        "kind": kind,
        "requestKind": kind,
        "resource": resource,
        "requestResource": resource,
        "subResource": subresource,
        "name": metadata["name"].as_str().unwrap_or_default(),
        "namespace": metadata["namespace"].as_str().unwrap_or_default(),
        "operation": operation,
        "userInfo": {"username": "evenkeel-probe"},
        "object": (operation != "DELETE").then_some(object),
        "oldObject": matches!(operation.as_str(), "UPDATE" | "DELETE").then_some(object),
        "dryRun": true,
    });
    json!({
        "apiVersion": format!("admission.k8s.io/{review_version}"),
        "kind": "AdmissionReview",
        "request": request,
    })
}

/// A `ConversionReview` of `objects`, which may be none.
pub fn conversion_review(review_version: &str, desired: &str, objects: &[Value]) -> Value {
    let request = json!({"uid": UID, "desiredAPIVersion": desired, "objects": objects});
    json!({
        "apiVersion": format!("apiextensions.k8s.io/{review_version}"),
        "kind": "ConversionReview",
        "request": request,
    })
}

/// Why the API server would not take a reply.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum BadReply {
    /// It would be refused whatever had been asked.
    #[error("{0}")]
    Malformed(String),
    /// The webhook says that it could not convert these objects.
    #[error("the conversion did not succeed: {0}")]
    NotConverted(Value),
    /// The patch counts on what this object lacks.
    #[error("the patch does not apply to the object that was sent: {0}")]
    Misfit(String),
}

impl From<&str> for BadReply {
    fn from(cause: &str) -> Self {
        Self::Malformed(cause.into())
    }
}

/// Checks `body` as the API server checks the reply of a webhook of `kind` to `review`. Returns the
/// object as the reply's patch leaves it, if there is a patch.
pub fn check(kind: TargetKind, review: &Value, body: &[u8]) -> Result<Option<Value>, BadReply> {
    let reply: Value = serde_json::from_slice(body)
        .map_err(|error| BadReply::Malformed(format!("the reply is not JSON: {error}")))?;
    let response =
        reply.get("response").filter(|r| r.is_object()).ok_or("the reply has no response")?;
    let strict = review["apiVersion"].as_str().is_some_and(|version| version.ends_with("/v1"));
    let echoes = [
        ("apiVersion", &reply, review),
        ("kind", &reply, review),
        ("uid", response, &review["request"]),
    ];
    for (field, got, sent) in echoes.into_iter().filter(|_| strict) {
        if got[field] != sent[field] {
            return Err(BadReply::Malformed(format!(
                "the reply's {field} is {}, and must be {}",
                got[field], sent[field]
            )));
        }
    }
    if kind == TargetKind::Crd {
        return match &response["result"] {
            result if result["status"] == "Success" => Ok(None),
            result => Err(BadReply::NotConverted(result.clone())),
        };
    }
    if !(response["allowed"].is_boolean() || response["allowed"].is_null()) {
        return Err("the reply's allowed is not true or false".into());
    }
    let patch = patch_bytes(&response["patch"]).ok_or("the reply's patch is not base64")?;
    let patch_type = &response["patchType"];
    match (kind, patch.is_empty(), patch_type.is_null()) {
        (TargetKind::Validating, false, _) | (TargetKind::Validating, _, false) if strict => {
            Err("a validating webhook must send no patch or patchType".into())
        }
        (_, false, true) | (_, true, false) if strict => {
            Err("the reply must have both patch and patchType, or neither".into())
        }
        (TargetKind::Mutating, false, _) if response["allowed"] == true => {
            if strict && patch_type != "JSONPatch" {
                return Err(BadReply::Malformed(format!(
                    "the reply's patchType is {patch_type}, and must be JSONPatch"
                )));
            }
            apply(&patch, review["request"]["object"].clone())
        }
        _ => Ok(None),
    }
}

fn apply(patch: &[u8], mut object: Value) -> Result<Option<Value>, BadReply> {
    // Go writes an empty list as null.
    let patch: Option<json_patch::Patch> = serde_json::from_slice(patch)
        .map_err(|error| BadReply::Malformed(format!("the patch cannot be read: {error}")))?;
    // Of other kinds we can't make a whole object, and a mutator may count on what is missing.
    let is_whole = object["kind"] == "Pod" || object["kind"] == "ConfigMap";
    match json_patch::patch(&mut object, &patch.unwrap_or_default()) {
        Ok(()) => Ok(Some(object)),
        Err(error) if is_whole => Err(BadReply::Misfit(error.to_string())),
        Err(_) => Ok(None),
    }
}

/// Go takes bytes as base64 or as a list of numbers, and kube-rs sends the list.
fn patch_bytes(patch: &Value) -> Option<Vec<u8>> {
    match patch {
        Value::Null => Some(Vec::new()),
        Value::String(text) => BASE64_STANDARD.decode(text).ok(),
        list => serde_json::from_value(list.clone()).ok(),
    }
}
