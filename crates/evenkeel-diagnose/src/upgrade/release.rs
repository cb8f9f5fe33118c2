//! The manifests of a release, and what an apply makes of them and the objects that are there.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use evenkeel_objects::{Object, helm};
use serde_json::Value;

/// An object's group, kind, namespace and name.
pub(super) type Identity = [String; 4];

/// What an upgrade applies.
#[derive(Debug, Clone)]
pub struct Release {
    pub(super) objects: BTreeMap<Identity, Arc<Object>>,
}

pub(super) fn identity(object: &Object) -> Identity {
    let is_namespaced = object.row().is_some_and(|kind| kind.is_namespaced);
    let namespace = if is_namespaced { object.namespace() } else { "" };
    [object.group(), object.kind(), namespace, object.name()].map(str::to_owned)
}

/// The namespace and the name of the Helm release that owns a live object.
fn release_of(object: &Object) -> Option<(&str, &str)> {
    object
        .annotation("meta.helm.sh/release-namespace")
        .zip(object.annotation("meta.helm.sh/release-name"))
}

impl Release {
    /// Leaves out the hooks that no upgrade runs. Of two objects with one name, the later counts.
    pub fn new(objects: impl IntoIterator<Item = Arc<Object>>) -> Self {
        let is_applied = |object: &Arc<Object>| {
            let mut events = helm::hook_events(object).peekable();
            events.peek().is_none() || events.any(|event| event.ends_with("-upgrade"))
        };
        Self {
            objects: objects.into_iter().filter(is_applied).map(|it| (identity(&it), it)).collect(),
        }
    }

    pub(crate) fn all(&self) -> impl Iterator<Item = &Object> {
        self.objects.values().map(Arc::as_ref)
    }

    /// The Helm releases to which its `live` copies belong.
    pub(super) fn helm_releases_in<'a>(
        &self,
        live: &'a [Arc<Object>],
    ) -> BTreeSet<(&'a str, &'a str)> {
        // A release often shares its namespace, and nothing else, with another.
        let copies = live.iter().filter(|it| it.kind() != "Namespace" && self.has(it));
        copies.filter_map(|object| release_of(object)).collect()
    }

    pub(super) fn has(&self, object: &Object) -> bool {
        self.objects.contains_key(&identity(object))
    }

    /// The `live` objects of the same Helm release that this one lacks, and that Helm would delete.
    pub(super) fn removed_from(&self, live: &[Arc<Object>]) -> Vec<Arc<Object>> {
        let ours = self.helm_releases_in(live);
        // A ReplicaSet has its Deployment's annotations.
        let goes = |object: &&Arc<Object>| {
            release_of(object).is_some_and(|release| ours.contains(&release))
                && object.annotation("helm.sh/resource-policy") != Some("keep")
                && object.items("/metadata/ownerReferences").is_empty()
        };
        live.iter().filter(|object| !self.has(object)).filter(goes).cloned().collect()
    }

    /// The objects after an apply over the `live` ones.
    pub(super) fn applied_to(
        &self,
        live: &[Arc<Object>],
        removed: &[Arc<Object>],
    ) -> Vec<Arc<Object>> {
        let removed = BTreeSet::from_iter(removed.iter().map(|object| identity(object)));
        let mut unmatched = self.objects.clone();
        let mut merged = Vec::new();
        for old in live {
            let identity = identity(old);
            match unmatched.remove(&identity) {
                Some(new) => merged.push(Arc::new(overlaid(old, &new))),
                None if removed.contains(&identity) => {}
                None => merged.push(old.clone()),
            }
        }
        merged.extend(unmatched.into_values());
        merged
    }
}

/// `new`, with the fields of `old` that it leaves to others to write.
fn overlaid(old: &Object, new: &Object) -> Object {
    let mut merged = new.clone();
    let mut keep = |parent: &str, key: &str, value: &Value| {
        let members = merged.value.pointer_mut(parent).and_then(Value::as_object_mut);
        if let Some(members) = members.filter(|_| !value.is_null()) {
            members.entry(key).or_insert_with(|| value.clone());
        }
    };
    keep("/spec", "replicas", old.at("/spec/replicas"));
    let config = "/spec/conversion/webhook/clientConfig";
    keep(config, "caBundle", &old.at(config)["caBundle"]);
    for (index, entry) in new.items("/webhooks").iter().enumerate() {
        let Some(was) = old.items("/webhooks").iter().find(|it| it["name"] == entry["name"]) else {
            continue;
        };
        keep(&format!("/webhooks/{index}"), "rules", &was["rules"]);
        keep(
            &format!("/webhooks/{index}/clientConfig"),
            "caBundle",
            &was["clientConfig"]["caBundle"],
        );
    }
    keep("/metadata", "labels", &Value::Object(Default::default()));
    for (key, value) in
        old.labels("/metadata/labels").into_iter().filter(|_| old.kind() == "Namespace")
    {
        keep("/metadata/labels", &key, &value.into());
    }
    merged
}
