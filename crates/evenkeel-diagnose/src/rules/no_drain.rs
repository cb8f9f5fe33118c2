use evenkeel_objects::Container;

use super::shared::inject::into_manifests;
use super::shared::workloads::on_each;
use crate::rule::*;

pub(super) const RULE: Rule = Rule {
    code: Code::NoDrain,
    topic: Topic::StayingUp,
    severity: Warning,
    found_when: "The grace period is 0, or the pods have neither evenkeel nor a `preStop` hook.",
    effect: "Rollouts lose calls, unless the program drains by itself. Manifests do not show that, and \
        [the drill](drill.md) does.",
    reads: &[SERVICES, WORKLOADS],
    check: Check::Many(check),
};

fn check(case: &Case<'_>) -> Vec<Note> {
    on_each(case, |workload| {
        let has_evenkeel = workload.runs_the_library() || workload.sidecars().next().is_some();
        let has_hook = workload.spec.running().any(Container::has_pre_stop);
        let inject = into_manifests(workload.object, "");
        let (message, advice) = if workload.spec.grace() == 0 {
            (
                "its grace period is 0, so a pod that goes is killed with the calls that it holds",
                format!(
                    "take terminationGracePeriodSeconds out, and give it a drain, with: {inject}"
                ),
            )
        } else if !has_evenkeel && !has_hook {
            (
                "its pods have no preStop hook. Whether the program drains by itself, as some do, no \
                 manifest shows",
                format!(
                    "run evenkeel drill on a test cluster. If that loses calls, add a drain, with: {inject}"
                ),
            )
        } else {
            return None;
        };
        let field = format!("{}/terminationGracePeriodSeconds", workload.pod_pointer());
        Some(Fault::at(workload.object, &field, message, Fix::advice(advice)))
    })
}
