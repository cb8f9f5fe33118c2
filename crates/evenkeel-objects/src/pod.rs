//! The parts of a pod's spec that the tools read.

use std::fmt;

use evenkeel_versions::quantity;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::object::pointer_of;
use crate::volume::{Source, Volume, VolumeMount};

/// A pod's spec.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[expect(missing_docs, reason = "named as in Kubernetes")]
pub struct PodSpec<'a> {
    #[serde(borrow)]
    pub containers: Vec<Container<'a>>,
    pub init_containers: Vec<Container<'a>>,
    pub volumes: Vec<Volume<'a>>,
    pub host_network: bool,
    #[serde(rename = "hostIPC")]
    pub host_ipc: bool,
    pub automount_service_account_token: Option<bool>,
    termination_grace_period_seconds: Option<i64>,
    service_account_name: &'a str,
    service_account: &'a str,
}

/// One of its containers.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[expect(missing_docs, reason = "named as in Kubernetes")]
pub struct Container<'a> {
    pub name: &'a str,
    pub ports: Vec<ContainerPort<'a>>,
    pub env: Vec<EnvVar<'a>>,
    pub volume_mounts: Vec<VolumeMount<'a>>,
    env_from: Vec<Source<'a>>,
    image: &'a str,
    command: Vec<Option<&'a str>>,
    args: Vec<Option<&'a str>>,
    resources: Resources,
    restart_policy: &'a str,
    readiness_probe: Option<Probe<'a>>,
    liveness_probe: Option<Probe<'a>>,
    startup_probe: Option<Probe<'a>>,
    lifecycle: Lifecycle,
}

/// One of a container's variables.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[expect(missing_docs, reason = "named as in Kubernetes")]
pub struct EnvVar<'a> {
    pub name: &'a str,
    pub value: Option<&'a str>,
    value_from: Source<'a>,
}

/// A port that a container declares.
#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct ContainerPort<'a> {
    /// Its number.
    #[serde(rename = "containerPort")]
    pub number: u16,
    /// Its name, which is empty if it has none.
    pub name: &'a str,
}

/// How a Service, a probe or a policy refers to a pod's port. A name is shown in quotes.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(untagged, expecting = "expected a port's number or name")]
#[expect(missing_docs, reason = "the names say it")]
pub enum PortRef<'a> {
    Number(u16),
    Name(&'a str),
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Probe<'a> {
    #[serde(borrow)]
    http_get: Option<Action<'a>>,
    tcp_socket: Option<Action<'a>>,
    grpc: Option<Action<'a>>,
    initial_delay_seconds: Option<i32>,
}

#[derive(Debug, Clone, Deserialize)]
struct Action<'a> {
    #[serde(borrow)]
    port: Option<PortRef<'a>>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Lifecycle {
    pre_stop: Option<serde::de::IgnoredAny>,
}

/// A quantity is a string or a number.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
struct Resources {
    limits: Value,
    requests: Value,
}

/// How many fields of the wrong type are passed over in one pod's spec.
const MOST_FLAWS: usize = 32;

/// A pod's `spec` without its fields of the wrong type.
pub(crate) fn readable_part(spec: &Value) -> Value {
    let mut spec = spec.clone();
    for _ in 0..MOST_FLAWS {
        let Err(flaw) = serde_path_to_error::deserialize::<_, PodSpec<'_>>(&spec) else { break };
        let removal = json!([{"op": "remove", "path": pointer_of(flaw.path())}]);
        let removal: Option<json_patch::Patch> = serde_json::from_value(removal).ok();
        if removal.is_none_or(|removal| json_patch::patch(&mut spec, &removal).is_err()) {
            break;
        }
    }
    spec
}

