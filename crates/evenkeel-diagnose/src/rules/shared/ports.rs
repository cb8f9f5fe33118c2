//! Which of a workload's ports a Service should lead to.

use evenkeel_objects::{ServiceBackend, Workload};

use crate::rule::Fix;

/// Leads the Service to the port that `workload` most likely serves on.
pub fn retargeting(backend: &ServiceBackend<'_>, workload: &Workload<'_>) -> Fix {
    let fix = Fix::advice("make the Service's targetPort the port on which the container serves");
    let mut ports = Vec::from_iter(workload.spec.ports());
    ports
        .retain(|port| !["metrics", "health", "pprof"].iter().any(|word| port.name.contains(word)));
    if ports.len() > 1 {
        ports.retain(|port| ["webhook", "https"].iter().any(|word| port.name.contains(word)));
    }
    match (&ports[..], backend.entry()) {
        ([only], Some(entry)) => {
            fix.setting(backend.service.object, &entry.target_pointer(), only.number.into())
        }
        _ => fix,
    }
}
