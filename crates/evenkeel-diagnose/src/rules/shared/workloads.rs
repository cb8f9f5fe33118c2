//! The workloads whose pods get a webhook's calls.

use evenkeel_core::install::container::is_exclusive;
use evenkeel_objects::Workload;
use serde_json::Value;

use crate::rule::{Case, Fault, Fix, Note, Read};

pub const AUTOSCALERS: Read = Read::near("HorizontalPodAutoscaler");

/// Runs `check` on each.
pub fn on_each(case: &Case<'_>, check: impl Fn(&Workload<'_>) -> Option<Fault>) -> Vec<Note> {
    let Some(backend) = case.backend else { return Vec::new() };
    // A port that goes by name leaves out the pods that lack it.
    let name = backend.target_port().filter(|port| port.is_name());
    let is_called = |it: &&Workload<'_>| name.is_none_or(|name| it.spec.port(name).is_some());
    backend.servers().into_iter().filter(is_called).filter_map(check).map(Note::from).collect()
}

/// The fewest replicas that `workload` is meant to have.
pub fn least_replicas(case: &Case<'_>, workload: &Workload<'_>) -> Option<u64> {
    case.inventory.least_replicas(workload, &case.webhook.service()?.namespace)
}

/// The objects of `kind` beside the webhook's Service, unless a cluster may have more.
pub fn known<'a>(case: &Case<'a>, kind: &str) -> Option<Vec<&'a evenkeel_objects::Object>> {
    let namespace = &case.webhook.service()?.namespace;
    let can_tell = !case.is_live() || case.inventory.is_complete(kind, namespace);
    can_tell.then(|| case.inventory.all(kind, namespace).collect())
}

/// A command that starts a second pod, unless that could not start or would share a volume.
pub fn with_second_pod(advice: &str, workload: &Workload<'_>, pointer: &str, value: Value) -> Fix {
    if is_exclusive(workload.pod()) {
        return Fix::advice(format!(
            "{advice}, once a pod needs no port of its node and no volume claim"
        ));
    }
    Fix::advice(format!("{advice}, if two of the program can run at once")).setting(
        workload.runner,
        pointer,
        value,
    )
}
