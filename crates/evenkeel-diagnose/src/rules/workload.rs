//! Whether the pods stay available through rollouts and node drains.

use crate::hosting::safe_strategy;
use evenkeel_core::install::container::is_exclusive;
use evenkeel_objects::{Workload, items};
use serde_json::Value;

use super::case::Case;
use crate::finding::Code;
use crate::finding::Severity::{Error, Warning};
use crate::fix::Fix;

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
    let is_called = |it: &&Workload<'_>| target.is_none_or(|name| it.port(name).is_some());
    for workload in hosting.servers().into_iter().filter(is_called) {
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
        check_drain(case, workload);
        if let Some(replicas) =
            case.inventory.least_replicas(workload, &hosting.reference.namespace)
        {
            check_rollout(case, workload, replicas);
            check_disruption(case, workload, replicas, &hosting.reference.namespace);
        }
    }
}

fn check_drain(case: &mut Case<'_>, workload: &Workload<'_>) {
    let has_evenkeel = workload.runs_the_library() || workload.sidecars().next().is_some();
    let has_hook = workload.containers().any(|it| !it["lifecycle"]["preStop"].is_null());
    let (message, advice) = if workload.spec.grace() == 0 {
        (
            "its grace period is 0, so a pod that goes is killed with the calls that it holds",
            "take terminationGracePeriodSeconds out, and give it a drain with evenkeel inject",
        )
    } else if !has_evenkeel && !has_hook {
        (
            "nothing holds its pods while calls still come, so unless the program does that itself, \
             each rollout and eviction loses calls",
            "pipe the manifests through evenkeel inject, which adds a drain",
        )
    } else {
        return;
    };
    let place = (workload.object, "/spec/template/spec/terminationGracePeriodSeconds");
    case.flag_at(place, Warning, Code::NoDrain, message, Fix::advice(advice));
}

/// A command that starts a second pod, unless that could not start or would share a volume.
fn with_second_pod(advice: &str, workload: &Workload<'_>, pointer: &str, value: Value) -> Fix {
    match is_exclusive(workload.pod()) {
        true => Fix::advice(format!(
            "{advice}, once a pod needs no port of its node and no volume claim"
        )),
        false => Fix::advice(format!("{advice}, if two of the program can run at once")).setting(
            workload.object,
            pointer,
            value,
        ),
    }
}

fn check_rollout(case: &mut Case<'_>, workload: &Workload<'_>, replicas: u64) {
    let object = workload.object;
    let Some(problem) = workload.rollout_gap(replicas) else { return };
    let advice = "use RollingUpdate with maxUnavailable: 0";
    let fix = with_second_pod(advice, workload, "/spec/strategy", safe_strategy());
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
        let advice = "run at least two replicas";
        let fix = match inventory.all("HorizontalPodAutoscaler", namespace).next() {
            // It would take the change back.
            Some(_) => Fix::advice(advice),
            None => with_second_pod(advice, workload, "/spec/replicas", 2.into()),
        };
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
