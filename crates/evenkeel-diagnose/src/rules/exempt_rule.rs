use super::shared::exempt::*;
use crate::rule::*;

pub(super) const RULE: Rule = Rule {
    code: Code::ExemptRule,
    topic: Topic::WhatIsSent,
    severity: Warning,
    found_when: "A rule names webhook configurations or admission policies, or reviews of tokens or \
        access.",
    effect: "The API server sends those to no webhook. For the reviews that holds from 1.37.",
    reads: &[],
    check: Check::Many(check),
};

fn check(case: &Case<'_>) -> Vec<Note> {
    let mut notes = Vec::new();
    for (index, rule) in single_resources(case.webhook) {
        let (message, advice) = match exemption(&rule) {
            Some(Exempt::Configurations) => (
                format!(
                    "the API server sends {} to no webhook, so they go unchecked",
                    rule.resources[0]
                ),
                "guard them with RBAC, and take them out of the rule",
            ),
            Some(Exempt::Reviews) if !gates_reviews(case.webhook, case.inventory.catalog.minor) => {
                (
                    format!(
                        "it names reviews of tokens or access, and from Kubernetes \
                     1.{REVIEWS_EXEMPT_FROM} {NEVER_SENT}"
                    ),
                    "take the reviews out of the rule",
                )
            }
            _ => continue,
        };
        notes.push(case.fault(&format!("/rules/{index}"), message, Fix::advice(advice)).into());
    }
    notes
}
