use evenkeel_core::registration::TargetKind;

use super::shared::bundles::{CLUSTER_BINDINGS, CLUSTER_ROLES, writing_workload};
use crate::outage::Impact;
use crate::rule::*;

pub(super) const RULE: Rule = Rule {
    code: Code::EmptyRules,
    topic: Topic::WhatIsSent,
    severity: Error,
    found_when: "A webhook has no rules. A warning if its own pods may write them.",
    effect: "Whatever is applied before they are filled in goes unchecked.",
    reads: &[SERVICES, WORKLOADS, CLUSTER_ROLES, CLUSTER_BINDINGS],
    check: Check::One(check),
};

fn check(case: &Case<'_>) -> Option<Fault> {
    if case.webhook.kind == TargetKind::Crd || !case.webhook.entry.rules.is_empty() {
        return None;
    }
    if let Some(writer) = writing_workload(case) {
        let message = format!(
            "it has no rules. {writer} may write them at run time, and until it has, requests are \
             admitted unchecked"
        );
        let fix = Fix::advice("apply nothing that it must check until it has its rules");
        return Some(case.fault("", message, fix).rated(Warning));
    }
    let message = "it has no rules, so whatever is applied before something fills them in is admitted \
                   unchecked";
    let fault = case.fault("", message, Fix::advice("write the rules in the manifest"));
    Some(fault.leaving_unchecked(case.is_live().then(|| Impact::plain("nothing is sent to it"))))
}
