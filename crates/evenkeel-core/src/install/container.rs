//! A replica's container, and the environment variables by which it is set up.

use serde_json::{Value, json};

// Not `EVENKEEL_PORT`: Kubernetes would set that itself beside any Service named `evenkeel`.
/// The variable for the webhook's address.
pub const LISTEN: &str = "EVENKEEL_LISTEN";
/// The variable for the address of probes and metrics.
pub const HEALTH_LISTEN: &str = "EVENKEEL_HEALTH_LISTEN";
/// The variable for the size of the largest review.
pub const BODY_LIMIT: &str = "EVENKEEL_BODY_LIMIT";
/// The variable for the bytes of memory that the process may take.
pub const MEMORY_LIMIT: &str = "EVENKEEL_MEMORY_LIMIT";
/// The variable for the oldest TLS version that is served.
pub const TLS_MIN_VERSION: &str = "EVENKEEL_TLS_MIN_VERSION";
/// The variable for the cipher suites that are served.
pub const TLS_CIPHERS: &str = "EVENKEEL_TLS_CIPHERS";
/// The variable for the file with the CAs of those who may call.
pub const CLIENT_CA: &str = "EVENKEEL_CLIENT_CA";
/// The variable for the names that those may have.
pub const CLIENT_NAMES: &str = "EVENKEEL_CLIENT_NAMES";
/// The variable for the pod's name.
pub const POD_NAME: &str = "EVENKEEL_POD_NAME";
/// The variable for the pod's workload: `deployment/NAME`, or [`OTHER_WORKLOAD`].
pub const WORKLOAD: &str = "EVENKEEL_WORKLOAD";
/// One whose next pod may have to wait for this one, and so counts only once it has an address.
pub const OTHER_WORKLOAD: &str = "other";
/// The variable for whether a rollout makes the next pod only when this one has gone.
pub const RECREATE: &str = "EVENKEEL_RECREATE";
/// The variable for how much of the pod's grace period the replica may use.
pub const GRACE: &str = "EVENKEEL_GRACE";
/// The variable for how long a draining replica serves on once another is ready.
pub const DRAIN_MINIMUM: &str = "EVENKEEL_DRAIN_MINIMUM";
/// The variable for when a draining replica leaves regardless.
pub const DRAIN_DEADLINE: &str = "EVENKEEL_DRAIN_DEADLINE";
/// The variable for how long a root lasts.
pub const ROOT_LIFETIME: &str = "EVENKEEL_ROOT_LIFETIME";
/// The variable for how long a leaf lasts.
pub const LEAF_LIFETIME: &str = "EVENKEEL_LEAF_LIFETIME";
/// The variable for how far an API server may lag behind a bundle.
pub const SETTLING_TIME: &str = "EVENKEEL_SETTLING_TIME";
/// The variable for whether it [steers](crate::steering).
pub const STEER: &str = "EVENKEEL_STEER";
/// The variable for the Service that OLM has made for the library's pods.
pub const OLM_SERVICE: &str = "EVENKEEL_OLM_SERVICE";

/// The name of the webhook's port in a generated Service.
pub const PORT_NAME: &str = "webhook";

/// Where the webhook's port answers the readiness probe when `/readyz` there is the backend's.
pub const PREFIXED_READY_PATH: &str = "/evenkeel/readyz";

/// How long the kubelet waits for the readiness probe's reply.
pub const READY_TIMEOUT_SECONDS: u64 = 5;

/// The `nonroot` user of distroless images.
pub const USER: u32 = 65532;

/// The two ports of a replica.
#[derive(Debug, Clone, Copy)]
pub struct Ports {
    /// For calls, over TLS.
    pub webhook: u16,
    /// For probes and metrics.
    pub health: u16,
}

impl Default for Ports {
    fn default() -> Self {
        Self { webhook: 9443, health: 8081 }
    }
}

/// How the kubelet probes a replica. Each port is a name or a number.
#[derive(Debug)]
pub struct KubeletProbes<'a> {
    /// Readiness is probed on the webhook's own port, so that Ready means that this port answers.
    pub webhook_port: Value,
    /// Where on that port.
    pub ready_path: &'a str,
    /// Liveness is probed here.
    pub health_port: Value,
}

