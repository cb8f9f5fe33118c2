//! Lets a node be drained as before, and keeps a replica serving while it is.

use evenkeel_core::install::budget;
use evenkeel_core::registration::Selector;
use evenkeel_objects::{Object, Workload, added_name, items};
use serde_json::{Value, json};

use crate::draft::{Draft, Refusal, refusal};
use crate::hazards::runners;
use crate::mesh::ANNOTATIONS;
use crate::site::{POD, Site};
use crate::template::annotate;

/// The volumes for which the cluster autoscaler need not keep a node.
const DISPOSABLE: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes";

pub(crate) fn add_budget(
    site: &Site<'_>,
    workload: &Workload<'_>,
    draft: &mut Draft<'_>,
) -> Result<(), Refusal> {
    let (object, namespace) = (workload.object, site.namespace());
    let covers = |budget: &Object| workload.is_selected_by(budget.at("/spec/selector"));
    // A node drain leaves a DaemonSet's pods alone, and a pod with two budgets can never be evicted.
    if object.kind() == "DaemonSet"
        || site.inventory.all("PodDisruptionBudget", namespace).any(covers)
    {
        return Ok(());
    }
    let spec = budget::spec(object.at("/spec/selector"));
    let is_caught = |other: &&Object| {
        let job = if other.kind() == "CronJob" { "/spec/jobTemplate" } else { "" };
        let mut labels = other.labels(&format!("{job}/spec/template/metadata/labels"));
        if other.kind().ends_with("Job") && *other.at(&format!("{job}/spec/manualSelector")) != true
        {
            labels.insert(budget::JOB_LABEL.into(), other.name().into());
        }
        !other.is(object)
            && site.is_near(other)
            && Selector::in_json_selects(&spec["selector"], &labels)
    };
    if let Some(other) = runners(site.inventory).into_iter().map(|(it, _)| it).find(is_caught) {
        draft.warn(format!(
            "{} gets no disruption budget, since its selector takes the pods of {} too: add one \
             that shares no pod with another",
            object.reference(),
            other.reference()
        ));
        return Ok(());
    }
    draft.warn(format!(
        "{} gets a disruption budget. Say --budget=false if one outside this input covers its pods, \
         or if the cluster has one node: either would block a drain",
        object.reference()
    ));
    let name = added_name(object.name());
    draft.add(
        object,
        json!({
            "apiVersion": "policy/v1",
            "kind": "PodDisruptionBudget",
            "metadata": {"name": name, "namespace": namespace},
            "spec": spec,
        }),
    )
}

/// Refuses a budget that an earlier run has added, since no run takes an object away.
pub(crate) fn check_no_budget(site: &Site<'_>, workload: &Workload<'_>) -> Result<(), Refusal> {
    let mut budgets = site.inventory.all("PodDisruptionBudget", site.namespace());
    match budgets.find(|budget| budget.name() == added_name(workload.object.name())) {
        Some(ours) => {
            Err(refusal(ours, "", "an earlier run added it: run inject on the original manifests"))
        }
        None => Ok(()),
    }
}

/// Tells the user and the autoscaler of the `emptyDir` volumes that the sidecars have brought.
pub(crate) fn declare_volumes(workload: &Workload<'_>, draft: &mut Draft<'_>) {
    let (object, before) = (workload.object, empty_dirs(workload.pod()));
    let mut added = empty_dirs(draft.current(object, POD));
    added.retain(|name| !before.contains(name));
    if added.is_empty() {
        return;
    }
    if before.is_empty() {
        draft.warn(format!(
            "{} gets its first emptyDir ({}), so kubectl drain needs --delete-emptydir-data. The \
             sidecar makes its content afresh",
            object.reference(),
            added.join(", ")
        ));
    }
    let listed = draft.current(object, ANNOTATIONS)[DISPOSABLE].as_str().map(str::to_owned);
    let all = Vec::from_iter(listed.into_iter().filter(|it| !it.is_empty()).chain(added));
    let what = "the cluster autoscaler may evict it despite the sidecar's volumes";
    annotate(workload, DISPOSABLE, all.join(","), what, draft);
}

fn empty_dirs(pod: &Value) -> Vec<String> {
    let volumes = items(&pod["volumes"]).iter().filter(|volume| volume.get("emptyDir").is_some());
    volumes.filter_map(|volume| volume["name"].as_str().map(str::to_owned)).collect()
}
