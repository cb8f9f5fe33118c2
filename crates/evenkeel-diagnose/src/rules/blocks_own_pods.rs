use super::shared::pods::{EVENTS, PODS, SLICES, deadlock};
use crate::gates::Need;
use crate::rule::*;

pub(super) const RULE: Rule = Rule {
    code: Code::BlocksOwnPods,
    topic: Topic::StayingUp,
    severity: Error,
    found_when: "It fails closed on creating, binding or updating its own pods, or on their tokens or \
        EndpointSlices.",
    effect: "Once all its pods are down, none can start.",
    reads: &[SERVICES, WORKLOADS, NAMESPACES, PODS, EVENTS, SLICES],
    check: Check::Many(check),
};

fn check(case: &Case<'_>) -> Vec<Note> {
    let mut notes = Vec::from_iter(case.gates.own_doubts.iter().map(|it| case.undecided(it)));
    if let Some((workload, Need { operation, resource, .. })) = &case.gates.own_pods {
        let message = format!(
            "it fails closed on {operation} of {resource} for its own {workload}, so once all its pods \
             are down none can start"
        );
        notes.push(
            case.fault("", message, case.gates.skipping(case.webhook, &[]))
                .claiming(deadlock(case))
                .into(),
        );
    }
    notes
}

#[test]
fn it_explains_missing_pods_unless_they_have_another_reason() {
    let on_pods = || {
        crate::scene::Scene::new()
            .edited("[configmaps]", "[pods]")
            .refused(crate::scene::NO_ENDPOINTS)
    };
    assert!(on_pods().finds(RULE.code).message.contains("That has happened"));
    let stopped = on_pods().edited("replicas: 2", "replicas: 0");
    assert!(
        stopped.finds(RULE.code).blocks.is_none()
            && stopped.finds(Code::NoEndpoints).blocks.is_some()
    );
}
