use evenkeel_core::run_time::phasing;

use crate::outage::Impact;
use crate::rule::*;

pub(super) const RULE: Rule = Rule {
    code: Code::NotPhasedIn,
    topic: Topic::WhatIsSent,
    severity: Warning,
    found_when: "A webhook that is [phased in](library.md#adding-a-webhook) does not have its rules yet.",
    effect: "What those rules cover goes unchecked. That is as planned only until the rollout ends.",
    reads: &[],
    check: Check::One(check),
};

fn check(case: &Case<'_>) -> Option<Fault> {
    let entry = &case.webhook.entry;
    phasing::pending(entry, case.webhook.object.at("")).filter(|_| case.is_live())?;
    let message =
        "its replicas have not written its rules, so what those cover is admitted unchecked";
    let advice = "let its rollout end. If it has, let the replicas reach each other: their log names \
                  those that do not answer";
    let fault = case.fault("", message, Fix::advice(advice));
    Some(
        fault.leaving_unchecked(
            entry.rules.is_empty().then(|| Impact::plain("nothing is sent to it")),
        ),
    )
}
