//! Whether the pods stay available through rollouts and node drains.

use serde_json::Value;

use super::case::Case;
use crate::finding::Code;
use crate::finding::Severity::{Error, Warning};
use crate::fix::Fix;
use crate::hosting::{Workload, safe_strategy};
use crate::object::items;

pub(super) fn check(case: &mut Case<'_>) {
    let Some(hosting) = case.hosting else { return };
    let (service, field) = (hosting.service, "/spec/publishNotReadyAddresses");
    if service.at(field) == true {
        let message = "it publishes pods that are not ready, so in a rollout calls go to pods \
                       that do not listen yet";
        let fix =
            Fix::advice("turn publishNotReadyAddresses off").setting(service, field, false.into());
        case.flag_at((service, field), Warning, Code::PublishesUnready, message, fix);
    }
    let target = hosting.target_port().filter(|port| port.is_string());
    for workload in hosting
        .workloads
        .iter()
        .filter(|workload| target.is_none_or(|name| workload.port(name).is_some()))
    {
        let port = hosting.target_port().and_then(|target| workload.port(target));
        let mut serving = workload
            .containers()
            .filter(|container| port.is_none_or(|port| items(&container["ports"]).contains(port)));
        // A sidecar may serve a port that another container declares.
        let probes_it = |container: &Value| {
            port.is_some_and(|port| {
                container["readinessProbe"]["httpGet"]["port"] == port["containerPort"]
            })
        };
        if serving.all(|container| container["readinessProbe"].is_null())
            && !workload.containers().any(probes_it)
        {
            let message = "the webhook's container has no readiness probe, so a new pod gets \
                           calls before it listens or is trusted";
            let fix = Fix::advice(
                "add a readiness probe that passes only once the webhook's port serves",
            );
            case.flag_at(
                (workload.object, "/spec/template/spec/containers"),
                Warning,
                Code::NoReadinessProbe,
                message,
                fix,
            );
        }
        if let Some(replicas) = workload.replicas(case.inventory, &hosting.reference.namespace) {
            check_rollout(case, workload, replicas);
            check_disruption(case, workload, replicas, &hosting.reference.namespace);
        }
    }
}

fn check_rollout(case: &mut Case<'_>, workload: &Workload<'_>, replicas: u64) {
    let object = workload.object;
    let Some(problem) = workload.rollout_gap(replicas) else { return };
    let fix = Fix::advice("use RollingUpdate with maxUnavailable: 0").setting(
        object,
        "/spec/strategy",
        safe_strategy(),
    );
    let severity = if case.webhook.fails_closed { Error } else { Warning };
    let message = format!("{problem}, so every rollout has a time with no pod to call");
    case.flag_at((object, "/spec/strategy"), severity, Code::UnsafeRollout, message, fix);
}

fn check_disruption(case: &mut Case<'_>, workload: &Workload<'_>, replicas: u64, namespace: &str) {
    let (object, inventory) = (workload.object, case.inventory);
    let can_tell = |kind| inventory.is_complete(kind, namespace) || object.file.is_some();
    let mut budgets = inventory.all("PodDisruptionBudget", namespace);
    if (replicas == 1 || (replicas == 0 && !case.is_live())) && can_tell("HorizontalPodAutoscaler")
    {
        let message =
            "it may run fewer than two replicas, so a node drain or a crash leaves no pod to call";
        let fix = Fix::advice("run at least two replicas");
        // An autoscaler would take the change back.
        let scaled = inventory.all("HorizontalPodAutoscaler", namespace).next().is_some();
        let fix = if scaled { fix } else { fix.setting(object, "/spec/replicas", 2.into()) };
        case.flag_at((object, "/spec/replicas"), Warning, Code::SingleReplica, message, fix);
    } else if replicas > 1
        && can_tell("PodDisruptionBudget")
        && !budgets.any(|budget| workload.is_selected_by(budget.at("/spec/selector")))
    {
        let message =
            "no PodDisruptionBudget covers its pods, so node drains can evict them all at once";
        let fix = Fix::advice("add a PodDisruptionBudget with maxUnavailable: 1");
        case.flag_at((object, ""), Warning, Code::NoDisruptionBudget, message, fix);
    }
}
