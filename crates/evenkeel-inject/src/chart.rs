//! What goes wrong when the output of `helm template` is applied without Helm.

use std::sync::Arc;

use evenkeel_objects::{Kind, Object, helm};

use crate::draft::Draft;
use crate::group::Group;

const WAY_OUT: &str = "let Helm install it, with evenkeel's post-renderer";

pub(crate) fn warn_of_hooks(objects: &[Arc<Object>], draft: &mut Draft<'_>) {
    let untimely = Vec::from_iter(objects.iter().filter(|object| is_untimely(object)));
    if !untimely.is_empty() {
        let names = Vec::from_iter(untimely.iter().map(|object| object.reference()));
        draft.warn(format!(
            "kubectl would run at once the hooks that Helm keeps for an upgrade, a test or an \
             uninstall: {WAY_OUT}. They are {}",
            names.join(", ")
        ));
    }
}

pub(crate) fn warn_of_a_release(groups: &[Group<'_>], draft: &mut Draft<'_>) {
    // kubectl merges the lists of a built-in kind, and replaces those of any other.
    let is_merged = |object: &&Object| object.row().is_some_and(Kind::is_built_in);
    let workloads = groups.iter().flat_map(Group::applications).map(|it| it.object());
    if workloads.filter(is_merged).any(helm::has_rendered) {
        draft.warn(format!(
            "this is a chart, and over a live release kubectl apply fails with a duplicate port \
             name: {WAY_OUT}"
        ));
    }
}

/// Whether it is a hook that an install would not run.
fn is_untimely(object: &Object) -> bool {
    let events = Vec::from_iter(helm::hook_events(object));
    !events.is_empty() && !events.iter().any(|event| event.ends_with("-install"))
}
