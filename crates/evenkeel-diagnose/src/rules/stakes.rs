//! The requests that suffer while a webhook fails, in words.

use evenkeel_core::registration::{Rule, Selector, TargetKind};
use evenkeel_core::text::{listed, one_line};
use evenkeel_objects::{Inventory, Object, Webhook};

/// How many namespaces or groups are named.
const NAMED: usize = 5;

/// The requests that its rules and selectors take, and whether they are refused or go unchecked.
pub(super) fn of(webhook: &Webhook, inventory: &Inventory, are_refused: bool) -> String {
    if webhook.kind == TargetKind::Crd {
        return format!("reads and writes of {} that need conversion fail", webhook.name);
    }
    let rules = webhook.entry.rules.iter().map(requests_of);
    match one_line(&Vec::from_iter(rules).join("; "), 200) {
        none if none.is_empty() => "nothing is sent to it yet".into(),
        requests => of_requests(&requests, webhook, inventory, are_refused),
    }
}

/// The same of `requests`, as far as its selectors take them.
pub(super) fn of_requests(
    requests: &str,
    webhook: &Webhook,
    inventory: &Inventory,
    are_refused: bool,
) -> String {
    let entry = &webhook.entry;
    let fate = if are_refused { "refused" } else { "admitted unchecked" };
    let mut words = format!("these are {fate}: {requests}");
    if !entry.namespace_selector.is_empty() {
        words += &format!(", {}", namespaces(&entry.namespace_selector, inventory));
    }
    if !entry.object_selector.is_empty() {
        words += &format!(", with the labels {}", entry.object_selector);
    }
    if !entry.match_conditions.is_empty() {
        words += ", as far as its matchConditions take them";
    }
    words
}

fn requests_of(rule: &Rule) -> String {
    let groups =
        rule.api_groups.iter().map(|group| if group.is_empty() { "the core group" } else { group });
    let resources = match rule.resources.iter().any(|resource| resource.starts_with('*')) {
        true if rule.api_groups.iter().any(|group| group == "*") => "everything".into(),
        true => format!("everything in {}", listed(groups, NAMED)),
        false => rule.resources.join(", "),
    };
    format!("{} of {resources}", rule.operations.join("/"))
}

fn namespaces(selector: &Selector, inventory: &Inventory) -> String {
    let (taken, skipped): (Vec<_>, Vec<_>) = inventory
        .all("Namespace", "")
        .partition(|namespace| selector.selects(&namespace.labels("/metadata/labels")));
    let names = |some: &[&Object]| listed(some.iter().map(|it| it.name()), NAMED);
    match (taken.len(), skipped.len()) {
        (0, 0) => format!("in namespaces with {selector}"),
        (0, _) => format!("in namespaces with {selector}, of which there is none"),
        (_, 0) => "in every namespace".into(),
        (few, many) if few <= many => format!("in {}", names(&taken)),
        _ => format!("in every namespace but {}", names(&skipped)),
    }
}
