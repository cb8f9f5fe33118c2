//! The API server's checks on a webhook's reply.

use std::collections::BTreeMap;

use base64::prelude::*;
use json_patch::{AddOperation, Patch, PatchError, PatchOperation};
use serde::Deserialize;
use serde_json::Value;

use super::admission::Request;
use crate::registration::TargetKind;
use crate::scan::Node;

/// A patch is not tried on a larger object, which would take many times its size in memory.
const LARGEST_PATCHED: usize = 256 << 10;

/// What a reply that the API server takes comes to.
#[derive(Debug, Clone, PartialEq)]
pub enum Decision {
    /// The request is admitted as it is.
    Allowed,
    /// It is admitted with a change.
    Patched(Box<Patched>),
    /// It is denied.
    Denied,
    /// The objects are converted.
    Converted,
}

/// A mutator's change.
#[derive(Debug, Clone, PartialEq)]
pub struct Patched {
    pub(super) patch: Patch,
    /// The object as the patch leaves it.
    pub object: Value,
}

/// Why the API server would not take a reply.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum BadReply {
    /// It is no review, or an approval that would be refused whatever had been asked.
    #[error("{0}")]
    Malformed(String),
    /// It is a refusal, and would fail the call. Some servers send one for what they cannot decode.
    #[error("{0}")]
    MalformedRefusal(String),
    /// The webhook says that it could not convert these objects.
    #[error("the conversion did not succeed: {0}")]
    NotConverted(Value),
    /// The patch counts on what this object lacks.
    #[error("the patch does not apply to the object that was sent: {0}")]
    Misfit(String),
}

/// What a reply must echo. These come first in the API server's reviews, so the rest is never read.
struct Asked {
    api_version: String,
    kind: String,
    uid: String,
}

