//! The Service, the Deployment and its disruption budget.

use evenkeel_core::drain::GRACE_SECONDS;
use evenkeel_core::install::container::{
    CLIENT_CA, CLIENT_NAMES, GRACE, KubeletProbes, Owner, PORT_NAME, STEER, USER, set_variable,
};
use evenkeel_core::install::{budget, container, steering};
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{PodTemplateSpec, Service};
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use serde_json::{Value, json};

use super::edit::add_to;
use super::install::{ClientCa, Install};
use super::object::{labels, object, unprintable};
use crate::declaration::Operator;
use crate::error::Error;

pub(super) fn service(operator: &Operator, install: &Install) -> Value {
    // A named target port lets old and new pods listen on different numbers during a rollout.
    let port =
        json!({"name": PORT_NAME, "port": install.port_of_service(), "targetPort": PORT_NAME});
    let body = json!({"spec": {"selector": labels(operator), "ports": [port]}});
    object::<Service>(operator, operator.service(), Some(&install.namespace), body)
}

pub(super) fn pods(
    operator: &Operator,
    install: &Install,
    image: &str,
) -> Result<Vec<Value>, Error> {
    let mut template = template(operator, install, image);
    add_to(&mut template["metadata"], "labels", &install.common.labels);
    if install.steers {
        template["metadata"]["labels"][steering::POD_LABEL] = "true".into();
    }
    if let Some(client_ca) = &install.client_ca {
        mount_client_ca(&mut template["spec"], client_ca);
    }
    let mut template: PodTemplateSpec = serde_json::from_value(template).map_err(unprintable)?;
    install.pod_edits.iter().for_each(|edit| edit(&mut template));
    let selector = json!({"matchLabels": labels(operator)});
    let deployment = json!({"spec": {
        "replicas": install.replicas,
        "selector": selector,
        "strategy": {
            "type": "RollingUpdate",
            "rollingUpdate": {"maxUnavailable": 0, "maxSurge": 1},
        },
        "template": template,
    }});
    let budget = json!({"spec": budget::spec(&selector)});
    let (name, namespace) = (operator.spec.name(), Some(install.namespace.as_str()));
    Ok(vec![
        object::<Deployment>(operator, name, namespace, deployment),
        object::<PodDisruptionBudget>(operator, name, namespace, budget),
    ])
}

/// Tells the replica what its drain goes by, as the user's edits have left that.
pub(super) fn describe_to_replica(operator: &Operator, deployment: &mut Value) {
    let name = operator.spec.name();
    let recreates = deployment["spec"]["strategy"]["type"] == "Recreate";
    let Some(pod) = deployment.pointer_mut("/spec/template/spec") else { return };
    let mut owner = Owner::new(Some(name), pod, recreates);
    // A replica that does not read its Deployment would take an eviction for a rollout.
    owner.recreates &= owner.deployment.is_some();
    let variables = owner.variables();
    let grace = pod["terminationGracePeriodSeconds"].as_u64();
    let containers = pod.get_mut("containers").and_then(Value::as_array_mut);
    let Some(ours) = containers.into_iter().flatten().find(|it| it["name"] == name) else { return };
    for (variable, value) in variables {
        set_variable(ours, variable, &value);
    }
    if let Some(grace) = grace {
        set_variable(ours, GRACE, &format!("{grace}s"));
    }
}

fn template(operator: &Operator, install: &Install, image: &str) -> Value {
    let probes = KubeletProbes {
        webhook_port: PORT_NAME.into(),
        ready_path: "/readyz",
        health_port: "health".into(),
    };
    let mut container = container::hardened(operator.spec.name(), image, install.ports, probes);
    container["resources"] = json!({"requests": {"cpu": "50m", "memory": "32Mi"}});
    container["args"] = json!((!install.args.is_empty()).then_some(&install.args));
    container["ports"] = json!([
        {"name": PORT_NAME, "containerPort": install.ports.webhook},
        {"name": "health", "containerPort": install.ports.health},
    ]);
    if install.steers {
        set_variable(&mut container, STEER, "true");
    }
    for value in &install.values {
        if let Some(variable) = &value.variable {
            set_variable(&mut container, variable, &value.default_text());
        }
    }
    let user = install.fixed_user.then_some(USER);
    let mut security = json!({"runAsUser": user, "runAsGroup": user});
    container::restrict(&mut security);
    json!({
        "metadata": {"labels": labels(operator)},
        "spec": {
            "serviceAccountName": operator.spec.name(),
            "terminationGracePeriodSeconds": GRACE_SECONDS,
            "securityContext": security,
            "topologySpreadConstraints": [{
                "topologyKey": "kubernetes.io/hostname",
                "maxSkew": 1,
                "whenUnsatisfiable": "ScheduleAnyway",
                "labelSelector": {"matchLabels": labels(operator)},
                // Otherwise the old pods count too, and a rollout can end with all on one node.
                "matchLabelKeys": ["pod-template-hash"],
            }],
            "containers": [container],
        },
    })
}

/// As a folder, since the kubelet never updates a file that is mounted by itself.
fn mount_client_ca(pod: &mut Value, ClientCa { config_map, names }: &ClientCa) {
    let (volume, folder) = ("client-ca", "/etc/evenkeel/client-ca");
    pod["volumes"] = json!([{"name": volume, "configMap": {"name": config_map}}]);
    let container = &mut pod["containers"][0];
    container["volumeMounts"] = json!([{"name": volume, "mountPath": folder, "readOnly": true}]);
    if let Some(variables) = container["env"].as_array_mut() {
        variables.push(json!({"name": CLIENT_CA, "value": format!("{folder}/ca.crt")}));
        variables.push(json!({"name": CLIENT_NAMES, "value": names.join(",").replace('$', "$$")}));
    }
}
