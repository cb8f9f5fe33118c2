//! The sidecar's requests and limits.

use std::collections::BTreeMap;

use evenkeel_objects::items;
use serde_json::{Value, json};

use crate::tuning::{Tuning, by_resource, exceeds};

/// On a saturated node, a container's share of its pod's time goes by its request.
const REQUESTS: [(&str, &str); 2] = [("cpu", "100m"), ("memory", "32Mi")];

/// For a pod in which every other container has one.
const LIMITS: [(&str, &str); 2] = [("cpu", "500m"), ("memory", "256Mi")];

/// The `resources` of a sidecar in `pod`.
pub(crate) fn in_pod(pod: &Value, tuning: &Tuning) -> Value {
    let (asked_requests, asked_limits) =
        (by_resource(&tuning.requests), by_resource(&tuning.limits));
    let (mut requests, mut limits) = (BTreeMap::from(REQUESTS), BTreeMap::new());
    let containers = items(&pod["containers"]);
    for (resource, limit) in LIMITS {
        // A quota on limits refuses a pod in which one container has none.
        if containers.iter().all(|other| !other["resources"]["limits"][resource].is_null()) {
            limits.insert(resource, limit);
        }
    }
    limits.extend(&asked_limits);
    requests.extend(&asked_requests);
    for (resource, limit) in &mut limits {
        let Some(request) = requests.get_mut(resource) else { continue };
        // One request below its limit would cost the pod its class, and have it evicted sooner.
        if is_guaranteed(pod) || exceeds(request, limit) {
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

fn is_guaranteed(pod: &Value) -> bool {
    items(&pod["containers"]).iter().chain(items(&pod["initContainers"])).all(|other| {
        LIMITS.iter().all(|(resource, _)| {
            let limit = &other["resources"]["limits"][resource];
            let request = &other["resources"]["requests"][resource];
            !limit.is_null() && (request.is_null() || request == limit)
        })
    })
}
