//! An object that runs pods.

use evenkeel_core::install::container::Owner;
use evenkeel_core::registration::{Labels, Selector};
use serde_json::Value;

use crate::kinds::{Kind, Update};
use crate::object::{BadInput, Object, items};
use crate::pod::PodSpec;

/// An object that runs pods: a workload proper, or else a Job or a pod, which have no [`Update`].
#[derive(Debug, Clone)]
pub struct Workload<'a> {
    /// The object.
    pub object: &'a Object,
    /// Its kind.
    pub kind: &'static Kind,
    /// The JSON pointer of its pod template.
    pub template: &'static str,
    /// Its pods' labels.
    pub labels: Labels,
    /// Its pods' spec.
    pub spec: PodSpec<'a>,
    /// The replicas that it asks for. A kind with one pod on each node has no such count.
    pub replicas: Option<u64>,
}

impl Object {
    /// The labels of the pods that it runs.
    pub fn pod_labels(&self) -> Option<Labels> {
        Some(self.labels(&format!("{}/metadata/labels", self.row()?.pods?.template)))
    }

    /// The ServiceAccount of the pods that it runs, even if [`Workload::read`] refuses another field.
    pub fn pod_account(&self) -> Option<&str> {
        let pod = self.at(&format!("{}/spec", self.row()?.pods?.template));
        let mut names =
            ["serviceAccountName", "serviceAccount"].iter().flat_map(|it| pod[it].as_str());
        Some(names.find(|name| !name.is_empty()).unwrap_or("default"))
    }

    /// Whether it is a workload with one of the priority classes that the cluster's own pods have.
    pub fn is_critical(&self) -> bool {
        let pods = self.row().filter(|kind| kind.update().is_some()).and_then(|kind| kind.pods);
        let class = pods.map(|it| self.text(&format!("{}/spec/priorityClassName", it.template)));
        class.is_some_and(|class| class.starts_with("system-"))
    }

    /// Whether a workload controls it, as a Deployment does its ReplicaSets.
    pub fn belongs_to_a_workload(&self) -> bool {
        self.items("/metadata/ownerReferences").iter().any(|owner| {
            owner["controller"] == true && Kind::workloads().any(|kind| owner["kind"] == kind.name)
        })
    }

    /// TEMPORARY: use `Service::port`.
    pub fn service_port(&self, number: u16) -> Option<&Value> {
        let is_tcp =
            |port: &Value| port["protocol"].as_str().is_none_or(|protocol| protocol == "TCP");
        self.items("/spec/ports").iter().find(|port| port["port"] == number && is_tcp(port))
    }
}

impl<'a> Workload<'a> {
    /// Reads `object`, or names the field that has the wrong type.
    pub fn read(object: &'a Object) -> Result<Self, BadInput> {
        let Some((kind, pods)) = object.row().and_then(|kind| Some((kind, kind.pods?))) else {
            return Err(object.refuse("", format!("{} runs no pods", object.reference())));
        };
        let replicas = match kind.update() {
            None | Some(Update::OnEachNode) => None,
            Some(_) => Some(object.parse::<Option<u64>>("/spec/replicas")?.unwrap_or(1)),
        };
        Ok(Self {
            object,
            kind,
            template: pods.template,
            labels: object.pod_labels().unwrap_or_default(),
            spec: object.parse(&format!("{}/spec", pods.template))?,
            replicas,
        })
    }

    /// Whether it is a pod, and has no template.
    pub fn is_a_bare_pod(&self) -> bool {
        self.template.is_empty()
    }

    /// Whether it makes pods that run to their end, as a Job or a CronJob does.
    pub fn is_a_job(&self) -> bool {
        self.kind.update().is_none() && !self.is_a_bare_pod()
    }

    /// The JSON pointer of its pods' spec.
    pub fn pod_pointer(&self) -> String {
        format!("{}/spec", self.template)
    }

    /// The JSON pointer of its pods' annotations.
    pub fn annotations_pointer(&self) -> String {
        format!("{}/metadata/annotations", self.template)
    }

    /// Its pods' spec as it is written, for an edit.
    pub fn pod(&self) -> &'a Value {
        self.object.at(&self.pod_pointer())
    }

    /// Whether a label selector, such as a budget's, selects its pods.
    pub fn is_selected_by(&self, selector: &Value) -> bool {
        Selector::in_json_selects(selector, &self.labels)
    }

    /// What its replicas are told of it.
    pub fn as_owner(&self) -> Owner<'a> {
        let surge = self.object.at("/spec/updateStrategy/rollingUpdate/maxSurge");
        let update = self.kind.update();
        let recreates = match update {
            Some(Update::ByStrategy) => self.object.text("/spec/strategy/type") == "Recreate",
            Some(Update::InTurn) => true,
            Some(Update::OnEachNode) => surge.is_null() || *surge == 0 || *surge == "0%",
            Some(Update::BySurge | Update::Never) | None => false,
        };
        let deployment = (update == Some(Update::ByStrategy)).then(|| self.object.name());
        Owner::new(deployment, self.pod(), recreates)
    }

    /// Why a rollout of that many replicas has a time with no pod to call, if it has.
    pub fn rollout_gap(&self, replicas: u64) -> Option<&'static str> {
        if self.kind.update() != Some(Update::ByStrategy) {
            return None;
        }
        let strategy = self.object.at("/spec/strategy");
        if strategy["type"] == "Recreate" {
            return Some("its strategy is Recreate");
        }
        // In hundredths of a pod. Kubernetes rounds the surge up and the unavailable pods down.
        let share = |field: &str| match &strategy["rollingUpdate"][field] {
            Value::Number(count) => count.as_u64().unwrap_or(0).saturating_mul(100),
            percent => percent
                .as_str()
                .and_then(|p| p.trim_end_matches('%').parse().ok())
                .unwrap_or(25_u64)
                .saturating_mul(replicas),
        };
        // With no surge, a rollout could not move unless one pod may go.
        let unavailable = (share("maxUnavailable") / 100).max((share("maxSurge") == 0).into());
        (replicas > 0 && unavailable >= replicas)
            .then_some("its maxUnavailable covers every replica")
    }
}

/// TEMPORARY: untyped look-ups, which go once their last user has.
#[allow(missing_docs)]
impl<'a> Workload<'a> {
    /// Whether `service` selects its pods.
    pub fn is_behind(&self, service: &Object) -> bool {
        let selector = service.labels("/spec/selector");
        !selector.is_empty()
            && selector.iter().all(|(key, value)| self.labels.get(key) == Some(value))
    }

    /// Its containers, with the init containers that keep running.
    pub fn containers(&self) -> impl Iterator<Item = &'a Value> + use<'a> {
        let sidecars = items(&self.pod()["initContainers"])
            .iter()
            .filter(|init| init["restartPolicy"] == "Always");
        items(&self.pod()["containers"]).iter().chain(sidecars)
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
}

/// TEMPORARY. The port on the pods, by number or name, that an entry of a Service leads to.
pub fn target_port(entry: &Value) -> &Value {
    entry.get("targetPort").unwrap_or(&entry["port"])
}

/// TEMPORARY. The ServiceAccount of a pod's spec.
pub fn account_of(pod: &Value) -> &str {
    let names = ["serviceAccountName", "serviceAccount"].into_iter();
    names.filter_map(|key| pod[key].as_str()).find(|name| !name.is_empty()).unwrap_or("default")
}
