//! Recognises evenkeel in a workload's pods.

use evenkeel_core::install::container::LISTEN;
use serde_json::Value;

use crate::object::items;
use crate::workload::Workload;

impl<'a> Workload<'a> {
    /// Its evenkeel sidecars, with their places among its init containers.
    pub fn sidecars(&self) -> impl Iterator<Item = (usize, &'a Value)> + use<'a> {
        items(&self.pod()["initContainers"]).iter().enumerate().filter(|(_, it)| {
            it["name"].as_str().is_some_and(|name| name.starts_with("evenkeel"))
                && it["args"][0] == "sidecar"
        })
    }

    /// Whether its application is built on the library, as generated manifests show.
    pub fn runs_the_library(&self) -> bool {
        let containers = items(&self.pod()["containers"]).iter();
        containers.flat_map(|it| items(&it["env"])).any(|variable| variable["name"] == LISTEN)
    }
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
