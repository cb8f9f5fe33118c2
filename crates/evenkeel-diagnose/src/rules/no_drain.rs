use evenkeel_objects::Container;

use super::shared::inject::into_manifests;
use super::shared::workloads::on_each;
use crate::rule::*;

pub(super) const RULE: Rule = Rule {
    code: Code::NoDrain,
    topic: Topic::StayingUp,
    severity: Warning,
    found_when: "The grace period is 0, or the pods have neither evenkeel nor a `preStop` hook.",
    effect: "Each rollout loses calls, unless the program drains. [`inject`](inject.md) adds \
        that.",
    reads: &[SERVICES, WORKLOADS],
    check: Check::Many(check),
};

fn check(case: &Case<'_>) -> Vec<Note> {
    on_each(case, |workload| {
        let has_evenkeel = workload.runs_the_library() || workload.sidecars().next().is_some();
        let has_hook = workload.spec.running().any(Container::has_pre_stop);
        let (message, advice) = if workload.spec.grace() == 0 {
            (
                "its grace period is 0, so a pod that goes is killed with the calls that it holds",
                "take terminationGracePeriodSeconds out, and give it a drain",
            )
        } else if !has_evenkeel && !has_hook {
            (
                "nothing holds its pods while calls still come, so unless the program does that itself, \
             each rollout and eviction loses calls",
                "give it a drain",
            )
        } else {
            return None;
        };
        let field = format!("{}/terminationGracePeriodSeconds", workload.pod_pointer());
        let advice = format!("{advice}, with: {}", into_manifests(workload.object, ""));
        Some(Fault::at(workload.object, &field, message, Fix::advice(advice)))
    })
}
