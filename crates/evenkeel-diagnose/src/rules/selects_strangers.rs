use evenkeel_objects::{Inventory, PortRef, ServiceBackend, Workload};
use serde_json::json;

use super::shared::pods::PODS;
use crate::rule::*;

pub(super) const RULE: Rule = Rule {
    code: Code::SelectsStrangers,
    topic: Topic::TheWay,
    severity: Error,
    found_when: "The Service also selects pods that lack the port which the others declare. A warning \
        for a Job, or for the same program.",
    effect: "Some calls are refused.",
    reads: &[SERVICES, WORKLOADS, PODS, Read::near("Job").only_in_files()],
    check: Check::One(check),
};

fn check(case: &Case<'_>) -> Option<Fault> {
    let backend = case.backend.filter(|_| !case.all_replicas_answer())?;
    // A port that goes by name leaves out the pods that lack it.
    let port = backend.target_port().filter(|port| !port.is_name())?;
    let server = *backend.servers().first().filter(|it| it.spec.port(port).is_some())?;
    let mut strangers = selected(backend, case.inventory);
    strangers.retain(|other| other.spec.port(port).is_none() && other.replicas != Some(0));
    let stranger = strangers.first()?;
    // A port need not be declared, so the same program may well serve on it.
    let is_same_program = stranger
        .spec
        .running()
        .any(|theirs| server.spec.running().any(|ours| ours.runs_the_same_as(theirs)));
    let (severity, when) = match stranger.object.kind() {
        _ if is_same_program => (Warning, "unless it serves there all the same, "),
        "Job" => (Warning, "while that runs "),
        _ => (Error, ""),
    };
    let message = format!(
        "its selector also takes in {}, which unlike {} does not serve port {port}, so {when}some \
         calls are refused",
        stranger.object.reference(),
        server.object.reference(),
    );
    let claim = if case.shows(Symptom::Counted) {
        Some(Claim::of(Fit::Possible))
    } else {
        // A stranger refuses a connection at once. Only a port-forward to it may hang.
        let is_forwarded =
            case.breakdown.as_ref().is_some_and(|it| it.failure.is_refused_forward());
        let explains =
            case.fails_at(Layer::Tcp) && (is_forwarded || !case.shows(Symptom::NoAnswer));
        explains.then(|| Claim::of(Fit::Certain))
    };
    let fix = narrowing(backend, server, &strangers, port);
    Some(
        Fault::at(backend.service.object, "/spec/selector", message, fix)
            .rated(severity)
            .claiming(claim),
    )
}

/// The workloads, and then the Jobs in files or the pods in a cluster that belong to none of those.
fn selected<'a>(backend: &ServiceBackend<'a>, inventory: &'a Inventory) -> Vec<Workload<'a>> {
    let jobs = inventory.selected("Job", &backend.service, &backend.reference.namespace);
    let is_stray = |pod: &Workload<'_>| {
        let mut selectors = backend.workloads.iter().map(|it| it.object.at("/spec/selector"));
        let is_owned =
            pod.object.items("/metadata/ownerReferences").iter().any(|it| it["kind"] != "Job");
        !(is_owned && selectors.any(|selector| pod.is_selected_by(selector)))
    };
    let strays = backend.pods(inventory).into_iter().filter(is_stray);
    backend.workloads.iter().cloned().chain(jobs).chain(strays).collect()
}

fn narrowing(
    backend: &ServiceBackend<'_>,
    server: &Workload<'_>,
    strangers: &[Workload<'_>],
    port: PortRef<'_>,
) -> Fix {
    let service = backend.service.object;
    // Only a label in the workload's own selector is sure to outlast an upgrade.
    let tells_apart = |(key, value): &(String, String)| {
        let has_it = |workload: &Workload<'_>| workload.labels.get(key) == Some(value);
        !strangers.iter().any(has_it) && backend.servers().into_iter().all(has_it)
    };
    let own = server.object.labels("/spec/selector/matchLabels");
    if let Some((key, value)) = own.into_iter().find(tells_apart) {
        let mut selector = backend.service.selector.clone();
        let fix = Fix::advice(format!("narrow the selector with {key}={value}"));
        selector.insert(key, value);
        return fix.setting(service, "/spec/selector", json!(selector));
    }
    let advice = "narrow the selector, with a label that only the webhook's pods have";
    let name = server.spec.port(port).map_or("", |declared| declared.name);
    let is_named_by_all =
        backend.servers().iter().all(|it| it.spec.port(PortRef::Name(name)).is_some());
    match backend.entry().filter(|_| is_named_by_all) {
        Some(entry) => Fix::advice(format!(
            "{advice}. Or make the targetPort {name:?}, which leaves out the pods with no such port"
        ))
        .setting(service, &entry.target_pointer(), name.into()),
        None => Fix::advice(advice),
    }
}

#[test]
fn a_stray_pod_explains_refused_connections_and_a_deployments_replica_set_is_no_stranger() {
    let stray = "{apiVersion: v1, kind: Pod, metadata: {name: debug, namespace: shop, labels: {app: shop}}}";
    let finding = crate::scene::Scene::new()
        .with(stray)
        .refused(crate::scene::CONNECTION_REFUSED)
        .finds_only(RULE.code);
    assert!(finding.blocks.is_some() && finding.message.contains("pod/debug"));
    let owned = "{apiVersion: apps/v1, kind: ReplicaSet, spec: {template: {metadata: {labels: {app: shop}}}},
        metadata: {name: old, namespace: shop, ownerReferences: [{kind: Deployment, name: shop, controller: true}]}}";
    crate::scene::Scene::new().with(owned).is_clean();
}
