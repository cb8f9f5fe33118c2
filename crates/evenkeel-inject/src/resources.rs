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
        let more = request_of(sidecar, resource);
        let request = requested_as_a_whole(pod, resource).map(|request| request + more);
        let least_limit = quantity(&sidecar["resources"]["limits"][resource]).unwrap_or(0.0);
        let limit = quantity(&before["limits"][resource]).map(|it| least_limit.max(it + more));
        for (list, amount) in [("requests", request), ("limits", limit)] {
            if let Some(amount) = amount {
                map(&mut pod["resources"], list)[resource] = as_quantity(resource, amount).into();
            }
        }
    }
    pod["resources"] != before
}

/// What a running `pod` requests, in cores or bytes.
pub(crate) fn requested(pod: &Value, resource: &str) -> f64 {
    let of_containers = running(pod).map(|container| request_of(container, resource)).sum();
    requested_as_a_whole(pod, resource).unwrap_or(of_containers)
}

/// The containers of a `pod` that may have been edited, with the init containers that keep running.
pub(crate) fn running(pod: &Value) -> impl Iterator<Item = &Value> {
    let sidecars =
        items(&pod["initContainers"]).iter().filter(|it| it["restartPolicy"] == "Always");
    items(&pod["containers"]).iter().chain(sidecars)
}

/// A pod's own request. That is its limit by default, while none of its containers makes a request.
pub(crate) fn requested_as_a_whole(pod: &Value, resource: &str) -> Option<f64> {
    let amount = |list: &str| quantity(&pod["resources"][list][resource]);
    let mut containers = items(&pod["containers"]).iter().chain(items(&pod["initContainers"]));
    let is_left_to_it = containers.all(|container| request_of(container, resource) <= 0.0);
    amount("requests").or(amount("limits").filter(|_| is_left_to_it))
}

/// A container with only a limit requests that.
fn request_of(container: &Value, resource: &str) -> f64 {
    let amount = |list: &str| quantity(&container["resources"][list][resource]);
    amount("requests").or(amount("limits")).unwrap_or(0.0)
}

pub(crate) fn as_quantity(resource: &str, amount: f64) -> String {
    match resource {
        "cpu" => format!("{}m", (amount * 1000.0).round()),
        _ => format!("{}Mi", (amount / f64::from(1 << 20)).ceil()),
    }
}
