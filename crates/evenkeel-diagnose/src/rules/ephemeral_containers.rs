use evenkeel_core::registration::{Rule as ApiRule, TargetKind};

use crate::rule::*;

pub(super) const RULE: Rule = Rule {
    code: Code::EphemeralContainers,
    topic: Topic::WhatIsSent,
    severity: Warning,
    found_when: "A validator names pods, and not `pods/ephemeralcontainers`.",
    effect: "`kubectl debug` adds containers that it never sees.",
    reads: &[],
    check: Check::One(check),
};

const EPHEMERAL: &str = "pods/ephemeralcontainers";

fn check(case: &Case<'_>) -> Option<Fault> {
    let webhook = case.webhook;
    let index =
        webhook.rule_on_pods("CREATE").filter(|_| webhook.kind == TargetKind::Validating)?;
    if webhook.entry.rules.iter().any(|rule| rule.lists("UPDATE", "", EPHEMERAL)) {
        return None;
    }
    let message = format!(
        "it checks pods but not {EPHEMERAL}, so kubectl debug adds containers that it never sees"
    );
    let more =
        ApiRule { operations: vec!["UPDATE".into()], ..ApiRule::for_resource("", "v1", EPHEMERAL) };
    let fix = Fix::advice(format!("if it looks at containers, add UPDATE of {EPHEMERAL}"));
    Some(case.fault(&format!("/rules/{index}"), message, fix.adding_rule(webhook, &more)))
}
