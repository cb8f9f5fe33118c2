//! The parts of a Service that the tools read.

use evenkeel_core::registration::Labels;
use serde::Deserialize;

use crate::object::{BadInput, Object};
use crate::pod::PortRef;

/// A Service.
#[derive(Debug, Clone)]
pub struct Service<'a> {
    /// The object.
    pub object: &'a Object,
    /// The labels of its pods. With none, it selects no pod.
    pub selector: Labels,
    /// Its entries.
    pub ports: Vec<ServicePort<'a>>,
    /// Whether it has no cluster IP.
    pub is_headless: bool,
    /// Whether it is only another name for a host.
    pub is_external_name: bool,
    /// Whether pods get calls before they are Ready.
    pub publishes_unready: bool,
}

/// One entry of a Service.
#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ServicePort<'a> {
    /// The port that is called.
    pub port: u16,
    /// Its name, which is empty if it has none.
    pub name: &'a str,
    /// What it carries, which is empty if it does not say.
    pub app_protocol: &'a str,
    /// Its place among the Service's entries.
    #[serde(skip)]
    pub index: usize,
    protocol: &'a str,
    target_port: Option<PortRef<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec<'a> {
    ports: Vec<ServicePort<'a>>,
    r#type: &'a str,
    #[serde(rename = "clusterIP")]
    cluster_ip: &'a str,
    publish_not_ready_addresses: bool,
}

impl<'a> Service<'a> {
    /// Reads `object`, or names the field that has the wrong type.
    pub fn read(object: &'a Object) -> Result<Self, BadInput> {
        let mut spec: Spec<'_> = object.parse("/spec")?;
        for (index, entry) in spec.ports.iter_mut().enumerate() {
            entry.index = index;
        }
        Ok(Self {
            object,
            selector: object.labels("/spec/selector"),
            ports: spec.ports,
            is_headless: spec.cluster_ip == "None",
            is_external_name: spec.r#type == "ExternalName",
            publishes_unready: spec.publish_not_ready_addresses,
        })
    }

    /// Its entry for the TCP port `number`.
    pub fn port(&self, number: u16) -> Option<ServicePort<'a>> {
        let is_tcp = |entry: &ServicePort<'_>| ["", "TCP"].contains(&entry.protocol);
        self.ports.iter().copied().find(|entry| entry.port == number && is_tcp(entry))
    }
}

impl<'a> ServicePort<'a> {
    /// The port on the pods that it leads to.
    pub fn target(&self) -> PortRef<'a> {
        match self.target_port {
            None | Some(PortRef::Number(0) | PortRef::Name("")) => PortRef::Number(self.port),
            Some(target) => target,
        }
    }

    /// Where that is in the Service, as a JSON pointer.
    pub fn target_pointer(&self) -> String {
        format!("/spec/ports/{}/targetPort", self.index)
    }
}
