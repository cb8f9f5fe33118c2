//! Mode `pod`: what can be done for a webhook that no sidecar can serve.

use evenkeel_core::registration::Selector;
use serde_json::json;

use super::draft::{Draft, Refusal, map, maps, push};
use super::group::Group;
use super::hazards::runners;
use super::hook::Hook;
use super::istio;
use super::sidecar::Ordinal;
use super::site::{Application, POD, Site};
use super::template::lengthen_grace;
use crate::hosting::Workload;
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
        istio::keep_proxy(workload, DELAY_SECONDS.into(), draft);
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
    // Over a Job's pod, a budget with `maxUnavailable` allows no eviction at all.
    let is_caught = |other: &&Object| {
        let job = if other.kind() == "CronJob" { "/spec/jobTemplate" } else { "" };
        let labels = other.labels(&format!("{job}/spec/template/metadata/labels"));
        !other.is(object)
            && site.is_near(other)
            && Selector::in_json_selects(object.at("/spec/selector"), &labels)
    };
    if let Some(other) = runners(site.inventory).into_iter().map(|(it, _)| it).find(is_caught) {
        draft.warn(format!(
            "{} gets no disruption budget, since its selector takes the pods of {} too: add one \
             that shares no pod with another",
            object.reference(),
            other.reference()
        ));
        return Ok(());
    }
    draft.add(
        object,
        json!({
            "apiVersion": "policy/v1",
            "kind": "PodDisruptionBudget",
            "metadata": {"name": format!("{}-evenkeel", object.name()), "namespace": namespace},
            "spec": {
                "maxUnavailable": 1,
                // Pods that are all unready would otherwise block a node's drain for ever.
                "unhealthyPodEvictionPolicy": "AlwaysAllow",
                "selector": object.at("/spec/selector"),
            },
        }),
    )
}
