//! What stands behind a webhook: its Service, and the workloads that the Service selects.

use evenkeel_core::install::container::Owner;
use evenkeel_core::registration::{Labels, Selector, ServiceRef};
use serde_json::{Value, json};

use crate::inventory::{Inventory, nearest};
use crate::object::{Object, items};
use crate::webhook::Webhook;

/// What stands behind one webhook.
pub struct Hosting<'a> {
    /// How the webhook names its Service.
    pub reference: &'a ServiceRef,
    /// The Service.
    pub service: &'a Object,
    /// What the Service selects.
    pub workloads: Vec<Workload<'a>>,
}

/// A Deployment, StatefulSet or DaemonSet. A few rules take a Job or a Pod for one.
#[derive(Clone)]
pub struct Workload<'a> {
    /// The object.
    pub object: &'a Object,
    /// Its pods' labels.
    pub labels: Labels,
}

impl<'a> Hosting<'a> {
    /// What stands behind `webhook`, if it has a Service that is in `inventory`.
    pub fn of(webhook: &'a Webhook, inventory: &'a Inventory) -> Option<Self> {
        let (reference, service) = (webhook.service()?, inventory.service_of(webhook)?);
        let behind = Workload::behind(service, &reference.namespace, inventory);
        let workloads = nearest(behind.map(|it| it.object), webhook).into_iter().map(Workload::new);
        Some(Self { reference, service, workloads: workloads.collect() })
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
        pods.map(Workload::new).filter(|pod| pod.is_behind(self.service)).collect()
    }
}

impl Object {
    /// A Service's entry for the TCP port `number`.
    pub fn service_port(&self, number: u16) -> Option<&Value> {
        let is_tcp =
            |port: &Value| port["protocol"].as_str().is_none_or(|protocol| protocol == "TCP");
        self.items("/spec/ports").iter().find(|port| port["port"] == number && is_tcp(port))
    }
}

impl<'a> Workload<'a> {
    /// Those in `namespace`.
    pub fn all(inventory: &'a Inventory, namespace: &str) -> Vec<Self> {
        let kinds = ["Deployment", "StatefulSet", "DaemonSet"].into_iter();
        kinds.flat_map(|kind| inventory.all(kind, namespace)).map(Self::new).collect()
    }

    /// Those that `service`, which is in `namespace`, selects.
    pub fn behind(
        service: &Object,
        namespace: &str,
        inventory: &'a Inventory,
    ) -> impl Iterator<Item = Self> {
        Self::all(inventory, namespace).into_iter().filter(|workload| workload.is_behind(service))
    }

    pub(crate) fn new(object: &'a Object) -> Self {
        let labels = match object.kind() {
            "Pod" => "/metadata/labels",
            _ => "/spec/template/metadata/labels",
        };
        Self { object, labels: object.labels(labels) }
    }

    /// Whether `service` selects its pods.
    pub fn is_behind(&self, service: &Object) -> bool {
        let selector = service.labels("/spec/selector");
        !selector.is_empty()
            && selector.iter().all(|(key, value)| self.labels.get(key) == Some(value))
    }

