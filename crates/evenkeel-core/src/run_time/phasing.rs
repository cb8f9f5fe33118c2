//! A webhook that is phased in: it is applied with no rules, and the replicas write those once all of
//! them can answer it.
//!
//! The rules wait in an annotation. So the replicas of any release write the same ones, and the
//! restraint can hold them to those.

use serde_json::Value;

use crate::registration::{Entry, PHASE_IN_ANNOTATION, Rule};

/// The field manager that writes those rules, and then gives them up.
pub const FIELD_MANAGER: &str = "evenkeel-phase-in";

/// As [`line()`], in CEL, for the webhook `n` and its rule `r`.
pub(crate) const LINE_IN_CEL: &str = "[string(n.name), r.operations.join(','), r.apiGroups.join(','), \
    r.apiVersions.join(','), r.resources.join(','), string(r.scope)].join(' ')";

/// A rule's line in the annotation.
pub fn line(webhook: &str, rule: &Rule) -> String {
    let lists = [&rule.operations, &rule.api_groups, &rule.api_versions, &rule.resources];
    let lists = lists.map(|list| list.join(",")).join(" ");
    format!("{webhook} {lists} {}", rule.scope.as_deref().unwrap_or("*"))
}

/// The rules that `entry` is to get from the annotation of its `configuration`, unless it has them.
pub fn pending(entry: &Entry, configuration: &Value) -> Option<Vec<Rule>> {
    let rules = rules_for(&entry.name, configuration);
    (!rules.is_empty() && rules != entry.rules).then_some(rules)
}

/// The rules that wait for `webhook` in the annotation of `configuration`.
fn rules_for(webhook: &str, configuration: &Value) -> Vec<Rule> {
    let lines =
        configuration["metadata"]["annotations"][PHASE_IN_ANNOTATION].as_str().unwrap_or_default();
    let list = |text: &str| text.split(',').map(String::from).collect();
    let mut rules = Vec::new();
    for line in lines.lines() {
        if let [name, operations, groups, versions, resources, scope] =
            Vec::from_iter(line.split(' '))[..]
            && name == webhook
        {
            rules.push(Rule {
                api_groups: list(groups),
                api_versions: list(versions),
                resources: list(resources),
                operations: list(operations),
                scope: Some(scope.into()),
            });
        }
    }
    rules
}
