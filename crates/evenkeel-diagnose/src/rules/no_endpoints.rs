use evenkeel_core::text::listed;
use evenkeel_objects::ServiceBackend;

use super::shared::pods::{
    EVENTS, LISTENS_UNREADY, PODS, SLICES, claim, publishing, trouble, would_answer,
};
use super::shared::uninstall::{are_namesakes, can_tell, likely_servers, unregistering};
use crate::fix::Consent;
use crate::rule::*;

pub(super) const RULE: Rule = Rule {
    code: Code::NoEndpoints,
    topic: Topic::Doctor,
    severity: Error,
    found_when: "No pod behind the Service is ready. It says why: uninstalled, not selected, scaled \
        to zero, refused, unscheduled, without an image or a volume, crashing, or not Ready.",
    effect: "No call succeeds.",
    reads: &[SERVICES, WORKLOADS, PODS, EVENTS, SLICES],
    check: Check::Many(check),
};

fn check(case: &Case<'_>) -> Vec<Note> {
    if let Some(backend) = case.pod_backend().filter(|_| !case.is_live())
        && backend.entry().is_some()
        && backend.workloads.is_empty()
    {
        let service = backend.reference;
        let reason = format!(
            "no workload in the input is behind service {service}, so its pods were not checked"
        );
        return vec![case.undecided(reason)];
    }
    let Some(breakdown) = case.breakdown.as_ref().filter(|it| it.layer == Layer::Endpoints) else {
        return Vec::new();
    };
    let unknown = || {
        let fix = Fix::advice("find out why no pod behind the Service is ready");
        describe(case, breakdown.cause().into(), fix, Rank::Link)
    };
    vec![case.backend.and_then(|backend| explain(case, backend)).unwrap_or_else(unknown).into()]
}

fn describe(case: &Case<'_>, message: String, fix: Fix, rank: Rank) -> Fault {
    case.fault("", message, fix)
        .claiming(Some(claim(Claim { rank, ..Claim::describing(Fit::ByLayer) })))
}

fn explain(case: &Case<'_>, backend: &ServiceBackend<'_>) -> Option<Fault> {
    let has_unready = case.evidence()?.probes.iter().any(|probe| probe.unready);
    if backend.workloads.is_empty() && backend.pods(case.inventory).is_empty() && !has_unready {
        let (message, fix) = without_workload(case, backend)?;
        return Some(describe(case, message, fix, Rank::Link));
    }
    let trouble = trouble(backend, case)?;
    let rank = if trouble.names_a_webhook(case.inventory) { Rank::Consequence } else { Rank::Link };
    let message =
        format!("no pod behind service {} is ready: {}", backend.reference, trouble.words);
    let last_resort = publishing(case, LISTENS_UNREADY).filter(|_| would_answer(case));
    let last_resort = last_resort.map(|fix| Box::new(fix.needing(Consent::LastResort)));
    let fix = Fix { last_resort, ..trouble.fix };
    Some(describe(case, message, fix, rank))
}

/// What is wrong with a Service that selects no workload and no pod, and the way out.
fn without_workload(case: &Case<'_>, backend: &ServiceBackend<'_>) -> Option<(String, Fix)> {
    let service = backend.reference;
    if backend.service.selector.is_empty() {
        let message =
            format!("service {service} has no selector, and nothing has given it endpoints");
        return Some((message, Fix::advice("give it a selector, or an EndpointSlice")));
    }
    let servers = likely_servers(service, &backend.service.selector, case.inventory);
    let Some(server) = servers.first() else {
        let message = format!("no workload is behind service {service}, as after an uninstall");
        return can_tell(service, case.inventory)
            .then(|| (message, unregistering(case.webhook, "install it again")));
    };
    let message = format!(
        "the selector of service {service} matches no pod, and not those of {}",
        listed(servers.iter().map(|it| it.object.reference()), 3)
    );
    let labels = server.object.at("/spec/selector/matchLabels");
    let mut fix =
        Fix::advice("if the webhook runs there, select those pods. If not, install it again");
    let has_port = backend.target_port().is_some_and(|port| server.spec.port(port).is_some());
    if servers.len() == 1 && has_port && labels.is_object() {
        fix = fix.setting(backend.service.object, "/spec/selector", labels.clone());
        if !are_namesakes(server.object.name(), &service.name) {
            fix = fix.needing(Consent::LastResort);
        }
    }
    Some((message, fix))
}

