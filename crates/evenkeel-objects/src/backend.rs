//! What stands behind a webhook: its Service, and the workloads that the Service selects.

use evenkeel_core::registration::ServiceRef;

use crate::inventory::{Inventory, nearest};
use crate::pod::PortRef;
use crate::service::{Service, ServicePort};
use crate::webhook::Webhook;
use crate::workload::Workload;

/// What stands behind one webhook.
#[derive(Debug)]
pub struct ServiceBackend<'a> {
    /// How the webhook names its Service.
    pub reference: &'a ServiceRef,
    /// The Service.
    pub service: Service<'a>,
    /// What the Service selects.
    pub workloads: Vec<Workload<'a>>,
}

impl<'a> ServiceBackend<'a> {
    /// What stands behind `webhook`, if it has a Service that is in `inventory`.
    pub fn of(webhook: &'a Webhook, inventory: &'a Inventory) -> Option<Self> {
        let reference = webhook.service()?;
        let service = inventory.service_of(webhook)?;
        let behind = inventory.workloads_behind(&service, &reference.namespace);
        Some(Self { reference, service, workloads: nearest(behind, webhook, |it| it.object) })
    }

    /// The Service's entry for the webhook's port.
    pub fn entry(&self) -> Option<ServicePort<'a>> {
        self.service.port(self.reference.port())
    }

    /// The port on the pods that the webhook's port leads to.
    pub fn target_port(&self) -> Option<PortRef<'a>> {
        self.entry().map(|entry| entry.target())
    }

    /// The workloads that declare that port, or all if none does.
    pub fn servers(&self) -> Vec<&Workload<'a>> {
        let target = self.target_port();
        let declares = |it: &&Workload<'_>| target.is_some_and(|port| it.spec.port(port).is_some());
        let (declaring, others): (Vec<_>, Vec<_>) = self.workloads.iter().partition(declares);
        if declaring.is_empty() { others } else { declaring }
    }

    /// The pods that the Service selects, and that have not ended and are not leaving.
    pub fn pods(&self, inventory: &'a Inventory) -> Vec<Workload<'a>> {
        let mut pods = inventory.selected("Pod", &self.service, &self.reference.namespace);
        pods.retain(|pod| pod.object.is_a_current_pod());
        pods
    }
}
