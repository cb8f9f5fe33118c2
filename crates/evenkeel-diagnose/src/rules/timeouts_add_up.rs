use evenkeel_core::text::listed;

use crate::overrun::{DEADLINE_SECONDS, Overrun};
use crate::rule::*;

pub(super) const RULE: Rule = Rule {
    code: Code::TimeoutsAddUp,
    topic: Topic::WhatIsSent,
    severity: Warning,
    found_when: "The fail-open mutators on one request, and the slowest such validator, may take 34 \
        s.",
    effect: "While they hang, the request is refused.",
    reads: &[],
    check: Check::One(check),
};

fn check(case: &Case<'_>) -> Option<Fault> {
    let webhook = Some(case.webhook).filter(|webhook| !webhook.fails_closed)?;
    let overrun = Overrun::find(webhook, &case.whole.failing_open)?;
    let names = Vec::from_iter(overrun.webhooks.iter().map(|webhook| webhook.name.as_str()));
    let message = format!(
        "on {} the timeouts of {} add up to {} s, and a request has {DEADLINE_SECONDS} s, so while \
         they hang it is refused although they fail open",
        overrun.request,
        listed(&names, 5),
        overrun.seconds(),
    );
    let share = overrun.share();
    let mut fix = Fix::advice(format!("lower each timeoutSeconds to {share}, or take some out"));
    for webhook in overrun.webhooks.iter().filter(|webhook| webhook.timeout_seconds > share) {
        fix = fix.setting_on(webhook, "/timeoutSeconds", share.into());
    }
    let outage = case.breakdown.as_ref().filter(|it| it.overruns).map(|it| it.outage.clone());
    let fault = case.fault("/timeoutSeconds", message, fix).explaining(outage);
    Some(fault.caused_by(format!("the timeouts of {}", names.join(" "))))
}