    /// Its pods' spec.
    pub fn pod(&self) -> &'a Value {
        self.object.at(if self.object.kind() == "Pod" { "/spec" } else { "/spec/template/spec" })
    }

    /// How many seconds its pods have to shut down.
    pub(crate) fn grace(&self) -> u64 {
        self.pod()["terminationGracePeriodSeconds"].as_u64().unwrap_or(30)
    }

    pub(crate) fn has_host_network(&self) -> bool {
        self.pod()["hostNetwork"] == true
    }

    /// What its replicas are told of it.
    pub(crate) fn as_owner(&self) -> Owner<'a> {
        Owner::of(&self.object.value, self.pod())
    }

    /// Its containers, with the init containers that keep running.
    pub fn containers(&self) -> impl Iterator<Item = &'a Value> + use<'a> {
        let sidecars = items(&self.pod()["initContainers"])
            .iter()
            .filter(|init| init["restartPolicy"] == "Always");
        items(&self.pod()["containers"]).iter().chain(sidecars)
    }

    /// Whether a label selector, such as a policy's, selects its pods.
    pub fn is_selected_by(&self, selector: &Value) -> bool {
        Selector::in_json_selects(selector, &self.labels)
    }

    /// Whether a NetworkPolicy limits what reaches its pods.
    pub fn is_isolated_by(&self, policy: &Object) -> bool {
        let (types, selector) = (policy.items("/spec/policyTypes"), policy.at("/spec/podSelector"));
        (types.is_empty() || types.contains(&"Ingress".into()))
            && (selector.is_null() || self.is_selected_by(selector))
    }

    /// Whether an ingress `rule` covers the TCP port with this number, or with this name.
    pub fn admits(rule: &Value, number: Option<u64>, name: Option<&str>) -> bool {
        let covers = |port: &Value| {
            let start = &port["port"];
            let end = port["endPort"].as_u64().or(start.as_u64());
            let in_range = start.is_u64() && (start.as_u64()..=end).contains(&number);
            port["protocol"].as_str().is_none_or(|protocol| protocol == "TCP")
                && (start.is_null() || in_range || (name.is_some() && start.as_str() == name))
        };
        items(&rule["ports"]).is_empty() || items(&rule["ports"]).iter().any(covers)
    }

    /// The ports that its containers declare.
    pub fn ports(&self) -> impl Iterator<Item = &'a Value> + use<'a> {
        self.containers().flat_map(|container| items(&container["ports"]))
    }

    /// The declared port with this number or name.
    pub fn port(&self, target: &Value) -> Option<&'a Value> {
        self.ports().find(|port| port["containerPort"] == *target || port["name"] == *target)
    }

    /// The fewest replicas that it is meant to have. A DaemonSet's depend on the cluster.
    pub fn replicas(&self, inventory: &Inventory, namespace: &str) -> Option<u64> {
        let (object, scaler) = (self.object, self.scaler(inventory, namespace));
        let count =
            scaler.map_or(object.at("/spec/replicas"), |scaler| scaler.at("/spec/minReplicas"));
        (object.kind() != "DaemonSet").then(|| count.as_u64().unwrap_or(1))
    }

    /// Whether it has more than one replica, or an autoscaler can give it that.
    pub(crate) fn may_have_several(&self, inventory: &Inventory, namespace: &str) -> bool {
        self.replicas(inventory, namespace) > Some(1) || self.scaler(inventory, namespace).is_some()
    }

    fn scaler<'i>(&self, inventory: &'i Inventory, namespace: &str) -> Option<&'i Object> {
        inventory.all("HorizontalPodAutoscaler", namespace).find(|scaler| {
            (scaler.text("/spec/scaleTargetRef/kind"), scaler.text("/spec/scaleTargetRef/name"))
                == (self.object.kind(), self.object.name())
        })
    }

    /// Why a rollout of that many replicas has a time with no pod to call, if it has.
    pub fn rollout_gap(&self, replicas: u64) -> Option<&'static str> {
        let object = self.object;
        // In hundredths of a pod. Kubernetes rounds the surge up and the unavailable pods down.
        let share = |field: &str| match &object.at("/spec/strategy/rollingUpdate")[field] {
            Value::Number(count) => count.as_u64().unwrap_or(0).saturating_mul(100),
            percent => percent
                .as_str()
                .and_then(|p| p.trim_end_matches('%').parse().ok())
                .unwrap_or(25_u64)
                .saturating_mul(replicas),
        };
        // With no surge, a rollout could not move unless one pod may go.
        let unavailable = (share("maxUnavailable") / 100).max((share("maxSurge") == 0).into());
        match (object.kind(), object.text("/spec/strategy/type")) {
            ("Deployment", "Recreate") => Some("its strategy is Recreate"),
            ("Deployment", _) if replicas > 0 && unavailable >= replicas => {
                Some("its maxUnavailable covers every replica")
            }
            _ => None,
        }
    }
}

/// A Deployment's strategy under which an old pod goes only once a new one is Ready.
pub(crate) fn safe_strategy() -> Value {
    json!({"type": "RollingUpdate", "rollingUpdate": {"maxUnavailable": 0, "maxSurge": 1}})
}

/// The port on the pods, by number or name, that an entry of a Service leads to.
pub(crate) fn target_port(entry: &Value) -> &Value {
    entry.get("targetPort").unwrap_or(&entry["port"])
}

/// The ServiceAccount of a pod's spec.
pub fn account_of(pod: &Value) -> &str {
    let names = ["serviceAccountName", "serviceAccount"].into_iter();
    names.filter_map(|key| pod[key].as_str()).find(|name| !name.is_empty()).unwrap_or("default")
}
