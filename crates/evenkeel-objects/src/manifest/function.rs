//! The objects as kustomize gives them to a function.
//!
//! It has renamed them by then, but mends the references to them only at the end of the build.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use serde_json::Value;

use crate::object::{Object, text};

const PREVIOUS_NAMES: &str = "internal.config.kubernetes.io/previousNames";
const AFFIXES: [&str; 2] =
    ["internal.config.kubernetes.io/prefixes", "internal.config.kubernetes.io/suffixes"];

/// The references that `inject` follows.
const REFERENCES: [Reference; 5] = [
    Reference { at: "webhooks/*/clientConfig/service", key: "name", kind: "Service" },
    Reference { at: "spec/conversion/webhook/clientConfig/service", key: "name", kind: "Service" },
    Reference { at: "spec/service", key: "name", kind: "Service" },
    Reference { at: "subjects/*", key: "name", kind: "ServiceAccount" },
    Reference { at: "roleRef", key: "name", kind: "ClusterRole" },
];

/// Those in a pod template, wherever its kind has that.
const IN_A_TEMPLATE: [Reference; 2] = [
    Reference { at: "spec", key: "serviceAccountName", kind: "ServiceAccount" },
    Reference { at: "spec/volumes/*/secret", key: "secretName", kind: "Secret" },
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
    let mut by_old_name = HashMap::<_, Vec<&Object>>::new();
    for object in objects {
        let names =
            object.annotation(PREVIOUS_NAMES).into_iter().flat_map(|names| names.split(','));
        for name in BTreeSet::from_iter(names) {
            by_old_name.entry((object.kind(), name)).or_default().push(object);
        }
    }
    let mut resolved = Vec::new();
    for original in objects {
        let mut object = Object::clone(original);
        let pods = original.row().and_then(|kind| kind.pods);
        let in_template =
            pods.into_iter().flat_map(|pods| IN_A_TEMPLATE.map(|it| (pods.template, it)));
        for (root, Reference { at, key, kind }) in
            REFERENCES.map(|it| ("", it)).into_iter().chain(in_template)
        {
            for map in object.value.pointer_mut(root).into_iter().flat_map(|root| maps_at(root, at))
            {
                let kind = map["kind"].as_str().unwrap_or(kind);
                let found = by_old_name.get(&(kind, text(&map[key]))).cloned().unwrap_or_default();
                let Some(referent) = meant_by(original, found) else { continue };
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

/// Of the objects that once had a name, the one that `referrer` means: that of its own base.
fn meant_by<'a>(referrer: &Object, mut found: Vec<&'a Object>) -> Option<&'a Object> {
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