#[test]
fn a_blocked_workload_of_any_kind_is_no_uninstall() {
    let blocked = "status: {conditions: [{type: ReplicaFailure, message: 'exceeded quota: pods'}]}, spec: {replicas";
    for kind in evenkeel_objects::Kind::workloads() {
        let finding = crate::scene::Scene::new()
            .edited(
                "apps/v1, kind: Deployment",
                &format!("{}, kind: {}", kind.api_version, kind.name),
            )
            .edited("spec: {replicas", blocked)
            .refused(crate::scene::NO_ENDPOINTS)
            .finds_only(RULE.code);
        let words =
            format!("{}/shop cannot create its pods: exceeded quota", kind.name.to_lowercase());
        assert!(finding.message.contains(&words) && finding.fix.command.is_none(), "{finding:?}");
    }
}

#[test]
fn a_service_with_nothing_behind_it_is_an_uninstall() {
    let finding = crate::scene::Scene::new()
        .without("Deployment")
        .refused(crate::scene::NO_ENDPOINTS)
        .finds_only(RULE.code);
    assert!(finding.message.ends_with("as after an uninstall") && finding.fix.undo.is_some());
}

#[test]
fn a_workload_that_is_owned_borrowed_or_odd_is_still_seen() {
    use crate::scene::{NO_ENDPOINTS, Scene};
    let stopped = || Scene::new().edited("replicas: 2", "replicas: 0").refused(NO_ENDPOINTS);
    let says = |scene: Scene| scene.finds(RULE.code).message;
    let owned =
        "kind: Deployment, metadata: {ownerReferences: [{kind: Deployment, controller: true}],";
    for (old, new) in [
        ("kind: Deployment, metadata: {", owned),
        (
            "spec: {containers",
            "spec: {terminationGracePeriodSeconds: -1, hostNetwork: 7, containers",
        ),
    ] {
        assert!(says(stopped().edited(old, new)).ends_with("deployment/shop is scaled to zero"));
    }

    let blocked = "status: {conditions: [{type: ReplicaFailure, message: quota}]}";
    let rollout = format!(
        "{{apiVersion: argoproj.io/v1alpha1, kind: Rollout, metadata: {{name: blue, namespace: shop}},
          spec: {{workloadRef: {{kind: Deployment, name: shop}}}}, {blocked}}}"
    );
    assert!(says(stopped().with(&rollout)).contains("rollout/blue cannot create its pods"));

    let green = format!(
        "{{apiVersion: apps/v1, kind: ReplicaSet, spec: {{template: {{metadata: {{labels: {{hash: a}}}}}}}}, {blocked},
          metadata: {{name: green, namespace: shop, ownerReferences: [{{kind: Rollout, controller: true}}]}}}}"
    );
    let by_hash = stopped().edited("selector: {app: shop}, ports", "selector: {hash: a}, ports");
    assert!(says(by_hash.with(&green)).contains("replicaset/green cannot create its pods"));
}

#[test]
fn a_crash_loop_reads_the_same_while_its_container_runs() {
    for uptime in [None, Some(1)] {
        let scene = crate::scene::Scene::new().with_crashing_pod(0, uptime);
        let finding = scene.refused(crate::scene::NO_ENDPOINTS).finds_only(RULE.code);
        assert!(finding.message.contains("keeps crashing"), "{finding:?}");
    }
}

#[test]
fn a_selector_is_moved_without_consent_only_to_a_workload_of_the_same_name() {
    let consent = |name: &str| {
        let scene = crate::scene::Scene::new()
            .edited("selector: {app: shop}, ports", "selector: {app: typo}, ports")
            .edited(
                "Deployment, metadata: {name: shop",
                &format!("Deployment, metadata: {{name: {name}"),
            )
            .refused(crate::scene::NO_ENDPOINTS);
        let fix = scene.finds(RULE.code).fix;
        fix.command.map(|_| fix.consent)
    };
    assert_eq!(consent("shop-controller-manager"), Some(None));
    assert_eq!(consent("shop-frontend"), Some(Some(Consent::LastResort)));
}
