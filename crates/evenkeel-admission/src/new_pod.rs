//! The pod that a controller would create next.

use evenkeel_objects::{Kind, Object, Update, Workload, items, text};
use serde_json::{Value, json};

/// How the name starts of the volume that the API server itself adds, with a random end.
pub(crate) const TOKEN_VOLUME: &str = "kube-api-access-";

/// Stands in for the hash of a template whose ReplicaSet does not exist yet.
const HASH: &str = "5d8f7b6c94";
const NO_UID: &str = "00000000-0000-4000-8000-000000000000";

/// Beyond the replicas of any real workload, so that the pod's name is free.
const FREE_ORDINAL: u32 = 99_990;

/// The pod that `owner` would make of `template`. Each `attempt` has another name.
pub fn pod_of(owner: &Object, template: &Value, attempt: u32) -> Value {
    let name = owner.name();
    let reference = json!({
        "apiVersion": owner.at("/apiVersion"),
        "kind": owner.kind(),
        "name": name,
        "uid": owner.at("/metadata/uid").as_str().unwrap_or(NO_UID),
        "controller": true,
    });
    let mut metadata = json!({
        "generateName": format!("{name}-"),
        "namespace": owner.namespace(),
        "ownerReferences": [reference],
    });
    for map in ["labels", "annotations"] {
        if template["metadata"][map].is_object() {
            metadata[map] = template["metadata"][map].clone();
        }
    }
    let spec = template["spec"].as_object().cloned().unwrap_or_default();
    let mut pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec});
    if owner.row().and_then(Kind::update) == Some(Update::InTurn) {
        give_an_identity(&mut pod, owner, FREE_ORDINAL + attempt);
    }
    pod
}

/// The first pod that would come of `workload`, if it is of a kind that makes pods.
pub fn first_pod_of(workload: &Object) -> Option<Value> {
    let kind = workload.row()?;
    let pointer = kind.pods.map(|pods| pods.template).filter(|it| !it.is_empty())?;
    let mut template = workload.at(pointer).as_object().cloned().map(Value::Object)?;
    let between = |api_version: &str, kind: &str, suffix: &str| {
        let name = format!("{}-{suffix}", workload.name());
        let metadata = json!({"name": name, "namespace": workload.namespace()});
        Object::live(json!({"apiVersion": api_version, "kind": kind, "metadata": metadata}))
    };
    let owner = match kind.update() {
        Some(Update::ByStrategy | Update::BySurge) => {
            for label in kind.added_labels() {
                template["metadata"]["labels"][label] = HASH.into();
            }
            between("apps/v1", "ReplicaSet", HASH)
        }
        None if pointer.contains("jobTemplate") => between("batch/v1", "Job", "29000000"),
        _ => workload.clone(),
    };
    Some(pod_of(&owner, &template, 0))
}

/// Whether `workload` has moved on from `template`.
pub fn is_outdated(template: &Value, workload: &Object) -> bool {
    let Some(present) = Workload::of(workload) else { return false };
    let labels = &template["metadata"]["labels"];
    let mut old_labels = labels.as_object().into_iter().flatten();
    *present.pod() != template["spec"]
        || *workload.at(&present.annotations_pointer()) != template["metadata"]["annotations"]
        || present.labels.iter().any(|(key, value)| labels[key] != *value)
        || old_labels.any(|(key, _)| {
            !present.labels.contains_key(key)
                && !present.kind.added_labels().contains(&key.as_str())
        })
}

/// A pod like `pod` that could be created beside it, for one that has no template.
pub fn copy_of_pod(pod: &Object) -> Value {
    let mut copy = pod.as_new();
    if let Some(metadata) = copy["metadata"].as_object_mut() {
        metadata.remove("name");
        metadata.insert("generateName".into(), format!("{}-", pod.name()).into());
        let mut owners = pod.items("/metadata/ownerReferences").to_vec();
        // Setting that takes a right on the owner.
        owners.iter_mut().for_each(|owner| owner["blockOwnerDeletion"] = false.into());
        metadata.insert("ownerReferences".into(), owners.into());
    }
    if let Some(spec) = copy["spec"].as_object_mut() {
        // The first cannot be created, and the API server refuses the others unless it agrees.
        for field in ["ephemeralContainers", "overhead", "preemptionPolicy", "priority"] {
            spec.remove(field);
        }
    }
    copy
}

/// The name, the host name and the claims of the pod with this ordinal.
fn give_an_identity(pod: &mut Value, owner: &Object, ordinal: u32) {
    let name = format!("{}-{ordinal}", owner.name());
    pod["metadata"]["name"] = name.clone().into();
    pod["metadata"]["labels"]["apps.kubernetes.io/pod-index"] = ordinal.to_string().into();
    pod["metadata"]["labels"]["statefulset.kubernetes.io/pod-name"] = name.clone().into();
    pod["spec"]["hostname"] = name.clone().into();
    pod["spec"]["subdomain"] = owner.text("/spec/serviceName").into();
    let claims = owner.items("/spec/volumeClaimTemplates").iter();
    let mut volumes = Vec::from_iter(claims.map(|claim| {
        let claim = text(&claim["metadata"]["name"]);
        json!({"name": claim, "persistentVolumeClaim": {"claimName": format!("{claim}-{name}")}})
    }));
    for volume in items(&pod["spec"]["volumes"]) {
        if volumes.iter().all(|it| it["name"] != volume["name"]) {
            volumes.push(volume.clone());
        }
    }
    pod["spec"]["volumes"] = volumes.into();
}
