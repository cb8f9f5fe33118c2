//! Keeps an autoscaler going by the application's own load.
//!
//! A utilisation is what a pod uses of all that its containers request. A sidecar that requests much and
//! uses little would lower that, in a small pod so far that it never reaches its target.

use evenkeel_objects::{Object, Workload, items};
use evenkeel_versions::quantity;
use serde_json::json;

use crate::draft::{Draft, map};
use crate::resources;

/// Kubernetes' target for an autoscaler that names no metric.
const DEFAULT_CPU_PERCENT: u8 = 80;

/// The one metric of `autoscaling/v1`.
const CPU_TARGET: &str = "targetCPUUtilizationPercentage";

/// Adapts the `scaler` of a `workload` that has got its sidecars.
pub(crate) fn leave_out_sidecars(scaler: &Object, workload: &Workload<'_>, draft: &mut Draft<'_>) {
    if scaler.text("/apiVersion") == "autoscaling/v1" {
        lower_target(scaler, workload, draft);
    } else {
        name_containers(scaler, workload, draft);
    }
}

/// With several containers it then goes by the busiest, and so scales up no later than before.
fn name_containers(scaler: &Object, workload: &Workload<'_>, draft: &mut Draft<'_>) {
    let target = json!({"type": "Utilization", "averageUtilization": DEFAULT_CPU_PERCENT});
    let default = [json!({"type": "Resource", "resource": {"name": "cpu", "target": target}})];
    let before = match items(scaler.at("/spec/metrics")) {
        [] => &default[..],
        named => named,
    };
    let mut metrics = Vec::new();
    for metric in before {
        let resource = &metric["resource"];
        if resource["target"]["averageUtilization"].is_null() {
            metrics.push(metric.clone());
            continue;
        }
        for container in workload.spec.running() {
            let mut own = resource.clone();
            own["container"] = container.name.into();
            metrics.push(json!({"type": "ContainerResource", "containerResource": own}));
        }
    }
    if metrics != before {
        let changed = draft.change(scaler, "it goes by the containers other than the sidecar");
        map(changed, "spec")["metrics"] = metrics.into();
    }
}

/// That version cannot name a container, so its target is made the same amount of CPU as before.
fn lower_target(scaler: &Object, workload: &Workload<'_>, draft: &mut Draft<'_>) {
    let own = resources::requested(workload.pod(), "cpu");
    let whole =
        resources::requested(draft.current(workload.object, &workload.pod_pointer()), "cpu");
    if own <= 0.0 {
        return;
    }
    let before = quantity(&scaler.at("/spec")[CPU_TARGET]).unwrap_or(DEFAULT_CPU_PERCENT.into());
    let percent = (before * own / whole).round().max(1.0) as u64;
    let what = format!("its target is now {percent}%, since the sidecar's request counts too");
    map(draft.change(scaler, what), "spec")[CPU_TARGET] = percent.into();
}
