use evenkeel_objects::{Object, is_sidecar, text};
use jiff::{SignedDuration, Timestamp};

use super::shared::crashes::Crash;
use super::shared::pods::{LISTENS_UNREADY, PODS, claim, publishing, would_answer};
use crate::rule::*;

pub(super) const RULE: Rule = Rule {
    code: Code::ConversionDeadlock,
    topic: Topic::Doctor,
    severity: Error,
    found_when: "No pod behind a conversion webhook is ready, and objects are stored in another version \
        than the newest. The pods listen, or have run for 5 s, whether or not they then give up. They are most likely \
        waiting for a cache that needs the conversion.",
    effect: "The pods never become Ready.",
    reads: &[SERVICES, WORKLOADS, PODS],
    check: Check::One(check),
};

/// A program that ends sooner than this has not waited for anything.
const SHORTEST_WAIT: SignedDuration = SignedDuration::from_secs(5);

fn check(case: &Case<'_>) -> Option<Fault> {
    let breakdown = case.breakdown.as_ref().filter(|it| it.layer == Layer::Endpoints)?;
    let (crd, pods) = (&case.webhook.object, case.backend?.pods(case.inventory));
    let mut crashes = pods.iter().flat_map(|pod| Crash::all_in(pod.object, case.whole.now));
    let gives_up = crashes.any(|it| it.life >= SHORTEST_WAIT && it.end["reason"] != "OOMKilled");
    let sign = match (gives_up, would_answer(case)) {
        (true, _) => "its pods run for a while and end, never Ready",
        (false, true) => LISTENS_UNREADY,
        // The kubelet reports a crash a moment after the port has closed.
        (false, false) if pods.iter().any(|pod| has_waited(pod.object, case.whole.now)) => {
            "its pods have run for a while, and are not Ready"
        }
        (false, false) => return None,
    };
    let has_old_objects =
        crd.stored_versions().iter().any(|it| Some(*it) != crd.preferred_version());
    // With no such objects it is likely only where the pods tell nothing.
    if !has_old_objects && !pods.is_empty() {
        return None;
    }
    let message = format!("{}. A deadlock on its own conversion is likely", breakdown.cause());
    let claim = Some(claim(Claim::describing(Fit::Likely)));
    Some(case.fault("", message, publishing(case, sign)?).claiming(claim))
}

/// A sidecar also waits for an application that cannot start at all.
fn has_waited(pod: &Object, now: Timestamp) -> bool {
    let sidecars = pod.items("/spec/containers").iter().filter(|it| is_sidecar(it));
    let sidecars = Vec::from_iter(sidecars.map(|it| &it["name"]));
    pod.items("/status/containerStatuses").iter().any(|status| {
        let since = text(&status["state"]["running"]["startedAt"]).parse::<Timestamp>();
        status["ready"] != true
            && !sidecars.contains(&&status["name"])
            && since.is_ok_and(|since| now.duration_since(since) >= SHORTEST_WAIT)
    })
}

#[test]
fn pods_that_answer_but_are_not_ready_are_to_be_published() {
    let unready = crate::Probed { unready: true, ..Default::default() }.ended(Ok(None));
    let scene =
        crate::scene::Scene::converting().refused(crate::scene::NO_ENDPOINTS).probed(unready);
    let command = scene.finds(RULE.code).fix.command.unwrap().to_string();
    assert!(command.contains("publishNotReadyAddresses"), "{command}");
}

#[test]
fn a_program_that_gives_up_is_named_between_its_starts_too_and_one_that_fails_at_once_is_not() {
    let ending_after = |life, uptime| {
        let scene = crate::scene::Scene::converting().with_crashing_pod(life, uptime);
        scene.refused(crate::scene::NO_ENDPOINTS).codes()[0]
    };
    assert_eq!([ending_after(12, None), ending_after(12, Some(0))], [RULE.code; 2]);
    assert_eq!(ending_after(0, Some(12)), RULE.code);
    assert_eq!(ending_after(0, None), Code::NoEndpoints);
}

#[test]
fn a_sidecar_that_waits_for_its_application_is_no_sign() {
    let waits_with = |args: &str| {
        let running = serde_json::json!({"running": {"startedAt": "1970-01-01T00:00:00Z"}});
        let pod = Object::live(serde_json::json!({
            "spec": {"containers": [{"name": "evenkeel", "args": [args]}]},
            "status": {"containerStatuses": [{"name": "evenkeel", "state": running}]},
        }));
        has_waited(&pod, Timestamp::UNIX_EPOCH + SHORTEST_WAIT)
    };
    assert_eq!(["sidecar", "other"].map(waits_with), [false, true]);
}
