//! The sidecar's requests and limits.

use std::collections::BTreeMap;

use evenkeel_objects::{Workload, items};
use evenkeel_versions::quantity;
use serde_json::{Value, json};

use crate::draft::map;
use crate::tuning::{Tuning, by_resource, exceeds};

/// On a saturated node, a container's share of its pod's time goes by its request.
const REQUESTS: [(&str, &str); 2] = [("cpu", "100m"), ("memory", "32Mi")];

/// For a pod in which every other container has one.
const LIMITS: [(&str, &str); 2] = [("cpu", "500m"), ("memory", "256Mi")];

/// The `resources` of a sidecar in the pods of `workload`.
pub(crate) fn in_pod(workload: &Workload<'_>, tuning: &Tuning) -> Value {
    let (pod, shared) = (&workload.spec, &workload.pod()["resources"]);
    let asked_requests = by_resource(&tuning.requests);
    let asked_limits = by_resource(&tuning.limits);
    let mut requests = BTreeMap::from(REQUESTS);
    let mut limits = BTreeMap::from(LIMITS);
    // A quota on limits refuses a pod in which one container has none.
    limits.retain(|resource, _| pod.containers.iter().all(|other| other.is_limited(resource)));
    // No container's limit may be above the pod's own, which also decides its class.
    limits.retain(|resource, _| shared["limits"][resource].is_null());
    let is_guaranteed = shared["limits"].is_null()
        && pod.all_containers().all(|other| LIMITS.iter().all(|(it, _)| other.is_guaranteed(it)));
    limits.extend(&asked_limits);
    requests.extend(&asked_requests);
    for (resource, limit) in &mut limits {
        let Some(request) = requests.get_mut(resource) else { continue };
        // One request below its limit would cost the pod its class, and have it evicted sooner.
        if is_guaranteed || exceeds(request, limit) {
            if !asked_requests.contains_key(resource) {
                *request = limit;
            } else if !asked_limits.contains_key(resource) {
                *limit = request;
            }
        }
    }
    let mut resources = json!({"requests": requests});
    if !limits.is_empty() {
        resources["limits"] = json!(limits);
    }
    resources
}

/// Raises the requests and limits of a `pod` as a whole by what its new `sidecar` requests, and says
/// whether it has any. Kubernetes refuses a pod whose containers request more than it does.
pub(crate) fn make_room(pod: &mut Value, sidecar: &Value) -> bool {
    let Some(before) = pod.get("resources").cloned() else { return false };
    for (resource, _) in REQUESTS {
        let limit = quantity(&before["limits"][resource]);
        // A pod requests its limit by default, but only while none of its containers makes a request.
        let implied = limit.filter(|_| requested(pod, resource) <= 0.0);
        let request = quantity(&before["requests"][resource]).or(implied);
        let more = request_of(sidecar, resource);
        for (list, amount) in [("requests", request), ("limits", limit)] {
            if let Some(amount) = amount {
                map(&mut pod["resources"], list)[resource] =
                    as_quantity(resource, amount + more).into();
            }
        }
    }
    pod["resources"] != before
}

/// What the containers that keep running in `pod` request together, in cores or bytes.
pub(crate) fn requested(pod: &Value, resource: &str) -> f64 {
    let sidecars =
        items(&pod["initContainers"]).iter().filter(|it| it["restartPolicy"] == "Always");
    items(&pod["containers"]).iter().chain(sidecars).map(|it| request_of(it, resource)).sum()
}

/// A container with only a limit requests that.
fn request_of(container: &Value, resource: &str) -> f64 {
    let amount = |list: &str| quantity(&container["resources"][list][resource]);
    amount("requests").or(amount("limits")).unwrap_or(0.0)
}

fn as_quantity(resource: &str, amount: f64) -> String {
    match resource {
        "cpu" => format!("{}m", (amount * 1000.0).round()),
        _ => format!("{}Mi", (amount / f64::from(1 << 20)).ceil()),
    }
}
