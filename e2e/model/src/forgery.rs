//! What a hostile client writes into the annotations. None of it may have any effect.

use fastrand::Rng;
use serde_json::{Value, json};

use crate::types::{Spec, Version};

const KEPT: &str = "evenkeel.dev/kept";
const KEPT_UNKNOWN: &str = "evenkeel.dev/kept-unknown";

/// Adds a forgery to `object`, which is in `version` and says `spec`. It leaves what is really kept.
pub(crate) fn forge(object: &mut Value, version: Version, spec: &Spec, rng: &mut Rng) {
    let hub = spec.shown_in(Version::V1);
    let change = |field: &str, value: Value| {
        let left: Value = hub.get(field).map(|left| (field, left.clone())).into_iter().collect();
        json!({"left": {"spec": left}, "whole": {"spec": {field: value}}})
    };
    let mut more_targets = hub["targets"].as_array().cloned().unwrap_or_default();
    more_targets.push(json!({"service": {"name": "forged", "paths": []}}));
    let status = json!({"phase": "forged", "detail": "forged"});
    let record = match rng.u8(..10) {
        // What the client's own version would have had to allow.
        0 => change("replicas", json!(spec.replicas + 1)),
        1 => change("replicas", json!(9999)),
        2 => change("targets", more_targets.into()),
        // What the hub does not allow.
        3 => change("weight", json!(9999)),
        4 => change("weight", json!("heavy")),
        5 => change("unheardOf", json!({"a": 1})),
        6 => json!({"left": {}, "whole": {"status": status}}),
        7 => json!({"left": {"status": {}}, "whole": {"status": {"detail": "forged"}}}),
        8 => {
            json!({"left": {"spec": hub}, "whole": {"spec": 5, "kind": "Pod", "metadata": {"name": "b"}}})
        }
        _ => json!(["no", "record"]),
    };
    let annotations = &mut object["metadata"]["annotations"];
    let is_free = annotations.get(KEPT).is_none();
    match rng.u8(..4) {
        0 if is_free => annotations[KEPT] = record.to_string().into(),
        1 if is_free => annotations[KEPT] = "x".into(),
        1 => annotations[KEPT_UNKNOWN] = "{".into(),
        _ => annotations[KEPT_UNKNOWN] = json!({"v1": record}).to_string().into(),
    }
    if version == Version::V1 && rng.bool() {
        let size =
            json!({"left": {"spec": {"size": spec.replicas}}, "whole": {"spec": {"size": 999}}});
        annotations[KEPT_UNKNOWN] = json!({"v1alpha1": size}).to_string().into();
    }
}
