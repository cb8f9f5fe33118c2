use evenkeel_core::registration::ServiceRef;
use evenkeel_objects::*;
use serde_json::{Value, json};
/// What stands behind one webhook.
pub struct Hosting<'a> {
    /// How the webhook names its Service.
    pub reference: &'a ServiceRef,
    /// The Service.
    pub service: &'a Object,
    /// What the Service selects.
    pub workloads: Vec<Workload<'a>>,
}

impl<'a> Hosting<'a> {
    /// What stands behind `webhook`, if it has a Service that is in `inventory`.
    pub fn of(webhook: &'a Webhook, inventory: &'a Inventory) -> Option<Self> {
        let it = ServiceBackend::of(webhook, inventory)?;
        Some(Self { reference: it.reference, service: it.service.object, workloads: it.workloads })
    }

    /// The port on the pods, by number or name, that the webhook's port leads to.
    pub fn target_port(&self) -> Option<&'a Value> {
        self.service.service_port(self.reference.port()).map(target_port)
    }

    /// Where that is in the Service, as a JSON pointer.
    pub(crate) fn target_port_pointer(&self) -> Option<String> {
        let entry = self.service.service_port(self.reference.port())?;
        let index = self.service.items("/spec/ports").iter().position(|other| other == entry)?;
        Some(format!("/spec/ports/{index}/targetPort"))
    }

    /// The workloads that declare that port, or all if none does.
    pub(crate) fn servers(&self) -> Vec<&Workload<'a>> {
        let declares =
            |it: &&Workload<'_>| self.target_port().is_some_and(|port| it.port(port).is_some());
        let (declaring, others): (Vec<_>, Vec<_>) = self.workloads.iter().partition(declares);
        if declaring.is_empty() { others } else { declaring }
    }

    /// The pods that the Service selects, and that have not ended and are not leaving.
    pub(crate) fn pods(&self, inventory: &'a Inventory) -> Vec<Workload<'a>> {
        let is_current = |pod: &&Object| {
            pod.at("/metadata/deletionTimestamp").is_null()
                && !["Succeeded", "Failed"].contains(&pod.text("/status/phase"))
        };
        let pods = inventory.all("Pod", &self.reference.namespace).filter(is_current);
        pods.filter_map(|it| Workload::read(it).ok())
            .filter(|pod| pod.is_behind(self.service))
            .collect()
    }
}

/// A Deployment's strategy under which an old pod goes only once a new one is Ready.
pub(crate) fn safe_strategy() -> Value {
    json!({"type": "RollingUpdate", "rollingUpdate": {"maxUnavailable": 0, "maxSurge": 1}})
}
