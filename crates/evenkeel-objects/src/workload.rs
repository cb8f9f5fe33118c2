//! An object that runs pods.

use evenkeel_core::install::container::Owner;
use evenkeel_core::registration::{Labels, Selector};
use serde_json::Value;

use crate::kinds::{Kind, Update};
use crate::object::{BadInput, Object};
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
