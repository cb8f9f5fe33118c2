use super::shared::pods::{PODS, claim, publishing};
use crate::rule::*;

pub(super) const RULE: Rule = Rule {
    code: Code::ConversionDeadlock,
    topic: Topic::Doctor,
    severity: Error,
    found_when: "No pod behind a conversion webhook is ready, although the pods answer, and objects \
        are stored in an old version. Their readiness is most likely waiting for a cache \
        that needs the conversion.",
    effect: "The pods never become Ready.",
    reads: &[SERVICES, WORKLOADS, PODS],
    check: Check::One(check),
};

fn check(case: &Case<'_>) -> Option<Fault> {
    let breakdown = case.breakdown.as_ref().filter(|it| it.layer == Layer::Endpoints)?;
    let fix = publishing(case)?;
    // It is likely only with objects in an old version, or where the pods tell nothing.
    let has_old_objects = case.webhook.object.items("/status/storedVersions").len() > 1;
    let is_likely = has_old_objects || case.backend?.pods(case.inventory).is_empty();
    let claim = Some(claim(Claim::describing(Fit::Likely)));
    is_likely.then(|| case.fault("", breakdown.cause(), fix).claiming(claim))
}

#[test]
fn pods_that_answer_but_are_not_ready_are_to_be_published() {
    let unready = crate::Probed { unready: true, ..Default::default() }.ended(Ok(None));
    let scene =
        crate::scene::Scene::converting().refused(crate::scene::NO_ENDPOINTS).probed(unready);
    let command = scene.finds(RULE.code).fix.command.unwrap().to_string();
    assert!(command.contains("publishNotReadyAddresses"), "{command}");
}
