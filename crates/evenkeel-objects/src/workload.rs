//! An object that runs pods.

use evenkeel_core::install::container::Owner;
use evenkeel_core::registration::{Labels, Selector};
use serde::Deserialize;
use serde_json::Value;

use crate::kinds::{Kind, Update};
use crate::object::{BadInput, Object};
use crate::pod::{PodSpec, readable_part};

/// An object that runs pods: a workload proper, or else a Job or a pod, which have no [`Update`].
#[derive(Debug, Clone)]
pub struct Workload<'a> {
    /// The object.
    pub object: &'a Object,
    /// The object that runs its pods: itself, or a Rollout that names it in `workloadRef`.
    pub runner: &'a Object,
    /// The runner's kind.
    pub kind: &'static Kind,
    /// The JSON pointer of its pod template.
    pub template: &'static str,
    /// Its pods' labels.
    pub labels: Labels,
    /// Its pods' spec.
    pub spec: PodSpec<'a>,
    /// The replicas that the runner asks for. A kind with one pod on each node has no such count.
    pub replicas: Option<u64>,
}

impl Object {
    /// The labels of the pods that it runs.
    pub fn pod_labels(&self) -> Option<Labels> {
        Some(self.labels(&format!("{}/metadata/labels", self.row()?.pods?.template)))
    }

    /// For a pod, whether it has not ended and is not leaving.
    pub fn is_a_current_pod(&self) -> bool {
        self.at("/metadata/deletionTimestamp").is_null()
            && !["Succeeded", "Failed"].contains(&self.text("/status/phase"))
    }

    /// Whether it is a workload with one of the priority classes that the cluster's own pods have.
    pub fn is_critical(&self) -> bool {
        let pods = self.row().filter(|kind| kind.update().is_some()).and_then(|kind| kind.pods);
        let class = pods.map(|it| self.text(&format!("{}/spec/priorityClassName", it.template)));
        class.is_some_and(|class| class.starts_with("system-"))
    }

    /// Whether it is only how another workload runs its pods, as a Deployment's ReplicaSet is. A
    /// Deployment that an operator's Deployment owns is a workload of its own.
    pub fn belongs_to_a_workload(&self) -> bool {
        self.controller().is_some()
            && self.row().and_then(Kind::update).is_none_or(|it| it == Update::Never)
    }

    /// The reference to the workload that controls it.
    pub(crate) fn controller(&self) -> Option<&Value> {
        self.items("/metadata/ownerReferences").iter().find(|owner| {
            owner["controller"] == true && Kind::workloads().any(|kind| owner["kind"] == kind.name)
        })
    }
}

impl<'a> Workload<'a> {
    /// Reads `object`, if it runs pods. A field of the wrong type counts as not set, so that it hides
    /// neither the workload nor what else that says.
    pub fn of(object: &'a Object) -> Option<Self> {
        let kind = object.row()?;
        let template = kind.pods?.template;
        let written = object.at(&format!("{template}/spec"));
        let readable =
            |_| PodSpec::deserialize(object.readable_pod.get_or_init(|| readable_part(written)));
        let is_counted = kind.update().is_some_and(|update| update != Update::OnEachNode);
        Some(Self {
            object,
            runner: object,
            kind,
            template,
            labels: object.pod_labels()?,
            spec: PodSpec::deserialize(written).or_else(readable).unwrap_or_default(),
            replicas: is_counted.then(|| object.at("/spec/replicas").as_u64().unwrap_or(1)),
        })
    }

    /// Reads `object`, or names the field that has the wrong type.
    pub fn read(object: &'a Object) -> Result<Self, BadInput> {
        let no_pods = || object.refuse("", format!("{} runs no pods", object.reference()));
        let this = Self::of(object).ok_or_else(no_pods)?;
        if this.replicas.is_some() {
            object.parse::<Option<u64>>("/spec/replicas")?;
        }
        object.parse::<PodSpec<'_>>(&this.pod_pointer())?;
        Ok(this)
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

    /// Whether `selector` may select one of its pods, whatever labels their controller adds.
    pub fn may_be_selected_by(&self, selector: &Selector) -> bool {
        let added = self.kind.added_labels();
        selector.terms(&self.labels).all(|(key, holds)| holds || added.contains(&key))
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
        // Only its Deployment tells a rollout from an eviction. Should the successor need what this pod
        // holds, the short grace period of a pod that is recreated ends the wait soon.
        if recreates {
            Owner { deployment, recreates }
        } else {
            Owner::new(deployment, self.pod(), false)
        }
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
