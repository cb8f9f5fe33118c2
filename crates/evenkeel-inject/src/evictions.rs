//! Lets a node be drained as before, and keeps a replica serving while it is.

use evenkeel_core::install::budget;
use evenkeel_core::registration::Selector;
use evenkeel_objects::{KINDS, Kind, Object, Update, Workload, added_name, items};
use serde_json::{Value, json};

use crate::draft::{Draft, Refusal, refusal};
use crate::site::Site;
use crate::template::{annotate, annotation_so_far};

const BUDGET: &str = "PodDisruptionBudget";

/// The volumes for which the cluster autoscaler need not keep a node.
const DISPOSABLE: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes";

pub(crate) fn add_budget(
    site: &Site<'_>,
    workload: &Workload<'_>,
    draft: &mut Draft<'_>,
) -> Result<(), Refusal> {
    let object = workload.object;
    let namespace = site.namespace();
    // A node drain leaves a DaemonSet's pods alone.
    if workload.kind.update() == Some(Update::OnEachNode) {
        return Ok(());
    }
    // A pod with two budgets can never be evicted.
    for theirs in site.inventory.aimed_at(BUDGET, namespace, &workload.labels) {
        let selector: Option<Selector> = theirs.parse("/spec/selector")?;
        if selector.is_some_and(|selector| workload.may_be_selected_by(&selector)) {
            return Ok(());
        }
    }
    if object.parse::<Selector>("/spec/selector")?.is_empty() {
        let cause = "its selector has no terms, so its disruption budget would hold every pod in the \
                     namespace: give it matchLabels";
        return Err(refusal(object, "/spec/selector", cause));
    }
    let spec = budget::spec(object.at("/spec/selector"));
    if let Some(other) = also_selected(site, object, &spec["selector"]) {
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
         or if several run on a cluster of one node: either would block a drain",
        object.reference()
    ));
    let metadata = json!({"name": added_name(object.name()), "namespace": namespace});
    let new =
        json!({"apiVersion": "policy/v1", "kind": BUDGET, "metadata": metadata, "spec": spec});
    draft.add(object, new)
}

/// Something other than `workload` that makes pods which its budget's `selector` would take.
fn also_selected<'a>(site: &Site<'a>, workload: &Object, selector: &Value) -> Option<&'a Object> {
    let required = workload.labels("/spec/selector/matchLabels");
    let candidates = |kind: &Kind| {
        if required.is_empty() {
            return site.inventory.all(kind.name, site.namespace()).collect();
        }
        site.inventory.with_pod_labels(kind.name, site.namespace(), &required)
    };
    let others = KINDS.iter().filter(|kind| kind.pods.is_some()).flat_map(candidates);
    let others = others.filter(|other| !other.is(workload) && !other.belongs_to_a_workload());
    others.filter_map(Workload::of).filter(|it| !it.is_a_bare_pod()).find_map(|mut other| {
        let manual = format!("{}manualSelector", other.template.trim_end_matches("template"));
        if other.is_a_job() && *other.object.at(&manual) != true {
            other.labels.insert(budget::JOB_LABEL.into(), other.object.name().into());
        }
        other.is_selected_by(selector).then_some(other.object)
    })
}

/// Refuses a budget that an earlier run has added, since no run takes an object away.
pub(crate) fn check_no_budget(site: &Site<'_>, workload: &Workload<'_>) -> Result<(), Refusal> {
    let ours = site.find(BUDGET, &added_name(workload.object.name()));
    let cause = "an earlier run added it: run inject on the original manifests";
    ours.map_or(Ok(()), |ours| Err(refusal(ours, "", cause)))
}

/// Tells the user and the autoscaler of the `emptyDir` volumes that the sidecars have brought.
pub(crate) fn declare_volumes(workload: &Workload<'_>, draft: &mut Draft<'_>) {
    let object = workload.object;
    let before = empty_dirs(workload.pod());
    let mut added = empty_dirs(draft.current(object, &workload.pod_pointer()));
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
    let listed = annotation_so_far(workload, DISPOSABLE, draft);
    let all = Vec::from_iter([listed].into_iter().filter(|it| !it.is_empty()).chain(added));
    let what = "the cluster autoscaler may evict it despite the sidecar's volumes";
    annotate(workload, DISPOSABLE, all.join(","), what, draft);
}

fn empty_dirs(pod: &Value) -> Vec<String> {
    let volumes = items(&pod["volumes"]).iter().filter(|volume| volume.get("emptyDir").is_some());
    volumes.filter_map(|volume| volume["name"].as_str().map(str::to_owned)).collect()
}
