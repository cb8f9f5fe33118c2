use evenkeel_core::registration::{Rule as ApiRule, operations_on};
use evenkeel_core::text::listed;

use super::shared::exempt::single_resources;
use crate::outage::Impact;
use crate::rule::*;

pub(super) const RULE: Rule = Rule {
    code: Code::ImpossibleOperation,
    topic: Topic::WhatIsSent,
    severity: Error,
    found_when: "A rule names a resource only with operations that it never gets, such as `pods/exec` \
        with CREATE. A warning if the rule has other resources that it does get.",
    effect: "Those requests go unchecked.",
    reads: &[NAMESPACES],
    check: Check::Many(check),
};

fn check(case: &Case<'_>) -> Vec<Note> {
    let rules = &case.webhook.entry.rules;
    let is_idle = |single: &ApiRule| {
        let resource = &single.resources[0];
        let is_called = |operation: &&str| {
            let mut groups = single.api_groups.iter();
            groups.any(|group| rules.iter().any(|rule| rule.lists(operation, group, resource)))
        };
        operations_on(resource).is_some_and(|possible| !possible.iter().any(is_called))
    };
    let mut idle = vec![Vec::new(); rules.len()];
    for (index, single) in single_resources(case.webhook).filter(|(_, single)| is_idle(single)) {
        idle[index].push(single);
    }
    let faults = idle.iter().enumerate().filter(|(_, idle)| !idle.is_empty());
    faults.map(|(index, idle)| fault(case, index, idle).into()).collect()
}

/// `idle` are the resources of the rule at `index` that are never sent, each as a rule of its own.
fn fault(case: &Case<'_>, index: usize, idle: &[ApiRule]) -> Fault {
    let webhook = case.webhook;
    let rule = &webhook.entry.rules[index];
    let resources = listed(idle.iter().map(|single| &single.resources[0]), 5);
    let message = format!(
        "it names {resources} with {}, which the API server never sends for those",
        rule.operations.join("/")
    );
    let possible = |single: &ApiRule| operations_on(&single.resources[0]).unwrap_or_default();
    let needs = idle.iter().map(|single| match possible(single) {
        [] => format!("take out {}, which is only read", single.resources[0]),
        some => format!("{} needs {}", single.resources[0], some.join(" or ")),
    });
    let mut fix =
        Fix::advice(format!("{}. See first that the handler can take that", listed(needs, 5)));
    let field = format!("/rules/{index}");
    if idle.len() < rule.resources.len() {
        return case.fault(&field, message, fix).rated(Warning);
    }
    let operations = possible(&idle[0]);
    if operations.len() == 1 && idle.iter().all(|single| possible(single) == operations) {
        fix = fix.setting_on(webhook, &format!("{field}/operations"), operations.into());
    }
    let impact = case.is_live().then(|| Impact::on(resources, webhook, case.inventory, false));
    case.fault(&field, message, fix).leaving_unchecked(impact)
}

#[test]
fn a_rule_that_can_never_be_called_is_an_error_and_a_part_of_one_a_warning() {
    let naming = |resources: &str| crate::scene::Scene::new().edited("[configmaps]", resources);
    let command = naming("[pods/exec]").finds_only(RULE.code).fix.command.unwrap().to_string();
    assert!(command.contains(r#"["CONNECT"]"#), "{command}");
    assert_eq!(naming("[configmaps, pods/log]").finds_only(RULE.code).severity, Warning);
    naming("[pods/exec]").edited("[CREATE]", "['*']").is_clean();
    naming("[pods/eviction]").is_clean();
}
