use evenkeel_core::registration::{Rule as ApiRule, TargetKind};
use evenkeel_objects::{ServiceBackend, Webhook};

use crate::rule::*;

pub(super) const RULE: Rule = Rule {
    code: Code::StaleTwin,
    topic: Topic::Doctor,
    severity: Error,
    found_when: "Calls fail for want of a server or of the right CA, and another configuration that \
        works has the same webhooks, as after a release or a chart has renamed it.",
    effect: "The old configuration fails requests that the new one has checked.",
    reads: &[SERVICES, WORKLOADS],
    check: Check::One(check),
};

fn check(case: &Case<'_>) -> Option<Fault> {
    let webhook = case.webhook;
    if webhook.kind == TargetKind::Crd || !case.is_down() {
        return None;
    }
    let all = || case.inventory.webhooks.iter().zip(&case.whole.verdicts);
    let working_twin = |own: &Webhook| {
        let mut working = all().filter(|(_, it)| {
            it.failure.is_none() && (it.api_server_passes || it.some_replica_passes)
        });
        working.find(|(other, _)| is_twin(own, other)).map(|(other, _)| other)
    };
    let twin = working_twin(webhook)?;
    let has_no_server = case.fails_at(Layer::Endpoints)
        && case.backend.is_none_or(|backend: &ServiceBackend<'_>| backend.workloads.is_empty());
    let has_old_bundle = case.shows(Symptom::Distrusted) && twin.server() == webhook.server();
    let mut siblings = all().filter(|(other, _)| other.object.is(&webhook.object));
    let is_wholly_stale = siblings.all(|(own, verdict)| {
        verdict.failure.is_some() && working_twin(own).is_some_and(|it| it.object.is(&twin.object))
    });
    if !(has_no_server || has_old_bundle) || !is_wholly_stale {
        return None;
    }
    let message = format!(
        "it is a stale twin of {}, which has the same webhooks and works. Its own calls fail: {}",
        twin.object.reference(),
        case.breakdown.as_ref()?.cause()
    );
    let fix = Fix::advice(format!(
        "delete it, unless it belongs to another install. {} goes on checking requests",
        twin.object.reference()
    ));
    let claim = Some(Claim::describing(Fit::Certain));
    Some(case.fault("", message, fix.deleting(&webhook.object)).claiming(claim))
}

/// Two installs that run side by side have other selectors, so that each request goes to one of them.
fn is_twin(own: &Webhook, other: &Webhook) -> bool {
    let path = |webhook: &Webhook| webhook.service().map(|service| service.path().to_owned());
    let covers = |rule: &ApiRule| {
        let mut requests = rule.api_groups.iter().flat_map(|group| {
            rule.resources.iter().flat_map(move |resource| {
                rule.operations.iter().map(move |it| (it, group, resource))
            })
        });
        requests.all(|(operation, group, resource)| {
            other.entry.rules.iter().any(|it| it.lists(operation, group, resource))
        })
    };
    let is_alike =
        (own.name == other.name || path(own) == path(other)) && own.entry.rules.iter().all(covers);
    let labels =
        |it: &Webhook| [it.entry.namespace_selector.example(), it.entry.object_selector.example()];
    own.kind == other.kind
        && !own.object.is(&other.object)
        && is_alike
        && labels(own) == labels(other)
}
