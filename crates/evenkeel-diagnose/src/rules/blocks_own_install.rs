use evenkeel_core::registration::{NOT_OWN_INSTALL, NOT_OWN_REPAIR, TargetKind};
use evenkeel_core::text::listed;
use evenkeel_objects::{ApiRequest, Installer, Object, helm};

use crate::rule::*;

pub(super) const RULE: Rule = Rule {
    code: Code::BlocksOwnInstall,
    topic: Topic::StayingUp,
    severity: Error,
    found_when: "In files: it fails closed on creating CRDs, and the installer creates one after it, \
        along with its pods.",
    effect: "A fresh install fails at that CRD, since no pod can answer yet.",
    reads: &[],
    check: Check::Many(check),
};

fn check(case: &Case<'_>) -> Vec<Note> {
    let (webhook, row) = (case.webhook, TargetKind::Crd.row());
    let has_its_pods = case.backend.is_some_and(|backend| !backend.workloads.is_empty());
    if case.is_live() || !webhook.fails_closed || !has_its_pods || webhook.is_of_olm() {
        return Vec::new();
    }
    let is_blocked = |crd: &&Object| {
        let labels = crd.labels("/metadata/labels");
        let request = ApiRequest {
            operation: "CREATE",
            group: row.group,
            version: "v1",
            resource: row.resource,
            objects: vec![&labels],
            ..ApiRequest::default()
        };
        webhook.entry.rules.iter().any(|rule| request.is_covered_by(rule))
            && request.has_an_object_in(&webhook.entry.object_selector)
    };
    let blocked = Vec::from_iter(later_crds(case).filter(is_blocked).map(Object::name));
    if blocked.is_empty() || webhook.entry.condition(NOT_OWN_INSTALL).is_some() {
        return Vec::new();
    }
    if webhook.entry.match_conditions.iter().any(|it| it.name != NOT_OWN_REPAIR) {
        return vec![case.undecided("whether its matchConditions let its own CRDs be created")];
    }
    let message = format!(
        "it fails closed on creating the CRD {}, which comes before any of its pods can answer",
        listed(&blocked, 3)
    );
    let advice = "add a match condition that skips those CRDs by request.name, or give its rule \
                  scope: Namespaced";
    vec![case.fault("/rules", message, Fix::advice(advice)).into()]
}

/// The CRDs that the installer creates after the webhook's configuration.
fn later_crds<'a>(case: &Case<'a>) -> impl Iterator<Item = &'a Object> {
    let (applied, configuration) = (case.whole.applied, &*case.webhook.object);
    let is_chart = applied.iter().any(|object| helm::has_rendered(object));
    let guess = if is_chart { Installer::Helm } else { Installer::Kubectl };
    let installer = case.whole.installer.unwrap_or(guess);
    let place = applied.iter().position(|object| object.is(configuration));
    let is_later = move |(at, crd): &(usize, &Object)| match installer {
        Installer::Kubectl => place.is_some_and(|place| place < *at),
        _ => installer.turn(configuration) < installer.turn(crd),
    };
    let crds = applied.iter().map(|it| &**it).enumerate();
    crds.filter(|(_, it)| it.kind() == TargetKind::Crd.row().name)
        .filter(is_later)
        .map(|(_, it)| it)
}
