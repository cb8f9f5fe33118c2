//! A disruption budget that holds up a node's drain only while that keeps a replica serving.

use serde_json::{Value, json};

/// The Job controller gives it to its pods.
pub const JOB_LABEL: &str = "batch.kubernetes.io/job-name";

/// The spec of a budget for the workload with this label `selector`.
pub fn spec(selector: &Value) -> Value {
    let others = selector["matchExpressions"].as_array().into_iter().flatten().cloned();
    // One pod of a Job, such as a chart's hook with the same labels, would stop every eviction.
    let no_job = json!({"key": JOB_LABEL, "operator": "DoesNotExist"});
    let mut ours = json!({"matchExpressions": Vec::from_iter(others.chain([no_job]))});
    if selector["matchLabels"].is_object() {
        ours["matchLabels"] = selector["matchLabels"].clone();
    }
    json!({
        "selector": ours,
        // `minAvailable: 1` would never let a sole replica go.
        "maxUnavailable": 1,
        // Nor would the default let pods go that are all unready.
        "unhealthyPodEvictionPolicy": "AlwaysAllow",
    })
}
