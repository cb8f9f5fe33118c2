use super::shared::workloads::{AUTOSCALERS, known, least_replicas, on_each};
use crate::rule::*;

pub(super) const RULE: Rule = Rule {
    code: Code::NoDisruptionBudget,
    topic: Topic::StayingUp,
    severity: Warning,
    found_when: "No budget covers two or more replicas.",
    effect: "Drains can evict them all at once.",
    reads: &[SERVICES, WORKLOADS, AUTOSCALERS, Read::near("PodDisruptionBudget")],
    check: Check::Many(check),
};

fn check(case: &Case<'_>) -> Vec<Note> {
    on_each(case, |workload| {
        least_replicas(case, workload).filter(|&count| count > 1)?;
        let budgets = known(case, "PodDisruptionBudget")?;
        let is_covered = budgets.iter().any(|it| workload.is_selected_by(it.at("/spec/selector")));
        let message =
            "no PodDisruptionBudget covers its pods, so node drains can evict them all at once";
        let fix = Fix::advice("add a PodDisruptionBudget with maxUnavailable: 1");
        (!is_covered).then(|| Fault::at(workload.object, "", message, fix))
    })
}
