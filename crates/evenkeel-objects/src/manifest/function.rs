//! The objects as kustomize gives them to a function.
//!
//! It has renamed them by then, but mends the references to them only at the end of the build.

use std::sync::Arc;

use serde_json::Value;

use crate::object::Object;

const PREVIOUS_NAMES: &str = "internal.config.kubernetes.io/previousNames";
const AFFIXES: [&str; 2] =
    ["internal.config.kubernetes.io/prefixes", "internal.config.kubernetes.io/suffixes"];

/// The references that `inject` follows.
const REFERENCES: [Reference; 7] = [
    Reference { at: "webhooks/*/clientConfig/service", key: "name", kind: "Service" },
    Reference { at: "spec/conversion/webhook/clientConfig/service", key: "name", kind: "Service" },
    Reference { at: "spec/service", key: "name", kind: "Service" },
    Reference { at: "spec/template/spec", key: "serviceAccountName", kind: "ServiceAccount" },
    Reference { at: "spec/template/spec/volumes/*/secret", key: "secretName", kind: "Secret" },
    Reference { at: "subjects/*", key: "name", kind: "ServiceAccount" },
    Reference { at: "roleRef", key: "name", kind: "ClusterRole" },
];

struct Reference {
    /// The path of the maps that hold it, with `*` for each item of a list.
    at: &'static str,
    key: &'static str,
    /// Of what it names, unless the map says another.
    kind: &'static str,
}

/// `objects` with those references as they will be.
pub(super) fn with_references_resolved(objects: &[Arc<Object>]) -> Vec<Arc<Object>> {
    let mut resolved = Vec::new();
    for original in objects {
        let mut object = Object::clone(original);
        for Reference { at, key, kind } in REFERENCES {
            for map in maps_at(&mut object.value, at) {
                let kind = map["kind"].as_str().unwrap_or(kind);
                let Some(referent) = renamed(objects, kind, &map[key], original) else { continue };
                map[key] = referent.name().into();
                if map["namespace"].is_string() && !referent.namespace().is_empty() {
                    map["namespace"] = referent.namespace().into();
                }
            }
        }
        resolved.push(Arc::new(object));
    }
    resolved
}

/// The object that once had this `name`. Where two bases had one, it is that of the `referrer`'s.
fn renamed<'a>(
    objects: &'a [Arc<Object>],
    kind: &str,
    name: &Value,
    referrer: &Object,
) -> Option<&'a Object> {
    let mut found = Vec::from_iter(objects.iter().filter(|object| {
        let mut names = object.annotation(PREVIOUS_NAMES).unwrap_or_default().split(',');
        object.kind() == kind && names.any(|previous| name == previous)
    }));
    if found.len() > 1 {
        found.retain(|it| AFFIXES.iter().all(|key| it.annotation(key) == referrer.annotation(key)));
    }
    if let [only] = found[..] { Some(only) } else { None }
}

fn maps_at<'a>(value: &'a mut Value, path: &str) -> Vec<&'a mut Value> {
    let mut values = vec![value];
    for step in path.split('/') {
        let down = |value: &'a mut Value| match step {
            "*" => Vec::from_iter(value.as_array_mut().into_iter().flatten()),
            key => Vec::from_iter(value.get_mut(key)),
        };
        values = values.into_iter().flat_map(down).collect();
    }
    values.retain(|value| value.is_object());
    values
}
