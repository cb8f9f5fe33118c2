//! The sidecar's requests and limits.

use std::collections::BTreeMap;

use evenkeel_objects::PodSpec;
use serde_json::{Value, json};

use crate::tuning::{Tuning, by_resource, exceeds};

/// On a saturated node, a container's share of its pod's time goes by its request.
const REQUESTS: [(&str, &str); 2] = [("cpu", "100m"), ("memory", "32Mi")];

/// For a pod in which every other container has one.
const LIMITS: [(&str, &str); 2] = [("cpu", "500m"), ("memory", "256Mi")];

/// The `resources` of a sidecar in `pod`.
pub(crate) fn in_pod(pod: &PodSpec<'_>, tuning: &Tuning) -> Value {
    let asked_requests = by_resource(&tuning.requests);
    let asked_limits = by_resource(&tuning.limits);
    let mut requests = BTreeMap::from(REQUESTS);
    let mut limits = BTreeMap::from(LIMITS);
    // A quota on limits refuses a pod in which one container has none.
    limits.retain(|resource, _| pod.containers.iter().all(|other| other.is_limited(resource)));
    let is_guaranteed =
        pod.all_containers().all(|other| LIMITS.iter().all(|(it, _)| other.is_guaranteed(it)));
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
