//! Reads and writes the root Secret.

use base64::prelude::*;
use evenkeel_core::registration::FIELD_MANAGER;
use evenkeel_core::trust::secret::{REVOKE_ANNOTATION, ROTATE_ANNOTATION, Request, data};
use evenkeel_core::trust::{Reading, Reason, Record, RootSecret, secret};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::store::Change;
use crate::api::Address;

pub(super) fn read(object: &Address, secret: &Value) -> Reading<RootSecret> {
    let metadata = &secret["metadata"];
    let annotations = Deserialize::deserialize(&metadata["annotations"]).unwrap_or_default();
    match secret::decode(&data(secret)) {
        Ok(record) => Reading::Present(RootSecret {
            uid: metadata["uid"].as_str().unwrap_or_default().to_owned(),
            revision: metadata["resourceVersion"].as_str().unwrap_or_default().to_owned(),
            record,
            requests: Request::from_annotations(&annotations),
        }),
        Err(error) => Reading::Failed(format!("{object} is left alone, because {error}")),
    }
}

pub(super) fn holds(secret: &Value, record: &Record) -> bool {
    let stored = data(secret);
    secret::encode(record).iter().all(|(key, value)| stored.get(key) == Some(value))
}

/// The write that stores `record`, provided that the Secret is still at `revision`, or still
/// absent.
pub(super) fn change(
    object: &Address,
    revision: Option<&str>,
    record: &Record,
    reason: &Reason,
) -> Change {
    let encode = |(key, value): (String, Vec<u8>)| (key, BASE64_STANDARD.encode(value).into());
    let data: Map<String, Value> = secret::encode(record).into_iter().map(encode).collect();
    let Some(revision) = revision else {
        // RBAC can limit an apply by name, but not a plain create. Each root has a field manager of
        // its own, so that the second of two racing applies gets a conflict.
        let metadata =
            json!({"name": object.name, "labels": {"app.kubernetes.io/managed-by": FIELD_MANAGER}});
        return Change::Create {
            object: json!({
                "apiVersion": "v1",
                "kind": "Secret",
                "metadata": metadata,
                "data": data,
            }),
            manager: format!("{FIELD_MANAGER}-{}", record.id()),
        };
    };
    let mut metadata = json!({"resourceVersion": revision});
    if matches!(reason, Reason::RootRotated { .. } | Reason::RootRevoked { .. }) {
        metadata["annotations"] = json!({ROTATE_ANNOTATION: null, REVOKE_ANNOTATION: null});
    }
    Change::Patch(json!({"metadata": metadata, "data": data}))
}
