//! What a chart's objects say of Helm.

use crate::object::Object;

pub(crate) const HOOK: &str = "helm.sh/hook";

/// Whether `object` has a label that charts give theirs.
pub fn has_rendered(object: &Object) -> bool {
    let labels = object.at("/metadata/labels");
    labels["app.kubernetes.io/managed-by"] == "Helm" || labels["helm.sh/chart"].is_string()
}

/// When Helm creates `object`, if it is a hook.
pub fn hook_events(object: &Object) -> impl Iterator<Item = &str> {
    object.annotation(HOOK).into_iter().flat_map(|events| events.split(',')).map(str::trim)
}
