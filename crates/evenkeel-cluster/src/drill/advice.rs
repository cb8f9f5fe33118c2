//! What to change, from what failed and when.

use std::time::Duration;

use evenkeel_diagnose::Code;

use super::scenario::Scenario;
use super::subject::Subject;
use crate::load::{Cause, Tally};

const INJECT: &str = "evenkeel inject MANIFESTS --image IMAGE";

/// What the advice turns on, beside the failures.
#[derive(Clone, Copy)]
struct Setup {
    /// Whether the pods have the sidecar or the library.
    has_evenkeel: bool,
    /// The shortest timeout of the webhooks that fail open, if any does.
    open_timeout: Option<Duration>,
}

/// With no `scenario`, nothing was disturbed.
pub(super) fn after(scenario: Option<Scenario>, tally: &Tally, subject: &Subject) -> Vec<String> {
    if tally.failed() == 0 {
        return Vec::new();
    }
    let failing_open = subject.webhooks.iter().filter(|webhook| !webhook.fails_closed);
    let setup = Setup {
        has_evenkeel: subject.has_evenkeel(),
        open_timeout: failing_open.map(|it| Duration::from_secs(it.timeout_seconds.into())).min(),
    };
    let findings = subject.findings.iter().filter(|it| suspects(scenario).contains(&it.code));
    let mut advice =
        Vec::from_iter(findings.map(|finding| {
            format!("{}: {}: {}", finding.object, finding.message, finding.fix.advice)
        }));
    let [slowest] = tally.latencies([1.0]);
    for text in tally.faults.keys().filter_map(|&cause| general(scenario, cause, setup, slowest)) {
        if !advice.contains(&text) {
            advice.push(text);
        }
    }
    advice
}

fn suspects(scenario: Option<Scenario>) -> &'static [Code] {
    use Code::{NoReadinessProbe, PublishesUnready, SingleReplica, UnsafeRollout};
    match scenario {
        Some(Scenario::Rollout) => &[UnsafeRollout, NoReadinessProbe, PublishesUnready],
        Some(Scenario::Evict | Scenario::Kill) => {
            &[SingleReplica, NoReadinessProbe, PublishesUnready]
        }
        Some(Scenario::Scale) => &[NoReadinessProbe, PublishesUnready],
        Some(Scenario::ColdStart | Scenario::WipeBundle | Scenario::Rotate) | None => &[],
    }
}

fn general(
    scenario: Option<Scenario>,
    cause: Cause,
    setup: Setup,
    slowest: Duration,
) -> Option<String> {
    if matches!(cause, Cause::Unchecked | Cause::FailedOpen) {
        return Some(match setup.open_timeout {
            Some(timeout) if slowest >= timeout => format!(
                "calls ran into their timeout of {timeout:?}, and so failed open: find out what the \
                 webhook waits for, give it more CPU or replicas, or raise timeoutSeconds"
            ),
            Some(_) => {
                "calls failed, and so failed open. Cure that first, as evenkeel doctor shows: \
                        failurePolicy: Fail would only refuse those requests"
                    .into()
            }
            None => {
                "objects got past a webhook that fails closed: have its rules in the manifest, and \
                     not filled in at run time"
                    .into()
            }
        });
    }
    let Some(scenario) = scenario else {
        return Some("these calls fail with nothing disturbed: run evenkeel doctor, or lower --rate if the webhook is overloaded".into());
    };
    let (problem, cure) = match (scenario, cause) {
        (_, Cause::Other | Cause::Unchecked | Cause::FailedOpen) => return None,
        (Scenario::ColdStart, _) => {
            return Some("a fail-closed webhook refuses writes while it has no pod, so only a faster start shortens this".into());
        }
        (Scenario::WipeBundle, _) => {
            return Some(
                "calls fail until the bundle is repaired: keep caBundle out of the manifests, apply \
                 them and never replace them, and run something that repairs it at once"
                    .into(),
            );
        }
        (Scenario::Kill, Cause::Connection | Cause::Timeout) => {
            return Some(
                "nothing can save the calls that a killed pod holds: more replicas make them fewer"
                    .into(),
            );
        }
        (Scenario::Rotate, Cause::Tls) => (
            "the bundle and the served certificate changed at different times",
            "keep the old CA in the bundle until every pod has moved",
        ),
        (_, Cause::Tls) => (
            "the pods and the bundle disagree",
            "have all replicas share one CA, and be Ready only once it is in the bundle",
        ),
        (_, Cause::Connection | Cause::Timeout) => (
            "calls met a pod that had stopped or not yet started",
            "keep one Ready at all times, and on SIGTERM serve on with Connection: close",
        ),
    };
    Some(match (setup.has_evenkeel, cause) {
        (false, _) => format!("{problem}: {cure}, as this does: {INJECT}"),
        (true, Cause::Tls) => format!("{problem}, although the pods have evenkeel. In mode follow that is up to the issuer: {cure}"),
        (true, _) => "calls were lost although the pods have evenkeel, so read its log. An API server \
                      that picks endpoints itself needs --steer, and a busy node a larger CPU request"
            .into(),
    })
}

#[test]
fn a_slow_webhook_is_not_told_to_fail_closed_nor_one_with_the_sidecar_to_inject() {
    let second = Duration::from_secs(1);
    let advice = |cause, has_evenkeel, slowest| {
        let setup = Setup { has_evenkeel, open_timeout: Some(second) };
        general(Some(Scenario::Rollout), cause, setup, slowest).unwrap()
    };
    let slow = advice(Cause::FailedOpen, false, second * 2);
    assert!(slow.contains("timeout of 1s") && !slow.contains("failurePolicy"), "{slow}");
    for cause in [Cause::Connection, Cause::Timeout, Cause::Tls] {
        assert!(advice(cause, false, second).ends_with(INJECT));
        assert!(!advice(cause, true, second).contains("inject"));
    }
}
