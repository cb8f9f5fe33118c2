use super::shared::pods::{EVENTS, PODS, SLICES, deadlock, waking};
use crate::exemption::Purpose;
use crate::gates::{Need, OwnGate};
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
    if let Some(OwnGate { workload, need, passes }) = &case.gates.own_pods {
        let Need { operation, resource, .. } = need;
        let message = format!(
            "it fails closed on {operation} of {resource} for its own {workload}, so once all its pods \
             are down none can start"
        );
        let fix = case.gates.opening(case.webhook, Purpose::OwnPods, passes);
        let claim = deadlock(case);
        let fix = if claim.is_some() { waking(case, fix) } else { fix };
        notes.push(case.fault("", message, fix).claiming(claim).into());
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

#[test]
fn its_cure_is_a_named_condition_for_its_own_pods_alone_which_ends_the_finding() {
    use crate::scene::{NO_ENDPOINTS, Scene};
    let on_pods = || Scene::new().edited("[configmaps]", "[pods]");
    let command = on_pods().refused(NO_ENDPOINTS).finds(RULE.code).fix.command.unwrap().to_string();
    for words in
        ["evenkeel.dev/exempt-own-pods", r#"[\"CREATE pods/\"]"#, r#"startsWith(\"shop-\")"#]
    {
        assert!(command.contains(words), "{command}");
    }
    let exempt = "matchConditions: [{name: evenkeel.dev/exempt-own-pods}], failurePolicy";
    let codes = on_pods().edited("failurePolicy", exempt).codes();
    assert_eq!(codes, [Code::BlocksSystem, Code::StillExempt]);
}
