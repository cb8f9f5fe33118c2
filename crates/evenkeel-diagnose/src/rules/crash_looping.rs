use evenkeel_objects::text;

use super::shared::crashes::Crash;
use super::shared::pods::PODS;
use crate::rule::*;

pub(super) const RULE: Rule = Rule {
    code: Code::CrashLooping,
    topic: Topic::Doctor,
    severity: Error,
    found_when: "Every pod behind the Service keeps restarting, although one is up just now. A warning \
        if only some do.",
    effect: "Calls fail between its starts.",
    reads: &[SERVICES, WORKLOADS, PODS],
    check: Check::One(check),
};

/// One restart is an accident.
const LEAST_RESTARTS: u64 = 2;

fn check(case: &Case<'_>) -> Option<Fault> {
    // With no pod ready, the same crashes are the reason that another rule gives.
    let backend = case.pod_backend().filter(|_| !case.fails_at(Layer::Endpoints))?;
    let pods = backend.pods(case.inventory);
    let looping = Vec::from_iter(pods.iter().filter_map(|pod| {
        let mut crashes = Crash::all_in(pod.object, case.whole.now);
        Some((pod.object, crashes.find(|crash| crash.restarts >= LEAST_RESTARTS)?))
    }));
    let (pod, crash) = looping.first()?;
    let message = format!(
        "{} of the {} pods behind service {} keep restarting: container {} of {} has ended {} times, \
         last with {} and exit code {}",
        looping.len(),
        pods.len(),
        backend.reference,
        crash.container,
        pod.reference(),
        crash.restarts,
        text(&crash.end["reason"]),
        crash.end["exitCode"],
    );
    let container = format!("--container={}", crash.container);
    let fix = Fix::advice("mend what its log shows, or go back to the release before").looking(
        &["logs"],
        pod,
        &[&container, "--previous"],
    );
    let severity = if looping.len() == pods.len() { Error } else { Warning };
    let is_refused = case.fails_at(Layer::Tcp) && case.shows(Symptom::Plain);
    let fault = case.fault("", message, fix).rated(severity);
    let fault = fault.claiming(is_refused.then(|| Claim::of(Fit::Likely)));
    Some(fault.caused_by(format!("the crashes behind {}", case.webhook.server())))
}

#[test]
fn a_pod_that_is_up_between_two_crashes_is_no_clean_bill() {
    let up_for =
        |seconds| crate::scene::Scene::new().with_crashing_pod(12, Some(seconds)).admitted();
    assert_eq!(up_for(3).finds_only(RULE.code).severity, Error);
    up_for(600).is_clean();
}
