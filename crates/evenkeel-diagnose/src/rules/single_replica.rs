use super::shared::workloads::*;
use crate::rule::*;

pub(super) const RULE: Rule = Rule {
    code: Code::SingleReplica,
    topic: Topic::StayingUp,
    severity: Warning,
    found_when: "The workload, or its autoscaler, allows fewer than two replicas.",
    effect: "A drain or a crash leaves no pod.",
    reads: &[SERVICES, WORKLOADS, AUTOSCALERS],
    check: Check::Many(check),
};

fn check(case: &Case<'_>) -> Vec<Note> {
    on_each(case, |workload| {
        least_replicas(case, workload)
            .filter(|&count| count == 1 || (count == 0 && !case.is_live()))?;
        let message =
            "it may run fewer than two replicas, so a node drain or a crash leaves no pod to call";
        let advice = "run at least two replicas";
        // An autoscaler would take the change back.
        let fix = if known(case, "HorizontalPodAutoscaler")?.is_empty() {
            with_second_pod(advice, workload, "/spec/replicas", 2.into())
        } else {
            Fix::advice(advice)
        };
        Some(Fault::at(workload.runner, "/spec/replicas", message, fix))
    })
}

#[test]
fn autoscalers_that_were_not_read_are_not_taken_to_be_none() {
    let sole = || crate::scene::Scene::new().edited("replicas: 2", "replicas: 1");
    sole().finds_only(RULE.code);
    sole().unlisted("HorizontalPodAutoscaler").is_clean();
}
