//! What to change, from what failed and when.

use evenkeel_diagnose::Code;

use super::scenario::Scenario;
use super::subject::Subject;
use crate::load::{Cause, Tally};

pub(super) fn after(scenario: Scenario, tally: &Tally, subject: &Subject) -> Vec<String> {
    if tally.failed() == 0 {
        return Vec::new();
    }
    let findings = subject.findings.iter().filter(|it| suspects(scenario).contains(&it.code));
    let mut advice =
        Vec::from_iter(findings.map(|finding| {
            format!("{}: {}: {}", finding.object, finding.message, finding.fix.advice)
        }));
    let causes = tally.faults.keys().filter_map(|&cause| general(scenario, cause));
    for text in causes {
        if !advice.iter().any(|given| given == text) {
            advice.push(text.into());
        }
    }
    advice
}

fn suspects(scenario: Scenario) -> &'static [Code] {
    use Code::{NoReadinessProbe, PublishesUnready, SingleReplica, UnsafeRollout};
    match scenario {
        Scenario::Rollout => &[UnsafeRollout, NoReadinessProbe, PublishesUnready],
        Scenario::Evict | Scenario::Kill => &[SingleReplica, NoReadinessProbe, PublishesUnready],
        Scenario::Scale => &[NoReadinessProbe, PublishesUnready],
        Scenario::ColdStart | Scenario::WipeBundle | Scenario::Rotate => &[],
    }
}

fn general(scenario: Scenario, cause: Cause) -> Option<&'static str> {
    Some(match (scenario, cause) {
        (_, Cause::Unchecked | Cause::FailedOpen) => {
            "objects got past the webhook: use failurePolicy: Fail, with rules that are in the \
             manifest and not filled in at run time"
        }
        (_, Cause::Other) => return None,
        (Scenario::ColdStart, _) => {
            "a fail-closed webhook refuses writes while it has no pod, so only a faster start \
             shortens this"
        }
        (Scenario::WipeBundle, _) => {
            "calls fail until the bundle is repaired: keep caBundle out of the manifests, apply \
             them and never replace them, and run something that repairs it at once"
        }
        (Scenario::Kill, Cause::Connection | Cause::Timeout) => {
            "nothing can save the calls that a killed pod holds: more replicas make them fewer"
        }
        (Scenario::Rotate, Cause::Tls) => {
            "the bundle and the served certificate changed at different times: keep the old CA \
             in the bundle until every pod has moved, as evenkeel inject does"
        }
        (_, Cause::Tls) => {
            "the pods and the bundle disagree: have all replicas share one CA, and be Ready only \
             once it is in the bundle, as evenkeel inject does"
        }
        (_, Cause::Connection | Cause::Timeout) => {
            "calls met a pod that had stopped or not yet started: keep one Ready at all times, \
             and on SIGTERM serve on with Connection: close, as evenkeel inject does"
        }
    })
}