impl Asked {
    fn in_review(review: &str) -> Self {
        let text = |keys: &[&str]| {
            let found = Node::find(review, keys);
            found.and_then(|it| serde_json::from_str(it.text()).ok()).unwrap_or_default()
        };
        Self {
            api_version: text(&["apiVersion"]),
            kind: text(&["kind"]),
            uid: text(&["request", "uid"]),
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Answered {
    api_version: Value,
    kind: Value,
    response: Option<Response>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Response {
    uid: Value,
    allowed: Option<bool>,
    patch: Value,
    patch_type: Value,
    result: Value,
    // These are read only because the API server cannot decode a reply in which one has another type.
    #[serde(rename = "status")]
    _status: Option<Status>,
    #[serde(rename = "warnings")]
    _warnings: Option<Vec<Option<String>>>,
    #[serde(rename = "auditAnnotations")]
    _audit_annotations: Option<Texts>,
}

type Texts = BTreeMap<String, Option<String>>;

#[derive(Deserialize)]
#[expect(dead_code, reason = "only its types are checked")]
struct Status {
    code: Option<i32>,
    message: Option<String>,
    reason: Option<String>,
    status: Option<String>,
}

/// Checks `reply` as the API server checks that of a webhook of `kind` to `review`.
pub fn check(kind: TargetKind, review: &[u8], reply: &[u8]) -> Result<Decision, BadReply> {
    let review = str::from_utf8(review).unwrap_or_default();
    let asked = Asked::in_review(review);
    let answered: Answered = read(reply)?;
    let response = answered.response.as_ref().ok_or_else(|| no_review(reply))?;
    let is_conversion = kind == TargetKind::Crd || asked.kind == "ConversionReview";
    let approves = if is_conversion {
        response.result["status"] == "Success"
    } else {
        response.allowed == Some(true)
    };
    let malformed = if approves { BadReply::Malformed } else { BadReply::MalformedRefusal };

    let is_strict = asked.api_version.ends_with("/v1");
    let echoes = [
        ("apiVersion", &answered.api_version, &asked.api_version),
        ("kind", &answered.kind, &asked.kind),
        ("uid", &response.uid, &asked.uid),
    ];
    for (field, got, sent) in echoes {
        if is_strict && got != sent {
            return Err(malformed(format!("the reply's {field} is {got}, and must be {sent:?}")));
        }
    }
    if is_conversion && !approves {
        return Err(BadReply::NotConverted(response.result.clone()));
    }
    if is_conversion {
        return Ok(Decision::Converted);
    }
    let patch = patch_bytes(&response.patch);
    let patch = patch.ok_or_else(|| malformed("the reply's patch is not base64".into()))?;
    if is_strict && let Some(cause) = misplaced(kind, !patch.is_empty(), response) {
        return Err(malformed(cause));
    }
    if !approves {
        return Ok(Decision::Denied);
    }
    if patch.is_empty() || kind != TargetKind::Mutating {
        return Ok(Decision::Allowed);
    }
    let object = Node::find(review, &Request::OBJECT).map(Node::text);
    patched(&patch, object.filter(|it| *it != "null"))
}

fn read(reply: &[u8]) -> Result<Answered, BadReply> {
    serde_json::from_slice(reply).or_else(|_| {
        // As a `Value`, a member may come twice.
        let value: Value = serde_json::from_slice(reply).map_err(|_| no_review(reply))?;
        serde_path_to_error::deserialize(value)
            .map_err(|error| BadReply::Malformed(format!("the reply cannot be decoded: {error}")))
    })
}

fn no_review(reply: &[u8]) -> BadReply {
    let start = String::from_utf8_lossy(&reply[..reply.len().min(100)]);
    BadReply::Malformed(format!("the reply to a review is no review: {}", start.trim()))
}

/// What version 1 of the protocol has against the reply's `patch` and `patchType`.
fn misplaced(kind: TargetKind, has_patch: bool, response: &Response) -> Option<String> {
    let patch_type = &response.patch_type;
    let has_type = !patch_type.is_null() && patch_type != "";
    if kind == TargetKind::Validating && (has_patch || !patch_type.is_null()) {
        Some("a validating webhook must send no patch or patchType".into())
    } else if has_patch != has_type {
        Some("the reply must have both patch and patchType, or neither".into())
    } else if has_patch && response.allowed == Some(true) && patch_type != "JSONPatch" {
        Some(format!("the reply's patchType is {patch_type}, and must be JSONPatch"))
    } else {
        None
    }
}

fn patched(patch: &[u8], object: Option<&str>) -> Result<Decision, BadReply> {
    // Go writes an empty list as null, and leaves out a value that is nil.
    let unreadable = |error| BadReply::Malformed(format!("the patch cannot be read: {error}"));
    let steps: Option<Vec<serde_json::Map<_, _>>> =
        serde_json::from_slice(patch).map_err(unreadable)?;
    let mut steps = steps.unwrap_or_default();
    if steps.is_empty() {
        return Ok(Decision::Allowed);
    }
    steps.iter_mut().for_each(|step| _ = step.entry("value").or_insert(Value::Null));
    // The API server takes some steps that the standard does not, such as a path with no slash.
    let Ok(patch) = serde_json::from_value(steps.into()) else { return Ok(Decision::Allowed) };
    let object = object.ok_or(BadReply::Misfit("the request has none".into()))?;
    if object.len() > LARGEST_PATCHED {
        return Ok(Decision::Allowed);
    }
    // The API server reads deeper objects than we do.
    let Ok(mut object) = serde_json::from_str::<Value>(object) else {
        return Ok(Decision::Allowed);
    };
    apply(&patch, &mut object).map_err(|error| BadReply::Misfit(error.to_string()))?;
    for map in ["labels", "annotations"] {
        Option::<Texts>::deserialize(&object["metadata"][map])
            .map_err(|error| BadReply::Misfit(format!("in its {map}, {error}")))?;
    }
    Ok(Decision::Patched(Patched { patch, object }.into()))
}

/// As the API server applies it, which lets a `replace` add a member, an index count from the end, and a
/// missing member stand for null.
pub(super) fn apply(patch: &Patch, object: &mut Value) -> Result<(), PatchError> {
    for step in &patch.0 {
        let Err(error) = json_patch::patch(object, std::slice::from_ref(step)) else { continue };
        let is_negative = |token: &str| token.parse().is_ok_and(|index: i64| index < 0);
        match step {
            _ if step.path().as_str().split('/').any(is_negative) => {}
            PatchOperation::Copy(_) | PatchOperation::Move(_) => {}
            PatchOperation::Test(test) if test.value.is_null() => {}
            PatchOperation::Replace(replace) => {
                let add = AddOperation { path: replace.path.clone(), value: replace.value.clone() };
                json_patch::patch(object, &[PatchOperation::Add(add)])?;
            }
            _ => return Err(error),
        }
    }
    Ok(())
}

/// Go takes bytes as base64 or as a list of numbers, and kube-rs sends the list.
fn patch_bytes(patch: &Value) -> Option<Vec<u8>> {
    match patch {
        Value::Null => Some(Vec::new()),
        Value::String(text) => BASE64_STANDARD.decode(text.replace(['\r', '\n'], "")).ok(),
        list => Vec::deserialize(list).ok(),
    }
}