/// A container that runs a replica, with its probes and no privileges. It has no ports or resources yet.
pub fn hardened(name: &str, image: &str, ports: Ports, probes: KubeletProbes<'_>) -> Value {
    json!({
        "name": name,
        "image": image,
        "env": [
            {"name": POD_NAME, "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}},
            {"name": LISTEN, "value": format!("[::]:{}", ports.webhook)},
            {"name": HEALTH_LISTEN, "value": format!("[::]:{}", ports.health)},
        ],
        "readinessProbe": {
            "httpGet": {"path": probes.ready_path, "port": probes.webhook_port, "scheme": "HTTPS"},
            "periodSeconds": 2,
            "timeoutSeconds": READY_TIMEOUT_SECONDS,
        },
        // A restart makes nothing faster on a busy node, so only five minutes of silence count.
        "livenessProbe": {
            "httpGet": {"path": "/livez", "port": probes.health_port},
            "timeoutSeconds": 10,
            "failureThreshold": 30,
            // The pod's own grace period is for a successor, and a restart has none.
            "terminationGracePeriodSeconds": 30,
        },
        "securityContext": {
            "allowPrivilegeEscalation": false,
            "readOnlyRootFilesystem": true,
            "capabilities": {"drop": ["ALL"]},
        },
    })
}

/// Whether a pod with this spec holds what a second may not get: a port of its node, or a volume.
pub fn is_exclusive(pod: &Value) -> bool {
    let containers = items(&pod["containers"]).chain(items(&pod["initContainers"]));
    let mut ports = containers.flat_map(|container| items(&container["ports"]));
    pod["hostNetwork"] == true
        || ports.any(|port| !port["hostPort"].is_null())
        || items(&pod["volumes"]).any(|volume| !volume["persistentVolumeClaim"].is_null())
}

/// What a replica is told of the object that runs its pod.
#[derive(Debug)]
pub struct Owner<'a> {
    /// The Deployment whose count of pods shows that a successor is on its way, if one does.
    pub deployment: Option<&'a str>,
    /// Whether a rollout makes the next pod only when this one has gone.
    pub recreates: bool,
}

impl<'a> Owner<'a> {
    /// `deployment` is the name of the pod's Deployment, if it has one, and `pod` its spec.
    pub fn new(deployment: Option<&'a str>, pod: &Value, recreates: bool) -> Self {
        Self { deployment: deployment.filter(|_| !may_block_its_successor(pod)), recreates }
    }

    /// The variables that say so.
    pub fn variables(&self) -> Vec<(&'static str, String)> {
        let workload = self.deployment.map(|name| format!("deployment/{name}"));
        let mut variables = vec![(WORKLOAD, workload.unwrap_or(OTHER_WORKLOAD.into()))];
        variables.extend(self.recreates.then(|| (RECREATE, "true".into())));
        variables
    }
}

/// Whether the successor of a pod with this spec may be unable to start until that pod has gone.
fn may_block_its_successor(pod: &Value) -> bool {
    let apart =
        &pod["affinity"]["podAntiAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"];
    is_exclusive(pod) || items(apart).next().is_some()
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// Sets a variable of `container`, in the place of any that has this `name`.
pub fn set_variable(container: &mut Value, name: &str, value: &str) {
    let mut variables = container["env"].as_array().cloned().unwrap_or_default();
    let variable = json!({"name": name, "value": value});
    match variables.iter_mut().find(|other| other["name"] == name) {
        Some(other) => *other = variable,
        None => variables.push(variable),
    }
    container["env"] = variables.into();
}

/// Adds the rest of the `restricted` Pod Security Standard to the `securityContext` of a pod that is
/// ours, or of our container in someone else's.
pub fn restrict(context: &mut Value) {
    context["runAsNonRoot"] = true.into();
    context["seccompProfile"] = json!({"type": "RuntimeDefault"});
}
