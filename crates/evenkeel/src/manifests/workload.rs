//! The Service, the Deployment and its disruption budget.

use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{PodTemplateSpec, Service};
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use serde_json::{Value, json};

use super::{labels, object, unprintable};
use crate::options::{HEALTH_LISTEN, LISTEN, POD_NAME};
use crate::peers::PORT_NAME;
use crate::{Error, Install, Webhooks};

/// The `nonroot` user of distroless images.
const USER: u32 = 65532;

pub(super) fn service(webhooks: &Webhooks, install: &Install) -> Value {
    // A named target port lets old and new pods listen on different numbers during a rollout.
    let port = json!({"name": PORT_NAME, "port": install.webhook_port, "targetPort": PORT_NAME});
    let body = json!({"spec": {"selector": labels(webhooks), "ports": [port]}});
    object::<Service>(webhooks, &webhooks.service, Some(&install.namespace), body)
}

pub(super) fn pods(
    webhooks: &Webhooks,
    install: &Install,
    image: &str,
) -> Result<Vec<Value>, Error> {
    let mut template: PodTemplateSpec =
        serde_json::from_value(template(webhooks, install, image)).map_err(unprintable)?;
    install.pod_edits.iter().for_each(|edit| edit(&mut template));
    let selector = json!({"matchLabels": labels(webhooks)});
    let deployment = json!({"spec": {
        "replicas": install.replicas,
        "selector": selector,
        "strategy": {
            "type": "RollingUpdate",
            "rollingUpdate": {"maxUnavailable": 0, "maxSurge": 1},
        },
        "template": template,
    }});
    // `minAvailable: 1` would make a sole replica block a node drain for ever.
    let budget = json!({
        "spec": {
            "selector": selector,
            "maxUnavailable": 1,
            "unhealthyPodEvictionPolicy": "AlwaysAllow",
        },
    });
    let (name, namespace) = (&webhooks.name, Some(install.namespace.as_str()));
    Ok(vec![
        object::<Deployment>(webhooks, name, namespace, deployment),
        object::<PodDisruptionBudget>(webhooks, name, namespace, budget),
    ])
}

fn template(webhooks: &Webhooks, install: &Install, image: &str) -> Value {
    let container = json!({
        "name": webhooks.name,
        "image": image,
        "args": (!install.args.is_empty()).then_some(&install.args),
        "env": [
            {"name": POD_NAME, "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}},
            {"name": LISTEN, "value": format!("[::]:{}", install.webhook_port)},
            {"name": HEALTH_LISTEN, "value": format!("[::]:{}", install.health_port)},
        ],
        "ports": [
            {"name": PORT_NAME, "containerPort": install.webhook_port},
            {"name": "health", "containerPort": install.health_port},
        ],
        // On the webhook's own port, so that Ready means that this port answers.
        "readinessProbe": {
            "httpGet": {"path": "/readyz", "port": PORT_NAME, "scheme": "HTTPS"},
            "periodSeconds": 2,
            "timeoutSeconds": 5,
        },
        "livenessProbe": {"httpGet": {"path": "/livez", "port": "health"}, "timeoutSeconds": 5},
        "resources": {"requests": {"cpu": "50m", "memory": "32Mi"}},
        "securityContext": {
            "allowPrivilegeEscalation": false,
            "readOnlyRootFilesystem": true,
            "capabilities": {"drop": ["ALL"]},
        },
    });
    let user = install.fixed_user.then_some(USER);
    json!({
        "metadata": {"labels": labels(webhooks)},
        "spec": {
            "serviceAccountName": webhooks.name,
            "terminationGracePeriodSeconds": 30,
            "securityContext": {
                "runAsNonRoot": true,
                "runAsUser": user,
                "runAsGroup": user,
                "seccompProfile": {"type": "RuntimeDefault"},
            },
            "topologySpreadConstraints": [{
                "topologyKey": "kubernetes.io/hostname",
                "maxSkew": 1,
                "whenUnsatisfiable": "ScheduleAnyway",
                "labelSelector": {"matchLabels": labels(webhooks)},
            }],
            "containers": [container],
        },
    })
}
