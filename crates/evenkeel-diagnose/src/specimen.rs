//! Made-up objects that the API server takes as valid, so that a dry run reaches every webhook.

use evenkeel_core::registration::Labels;
use serde_json::{Value, json};

/// The name of every made-up object.
pub(crate) const NAME: &str = "evenkeel-probe";

/// The label of every made-up object.
pub(crate) const LABEL: &str = "evenkeel.dev/probe";

/// An object of a built-in kind, without its `apiVersion`, `kind` and `metadata`.
pub(crate) fn of_kind(kind: &str, labels: &Labels) -> Option<Value> {
    let selector = json!({"matchLabels": {LABEL: "true"}});
    let template = json!({"metadata": {"labels": labels}, "spec": pod()});
    let mut once = template.clone();
    once["spec"]["restartPolicy"] = "Never".into();
    let backend = json!({"service": {"name": NAME, "port": {"number": 80}}});
    let spec = match kind {
        "ConfigMap" => return Some(json!({"data": {"key": "value"}})),
        "Endpoints" | "Namespace" | "Role" | "Secret" | "ServiceAccount" => return Some(json!({})),
        "Lease" | "Node" | "ResourceQuota" => json!({}),
        "LimitRange" => json!({"limits": []}),
        "Service" => json!({"ports": [{"port": 80}]}),
        "Pod" => pod(),
        "Deployment" | "ReplicaSet" => {
            json!({"replicas": 1, "selector": selector, "template": template})
        }
        "StatefulSet" => {
            json!({"replicas": 1, "serviceName": NAME, "selector": selector, "template": template})
        }
        "DaemonSet" => json!({"selector": selector, "template": template}),
        "Job" => json!({"template": once}),
        "CronJob" => json!({"schedule": "@daily", "jobTemplate": {"spec": {"template": once}}}),
        "PersistentVolumeClaim" => {
            json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}})
        }
        "Ingress" => json!({"defaultBackend": backend}),
        "NetworkPolicy" => json!({"podSelector": selector}),
        "PodDisruptionBudget" => json!({"maxUnavailable": 1, "selector": selector}),
        "HorizontalPodAutoscaler" => json!({
            "maxReplicas": 2,
            "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": NAME},
        }),
        _ => return None,
    };
    Some(json!({"spec": spec}))
}

/// It meets the `restricted` standard. Its native sidecar and its scheduling gate are among the
/// fields that a mutator with old types drops.
fn pod() -> Value {
    let container = |name: &str| {
        json!({
            "name": name,
            "image": "example.com/app:1",
            "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}},
            "volumeMounts": [{"name": "scratch", "mountPath": "/scratch"}],
        })
    };
    let mut sidecar = container("helper");
    sidecar["restartPolicy"] = "Always".into();
    json!({
        "containers": [container("app")],
        "initContainers": [sidecar],
        "schedulingGates": [{"name": LABEL}],
        "securityContext": {"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}},
        "volumes": [{"name": "scratch", "emptyDir": {}}],
    })
}
