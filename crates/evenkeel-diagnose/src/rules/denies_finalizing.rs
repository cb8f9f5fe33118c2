use evenkeel_core::text::one_line;
use jiff::SignedDuration;

use super::shared::probes::with_log;
use crate::rule::*;

pub(super) const RULE: Rule = Rule {
    code: Code::DeniesFinalizing,
    topic: Topic::Doctor,
    severity: Error,
    found_when: "It denies a write with no change of an object that is being deleted. A warning in the \
        first minute of that deletion.",
    effect: "Unless its controller is let through, its finalizers stay, and the deletion never ends.",
    reads: &[SERVICES, WORKLOADS],
    check: Check::One(check),
};

const OVERDUE: SignedDuration = SignedDuration::from_mins(1);

fn check(case: &Case<'_>) -> Option<Fault> {
    let (probe, since, denial) = case.evidence()?.probes.iter().find_map(|probe| {
        let denial = probe.note.as_ref().filter(|note| note.contains("denied the request"))?;
        Some((probe, probe.deleted_at?, denial))
    })?;
    let message = format!(
        "{} has been waiting for its finalizers since {since}, and this user's write of it with no \
         change is denied: {}",
        probe.endpoint.as_deref().unwrap_or_default(),
        one_line(denial, 500)
    );
    let advice = "have it allow updates of an object that is being deleted. If the denial is about a \
                  change, a mutator makes that: have it mutate only on CREATE. failurePolicy: Ignore does \
                  not help";
    let severity = if case.whole.now.duration_since(since) > OVERDUE { Error } else { Warning };
    Some(case.fault("", message, with_log(case, advice)).rated(severity))
}
