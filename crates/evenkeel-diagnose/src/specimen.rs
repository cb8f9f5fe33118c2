//! Made-up objects that the API server takes as valid, so that a dry run reaches every webhook.

use evenkeel_core::registration::Labels;
use serde_json::{Map, Value, json};

use crate::object::items;

/// The name of every made-up object.
pub(crate) const NAME: &str = "evenkeel-probe";

/// The label of every made-up object.
pub(crate) const LABEL: &str = "evenkeel.dev/probe";

/// More than a schema asks of a list or a text that it requires.
const LONGEST: u64 = 64;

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

/// An object with only what a CRD's `schema` requires, and a `spec`, which handlers count on. It takes
/// no heed of patterns and CEL rules.
pub(crate) fn of_schema(schema: &Value) -> Value {
    let mut object = required(schema);
    if let Some(spec) = schema["properties"].get("spec") {
        object.insert("spec".into(), smallest(spec, true));
    }
    object.into()
}

fn required(schema: &Value) -> Map<String, Value> {
    let names = items(&schema["required"]).iter().filter_map(Value::as_str);
    names.map(|name| (name.to_owned(), smallest(&schema["properties"][name], true))).collect()
}

/// Only one list on a path is filled past its first item, or nested ones would multiply.
fn smallest(schema: &Value, may_repeat: bool) -> Value {
    if let Some(given) = schema.get("default").or(items(&schema["enum"]).first()) {
        return given.clone();
    }
    let least = |bound: &str| schema[bound].as_u64().unwrap_or(0).min(LONGEST) as usize;
    match schema["type"].as_str() {
        Some("object") => required(schema).into(),
        Some("array") => {
            let count = if may_repeat { least("minItems") } else { least("minItems").min(1) };
            vec![smallest(&schema["items"], false); count].into()
        }
        Some("string") if schema["format"] == "date-time" => "2020-01-01T00:00:00Z".into(),
        Some("string") => "a".repeat(least("minLength").max(1)).into(),
        Some("boolean") => false.into(),
        _ => schema.get("minimum").cloned().unwrap_or(1.into()),
    }
}