impl<'a> PodSpec<'a> {
    /// Its containers, and then its init containers.
    pub fn all_containers(&self) -> impl Iterator<Item = &Container<'a>> {
        self.containers.iter().chain(&self.init_containers)
    }

    /// The Secrets that it mounts, or takes variables from.
    pub fn secrets(&self) -> impl Iterator<Item = &'a str> {
        let sources = self.all_containers().flat_map(|container| {
            container.env.iter().map(|variable| &variable.value_from).chain(&container.env_from)
        });
        let in_variables = sources.flat_map(|source| &source.secret).filter_map(|it| it.name());
        self.mounted_secrets().chain(in_variables)
    }

    /// The Secrets that it mounts.
    pub fn mounted_secrets(&self) -> impl Iterator<Item = &'a str> {
        self.volumes.iter().flat_map(Volume::secrets).filter_map(|secret| secret.name())
    }

    /// Its containers, with the init containers that keep running.
    pub fn running(&self) -> impl Iterator<Item = &Container<'a>> {
        let sidecars = self.init_containers.iter().filter(|it| it.restart_policy == "Always");
        self.containers.iter().chain(sidecars)
    }

    /// The ports that those declare.
    pub fn ports(&self) -> impl Iterator<Item = ContainerPort<'a>> {
        self.running().flat_map(|container| &container.ports).copied()
    }

    /// The declared port with this number or name.
    pub fn port(&self, target: PortRef<'_>) -> Option<ContainerPort<'a>> {
        self.ports().find(|port| port.is(target))
    }

    /// How many seconds pass before the last of its readiness probes is first made.
    pub fn readiness_delay(&self) -> i32 {
        let probes = self.containers.iter().flat_map(|container| &container.readiness_probe);
        probes.filter_map(|probe| probe.initial_delay_seconds).max().unwrap_or(0)
    }

    /// How many seconds it has to shut down.
    pub fn grace(&self) -> u64 {
        // The API server takes a negative number, and makes it 1.
        self.termination_grace_period_seconds.map_or(30, |seconds| seconds.try_into().unwrap_or(1))
    }

    /// Its ServiceAccount.
    pub fn account(&self) -> &'a str {
        let names = [self.service_account_name, self.service_account];
        names.into_iter().find(|name| !name.is_empty()).unwrap_or("default")
    }
}

impl<'a> Container<'a> {
    /// Its command, and then its arguments.
    pub fn command_line(&self) -> impl Iterator<Item = &'a str> {
        self.command.iter().chain(&self.args).flatten().copied()
    }

    /// Its mounts of one volume.
    pub fn mounts_of(&self, volume: &str) -> Vec<&VolumeMount<'a>> {
        self.volume_mounts.iter().filter(|mount| mount.name == volume).collect()
    }

    /// Whether it has a limit on `resource`.
    pub fn is_limited(&self, resource: &str) -> bool {
        !self.resources.limits[resource].is_null()
    }

    /// Whether it requests all of its limit on `resource`.
    pub fn is_guaranteed(&self, resource: &str) -> bool {
        let Resources { requests, limits } = &self.resources;
        // Kubernetes keeps thousandths, so `0.7` is `700m`.
        let amount = |list: &Value| quantity(&list[resource]).map(|it| (it * 1000.0).round());
        self.is_limited(resource) && amount(requests).is_none_or(|it| Some(it) == amount(limits))
    }

    /// The ports that any of its probes call.
    pub fn ports_of_probes(&self) -> impl Iterator<Item = PortRef<'a>> {
        let actions = self.probes().flat_map(|it| [&it.http_get, &it.tcp_socket, &it.grpc]);
        actions.flatten().filter_map(|action| action.port)
    }

    /// Those of them that are called with gRPC.
    pub fn ports_of_grpc_probes(&self) -> impl Iterator<Item = PortRef<'a>> {
        self.probes().filter_map(|probe| probe.grpc.as_ref()?.port)
    }

    fn probes(&self) -> impl Iterator<Item = &Probe<'a>> {
        [&self.liveness_probe, &self.readiness_probe, &self.startup_probe].into_iter().flatten()
    }

    /// Whether `other` has its image, command and arguments.
    pub fn runs_the_same_as(&self, other: &Self) -> bool {
        self.image == other.image && self.command == other.command && self.args == other.args
    }

    /// Whether it has a readiness probe of any type.
    pub fn has_readiness_probe(&self) -> bool {
        self.readiness_probe.is_some()
    }

    /// The port to which its readiness probe sends a GET.
    pub fn probed_port(&self) -> Option<PortRef<'_>> {
        self.readiness_probe.as_ref()?.http_get.as_ref()?.port
    }

    /// Whether it has a `preStop` hook.
    pub fn has_pre_stop(&self) -> bool {
        self.lifecycle.pre_stop.is_some()
    }
}

impl<'a> EnvVar<'a> {
    /// The Secret that its value comes from.
    pub fn secret(&self) -> Option<&'a str> {
        self.value_from.secret.as_ref()?.name()
    }
}

impl ContainerPort<'_> {
    /// Whether `target` refers to it.
    pub fn is(self, target: PortRef<'_>) -> bool {
        match target {
            PortRef::Number(number) => number == self.number,
            PortRef::Name(name) => !name.is_empty() && name == self.name,
        }
    }
}

impl<'a> PortRef<'a> {
    /// The reference in a field of some other tool's kind, if that holds one.
    pub fn of(field: &'a Value) -> Option<Self> {
        Self::deserialize(field).ok()
    }

    /// Its number, unless it goes by name.
    pub fn number(self) -> Option<u16> {
        if let Self::Number(number) = self { Some(number) } else { None }
    }

    /// Whether it goes by name.
    pub fn is_name(self) -> bool {
        matches!(self, Self::Name(_))
    }
}

impl fmt::Display for PortRef<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) => write!(f, "{number}"),
            Self::Name(name) => write!(f, "{name:?}"),
        }
    }
}
