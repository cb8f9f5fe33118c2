use evenkeel_core::registration::TargetKind;

use super::shared::probes::{describing, with_log};
use crate::command::Command;
use crate::evidence::Probed;
use crate::rule::*;

pub(super) const RULE: Rule = Rule {
    code: Code::BadReply,
    topic: Topic::Doctor,
    severity: Error,
    found_when: "Calls get a 404, a 500, a replica's 503, a reply that the API server refuses, or a \
        patch that does not apply. A warning if only a made-up object shows it. Also: a \
        replica went down after a review of ours.",
    effect: "Those calls fail.",
    reads: &[SERVICES, WORKLOADS],
    check: Check::One(check),
};

fn check(case: &Case<'_>) -> Option<Fault> {
    let Some(breakdown) = &case.breakdown else { return on_our_review_alone(case) };
    let (fit, advice) = match (breakdown.symptom, breakdown.layer) {
        (Symptom::WentDown, _) => {
            let fix = Fix::advice("have its handler answer with an error, and not end the process");
            return Some(
                case.fault("", breakdown.cause(), fix).claiming(Some(Claim::of(Fit::Certain))),
            );
        }
        (Symptom::WrongPath, _) => (
            Fit::BySymptom,
            "the server has no handler at that path. Correct the path, or if the pods were rolled \
             back, roll them forward or take this webhook out with them",
        ),
        (Symptom::TurnedAway, _) => (
            Fit::BySymptom,
            "the pods are reached, and turn the call away. Run a release that has this path or \
             version, or more replicas if they are overloaded",
        ),
        (Symptom::BadPatch, _) => (
            Fit::BySymptom,
            "have the patch add a map or a list before it adds to one. failurePolicy: Ignore does \
             not help",
        ),
        (Symptom::Handler, _) if case.webhook.kind == TargetKind::Crd => {
            let advice = "have the webhook convert that object, or mend the object in the version in \
                          which it is stored. The look shows each object that fails";
            let look = Command::evenkeel(["roundtrip", &format!("crd/{}", case.webhook.name)]);
            return describing(
                case,
                Fit::BySymptom,
                Fix { look: Some(look), ..Fix::advice(advice) },
            );
        }
        (Symptom::Handler, _) => (Fit::BySymptom, "correct the webhook's reply"),
        (_, Layer::Review) if may_speak_only_v1beta1(case, breakdown.cause()) => {
            let advice = "it replies as to a v1beta1 review, and lists that version: have the API server send that";
            let fix = Fix::advice(advice).setting_on(
                case.webhook,
                "/admissionReviewVersions",
                ["v1beta1"].into(),
            );
            return describing(case, Fit::BySymptom, fix);
        }
        (_, Layer::Review) => (Fit::ByLayer, "correct the webhook's reply"),
        _ => return None,
    };
    describing(case, fit, with_log(case, advice))
}

/// A reply in `v1beta1` needs no `apiVersion`, and one in `v1` does.
fn may_speak_only_v1beta1(case: &Case<'_>, cause: &str) -> bool {
    let entry = &case.webhook.entry;
    case.webhook.kind != TargetKind::Crd
        && entry.review_version() == "v1"
        && entry.admission_review_versions.iter().any(|version| version == "v1beta1")
        && ["apiVersion is null", "got /, Kind=", "admission.k8s.io/v1beta1"]
            .iter()
            .any(|it| cause.contains(it))
}

/// A handler that fails on our review, where the API server's calls say nothing either way.
fn on_our_review_alone(case: &Case<'_>) -> Option<Fault> {
    let evidence = case.evidence()?;
    let verdict = case.verdict()?;
    let is_open = |it: &&Probed| {
        it.is_of_the_handler() && !(verdict.api_server_passes && evidence.has_tried(it))
    };
    let failed = verdict.set_aside.iter().find(is_open)?;
    let occasion = match failed.operation.as_deref() {
        Some(operation) => format!("on {operation} of a made-up object"),
        None if case.webhook.kind == TargetKind::Crd => {
            "on the conversion of a made-up object".into()
        }
        None => "in a probe from here".into(),
    };
    let message = format!(
        "{occasion}, {}. No call of the API server's shows whether real ones fail too",
        failed.cause.as_deref().unwrap_or_default()
    );
    let fix =
        Fix::advice("try such a request with kubectl --dry-run=server, and read the webhook's log");
    Some(case.fault("", message, fix).rated(Warning))
}

#[test]
fn the_api_servers_404_is_an_error_and_a_failure_of_our_review_alone_a_warning() {
    let finding = crate::scene::Scene::new().refused(crate::scene::NOT_FOUND).finds_only(RULE.code);
    assert!(finding.severity == Error && finding.fix.advice.contains("no handler at that path"));
    let broken = crate::Broken::at(Layer::Review, "it got 500".into()).showing(Symptom::Handler);
    let scene = crate::scene::Scene::new().probed(Probed::default().ended(Err(broken)));
    let finding = scene.finds_only(RULE.code);
    assert!(finding.severity == Warning && !finding.message.contains("conversion"));
}
