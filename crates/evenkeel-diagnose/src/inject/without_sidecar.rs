//! Mode `pod`: what can be done for a webhook that no sidecar can serve.

use serde_json::json;

use super::draft::{Draft, Refusal, map, maps, push};
use super::group::Group;
use super::hook::Hook;
use super::sidecar::Ordinal;
use super::site::{Application, POD, Site};
use super::template::lengthen_grace;
use crate::hosting::{Workload, safe_strategy};
use crate::object::{Object, items};

/// For the news that a pod is going to reach every node's proxy and every API server.
const DELAY_SECONDS: u16 = 10;

pub(super) fn protect(group: &Group<'_>, draft: &mut Draft<'_>) -> Result<(), Refusal> {
    for (at, site) in group.sites.iter().enumerate() {
        for application in &site.applications {
            name_port(application, Ordinal(at), draft);
        }
    }
    let site = &group.sites[0];
    for workload in group.workloads() {
        draft.explain(
            workload.object,
            "with no sidecar it loses fewer calls, and not none: the API server keeps calling a pod \
             until that closes its connections, and readiness stays the application's",
        );
        delay_shutdown(workload, draft);
        keep_a_pod_in_rollouts(site, workload, draft);
        add_budget(site, workload, draft)?;
    }
    Ok(())
}

/// For each container, since the application may need the others.
fn delay_shutdown(workload: &Workload<'_>, draft: &mut Draft<'_>) {
    let (object, mut longest, mut has_added) = (workload.object, 0, false);
    let containers = items(&workload.pod()["containers"]).iter().enumerate();
    for (at, container) in containers.filter(|(_, container)| container.is_object()) {
        match Hook::of(container) {
            Ok(Hook::Sleep(seconds @ DELAY_SECONDS..)) => longest = longest.max(seconds),
            Ok(Hook::Absent | Hook::Sleep(_)) => {
                let what = format!("added a preStop hook that waits {DELAY_SECONDS} s");
                let pointer = format!("{POD}/containers/{at}");
                if let Some(container) = draft.change(object, what).pointer_mut(&pointer) {
                    map(container, "lifecycle")["preStop"] =
                        json!({"sleep": {"seconds": DELAY_SECONDS}});
                }
                has_added = true;
            }
            _ => draft.warn(format!(
                "{} keeps its own preStop hook: see that it goes on serving for {DELAY_SECONDS} s",
                object.reference()
            )),
        }
    }
    if workload.grace() < longest.into() {
        lengthen_grace(workload, longest.into(), draft);
    } else if has_added {
        lengthen_grace(workload, DELAY_SECONDS.into(), draft);
    }
}

/// A sidecar can later take the calls without a gap only if the pods before it have this name.
fn name_port(application: &Application<'_>, ordinal: Ordinal, draft: &mut Draft<'_>) {
    let (name, port) = (ordinal.name(), application.port);
    if application.port_name.is_some() || application.workload.port(&name.as_str().into()).is_some()
    {
        return;
    }
    let value = draft.change(application.object(), format!("its port {port} is now called {name}"));
    let Some(container) = value.pointer_mut(&application.pointer()) else { return };
    let declared = maps(container, "/ports").find(|each| each["containerPort"] == port);
    match declared {
        Some(declared) => declared["name"] = name.into(),
        None => push(container, "ports", json!({"name": name, "containerPort": port})),
    }
}

fn keep_a_pod_in_rollouts(site: &Site<'_>, workload: &Workload<'_>, draft: &mut Draft<'_>) {
    let replicas = workload.replicas(site.inventory, site.namespace());
    let Some(gap) = replicas.and_then(|replicas| workload.rollout_gap(replicas)) else { return };
    if workload.is_exclusive() {
        return draft.warn(format!(
            "{}: {gap}, and that stays, since a second pod may not get its node's port or its volume",
            workload.object.reference()
        ));
    }
    let value =
        draft.change(workload.object, "a rollout now starts a new pod before it stops an old one");
    value["spec"]["strategy"] = safe_strategy();
}

fn add_budget(
    site: &Site<'_>,
    workload: &Workload<'_>,
    draft: &mut Draft<'_>,
) -> Result<(), Refusal> {
    let (object, namespace) = (workload.object, site.namespace());
    let covers = |budget: &Object| workload.is_selected_by(budget.at("/spec/selector"));
    // A node drain leaves a DaemonSet's pods alone, and a pod with two budgets can never be evicted.
    if object.kind() == "DaemonSet"
        || site.inventory.all("PodDisruptionBudget", namespace).any(covers)
    {
        return Ok(());
    }
    let is_caught = |other: &Workload<'_>| {
        !other.object.is(object) && other.is_selected_by(object.at("/spec/selector"))
    };
    if let Some(other) = Workload::all(site.inventory, namespace).into_iter().find(is_caught) {
        draft.warn(format!(
            "{} gets no disruption budget, since its selector takes the pods of {} too: add one \
             that shares no pod with another",
            object.reference(),
            other.object.reference()
        ));
        return Ok(());
    }
    draft.add(
        object,
        json!({
            "apiVersion": "policy/v1",
            "kind": "PodDisruptionBudget",
            "metadata": {"name": format!("{}-evenkeel", object.name()), "namespace": namespace},
            "spec": {"maxUnavailable": 1, "selector": object.at("/spec/selector")},
        }),
    )
}
