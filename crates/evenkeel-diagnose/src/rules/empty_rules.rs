use evenkeel_core::registration::TargetKind;

use crate::outage::Impact;
use crate::rule::*;

pub(super) const RULE: Rule = Rule {
    code: Code::EmptyRules,
    topic: Topic::WhatIsSent,
    severity: Error,
    found_when: "A webhook has no rules.",
    effect: "Whatever is applied before they are filled in goes unchecked.",
    reads: &[],
    check: Check::One(check),
};

fn check(case: &Case<'_>) -> Option<Fault> {
    if case.webhook.kind == TargetKind::Crd || !case.webhook.entry.rules.is_empty() {
        return None;
    }
    let message = "it has no rules, so whatever is applied before something fills them in is admitted \
                   unchecked";
    let fault = case.fault("", message, Fix::advice("write the rules in the manifest"));
    Some(fault.leaving_unchecked(case.is_live().then(|| Impact::plain("nothing is sent to it"))))
}
