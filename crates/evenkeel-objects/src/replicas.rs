//! Recognises evenkeel in a workload's pods.

use evenkeel_core::install::container::LISTEN;
use serde_json::Value;

use crate::object::items;
use crate::pod::Container;
use crate::workload::Workload;

impl<'a> Workload<'a> {
    /// Its evenkeel sidecars, native or not, each with its pointer in the object.
    pub fn sidecars(&self) -> impl Iterator<Item = (String, &'a Value)> + use<'a> {
        let mut found = Vec::new();
        for list in ["initContainers", "containers"] {
            for (at, container) in items(&self.pod()[list]).iter().enumerate() {
                if is_sidecar(container) {
                    found.push((format!("{}/{list}/{at}", self.pod_pointer()), container));
                }
            }
        }
        found.into_iter()
    }

    /// Its containers, but for the init containers and evenkeel's sidecars.
    pub fn own_containers(&self) -> impl Iterator<Item = &Container<'a>> {
        let is_ours = |name: &str| self.sidecars().any(|(_, sidecar)| sidecar["name"] == name);
        self.spec.containers.iter().filter(move |container| !is_ours(container.name))
    }

    /// Whether its application is built on the library, as generated manifests show.
    pub fn runs_the_library(&self) -> bool {
        self.own_containers().flat_map(|it| &it.env).any(|variable| variable.name == LISTEN)
    }
}

/// Whether a container is an evenkeel sidecar.
pub fn is_sidecar(container: &Value) -> bool {
    container["name"].as_str().is_some_and(|name| name.starts_with("evenkeel"))
        && container["args"][0] == "sidecar"
}

/// The name of the Role, the binding and the account that `inject` adds for a Service.
pub fn added_name(service: &str) -> String {
    format!("{service}-evenkeel")
}

/// A container's arguments.
pub fn args(container: &Value) -> Vec<&str> {
    items(&container["args"]).iter().filter_map(Value::as_str).collect()
}

/// The port of a sidecar's `readinessProbe` is the webhook's, and that of its `livenessProbe` the
/// health port.
pub fn port_of<'a>(sidecar: &'a Value, probe: &str) -> &'a Value {
    &sidecar[probe]["httpGet"]["port"]
}
