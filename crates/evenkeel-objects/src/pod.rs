//! The parts of a pod's spec that the tools read.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// A pod's spec.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[expect(missing_docs, reason = "named as in Kubernetes")]
pub struct PodSpec<'a> {
    #[serde(borrow)]
    pub containers: Vec<Container<'a>>,
    pub init_containers: Vec<Container<'a>>,
    pub host_network: bool,
    termination_grace_period_seconds: Option<u64>,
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
    image: &'a str,
    command: Value,
    args: Value,
    restart_policy: &'a str,
    readiness_probe: Option<Probe<'a>>,
    lifecycle: Lifecycle,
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
    http_get: Option<HttpGet<'a>>,
}

#[derive(Debug, Clone, Deserialize)]
struct HttpGet<'a> {
    #[serde(borrow)]
    port: Option<PortRef<'a>>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Lifecycle {
    pre_stop: Option<serde::de::IgnoredAny>,
}

impl<'a> PodSpec<'a> {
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

    /// How many seconds it has to shut down.
    pub fn grace(&self) -> u64 {
        self.termination_grace_period_seconds.unwrap_or(30)
    }

    /// Its ServiceAccount.
    pub fn account(&self) -> &'a str {
        let names = [self.service_account_name, self.service_account];
        names.into_iter().find(|name| !name.is_empty()).unwrap_or("default")
    }
}

impl Container<'_> {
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

impl ContainerPort<'_> {
    /// Whether `target` refers to it.
    pub fn is(self, target: PortRef<'_>) -> bool {
        match target {
            PortRef::Number(number) => number == self.number,
            PortRef::Name(name) => !name.is_empty() && name == self.name,
        }
    }
}

impl PortRef<'_> {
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
