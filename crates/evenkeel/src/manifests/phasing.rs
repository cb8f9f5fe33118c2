//! The webhooks that an install leaves to its replicas to switch on.

use evenkeel_core::registration::{Entry, PHASE_IN_ANNOTATION, TargetKind};
use evenkeel_core::run_time::phasing;
use serde_json::Value;

/// Notes the rules of the webhooks with these `names` in the annotation of their `configuration`.
pub(super) fn annotate(configuration: &mut Value, names: &[String]) {
    let mut lines = Vec::new();
    for placed in Entry::all_in(TargetKind::Validating, configuration).unwrap_or_default() {
        let Entry { name, rules, .. } = &placed.entry;
        if names.contains(name) {
            lines.extend(rules.iter().map(|rule| phasing::line(name, rule)));
        }
    }
    if !lines.is_empty() {
        configuration["metadata"]["annotations"][PHASE_IN_ANNOTATION] = lines.join("\n").into();
    }
}

/// The webhooks in `configuration` that have one of these `names`.
pub(super) fn named<'a>(
    configuration: &'a mut Value,
    names: &'a [String],
) -> impl Iterator<Item = &'a mut Value> {
    let webhooks = configuration["webhooks"].as_array_mut().into_iter().flatten();
    webhooks.filter(|webhook| names.iter().any(|name| webhook["name"] == *name))
}

/// An empty list would be the installer's, and each apply would empty it again.
pub(super) fn leave_out_rules(configuration: &mut Value, names: &[String]) {
    for webhook in named(configuration, names).filter_map(Value::as_object_mut) {
        webhook.remove("rules");
    }
}
