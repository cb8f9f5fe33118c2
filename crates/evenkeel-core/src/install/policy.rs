//! What the two admission policies share.

use serde_json::{Value, json};

use crate::registration::{TargetId, TargetKind};

pub(super) const API_VERSION: &str = "admissionregistration.k8s.io/v1";

/// The objects before and after a write, in CEL. They have no type, since one policy sees several kinds.
pub(super) const OLD: &str = "variables.old";
pub(super) const NEW: &str = "variables.new";

/// The name of a policy and its binding. It cannot have the colons of a ClusterRole's.
pub(super) fn name(namespace: &str, name: &str) -> String {
    format!("{name}.{namespace}.evenkeel.dev")
}

/// Matches the updates of these `targets`, and no other request.
pub(super) fn updates_of(targets: &[&TargetId]) -> Value {
    let mut rules = Vec::new();
    for kind in TargetKind::all() {
        let of_kind = targets.iter().filter(|target| target.kind == kind);
        let names = Vec::from_iter(of_kind.map(|target| &target.name));
        // A rule with no names would match them all.
        if !names.is_empty() {
            rules.push(json!({
                "apiGroups": [kind.row().group],
                "apiVersions": ["v1"],
                "operations": ["UPDATE"],
                "resources": [kind.row().resource],
                "resourceNames": names,
            }));
        }
    }
    json!({"resourceRules": rules})
}

/// Defines [`OLD`] and [`NEW`].
pub(super) fn variables() -> Vec<Value> {
    vec![named("old", "dyn(oldObject)"), named("new", "dyn(object)")]
}

/// A variable or a match condition.
pub(super) fn named(name: &str, expression: &str) -> Value {
    json!({"name": name, "expression": expression})
}

/// The conjunction of `terms`, with one on each line.
pub(super) fn all(terms: impl IntoIterator<Item = String>) -> String {
    Vec::from_iter(terms).join(" &&\n")
}
