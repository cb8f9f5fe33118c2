use evenkeel_core::registration::TargetKind;
use serde_json::json;

use crate::rule::*;

pub(super) const RULE: Rule = Rule {
    code: Code::MutatesPodUpdates,
    topic: Topic::WhatIsSent,
    severity: Warning,
    found_when: "A mutator names UPDATE of pods.",
    effect: "If it injects, an older pod cannot even be labelled.",
    reads: &[],
    check: Check::One(check),
};

fn check(case: &Case<'_>) -> Option<Fault> {
    let webhook = case.webhook;
    let index = webhook.rule_on_pods("UPDATE").filter(|_| webhook.kind == TargetKind::Mutating)?;
    let message = "it mutates pods on UPDATE, when their containers and volumes cannot change. If it \
                   adds any, a pod that is older than it cannot even be labelled";
    let mut fix = Fix::advice("if it injects, call it on CREATE of pods only");
    let rule = &webhook.entry.rules[index];
    if rule.resources == ["pods"] && rule.lists("CREATE", "", "pods") {
        fix = fix.setting_on(webhook, &format!("/rules/{index}/operations"), json!(["CREATE"]));
    }
    Some(case.fault(&format!("/rules/{index}"), message, fix))
}
