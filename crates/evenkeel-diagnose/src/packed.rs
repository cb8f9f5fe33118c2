//! Holds the objects of a large input as text, until it is known which of them the rules look at. A
//! parsed object takes up to twenty times the room.

use std::collections::BTreeSet;
use std::sync::Arc;

use evenkeel_core::registration::TargetKind;
use evenkeel_objects::{Object, text};
use serde_json::{Value, json};

use crate::rules::is_critical;
use evenkeel_objects::{helm, manifest};

/// The kinds of which the rules read more than the metadata. All but the first three are namespaced.
const EXAMINED: [&str; 14] = [
    "ClusterRole",
    "ClusterRoleBinding",
    "Namespace",
    "DaemonSet",
    "Deployment",
    "HorizontalPodAutoscaler",
    "Job",
    "NetworkPolicy",
    "PodDisruptionBudget",
    "Role",
    "RoleBinding",
    "Secret",
    "Service",
    "StatefulSet",
];

/// An object from a file, without what no rule reads.
pub struct Packed {
    /// Each as JSON.
    value: Box<str>,
    lines: Box<str>,
    file: Option<Arc<str>>,
    name: Box<str>,
    relevance: Relevance,
    is_from_a_chart: bool,
}

enum Relevance {
    /// A configuration or a CRD, with the namespace and the name of each Service that it calls.
    Target(Vec<[String; 2]>),
    Always,
    /// Only beside a webhook's Service.
    InNamespace(Box<str>),
    /// Also if it is named after one, since it may be in the wrong namespace.
    InNamespaceOrNamed(Box<str>),
    /// Only the first of this group and kind, which stands for all that Argo CD applies in wave 0.
    Custom(Box<str>),
    Never,
}

impl Packed {
    /// Packs `object`.
    pub fn new(mut object: Object) -> Self {
        let is_target =
            TargetKind::of(object.group(), object.kind()).is_some_and(TargetKind::has_webhooks);
        let is_examined = EXAMINED.contains(&object.kind());
        // These say when Argo CD applies the object's CRD.
        let marks = ["argocd.argoproj.io/hook", "argocd.argoproj.io/sync-wave", "helm.sh/hook"];
        let relevance = if is_target {
            Relevance::Target(services_of(&object))
        } else if is_critical(&object) || marks.iter().any(|it| object.annotation(it).is_some()) {
            Relevance::Always
        } else if ["RoleBinding", "Service"].contains(&object.kind()) {
            Relevance::InNamespaceOrNamed(object.namespace().into())
        } else if is_examined {
            Relevance::InNamespace(object.namespace().into())
        } else if object.group().contains('.') && !object.group().ends_with(".k8s.io") {
            Relevance::Custom(format!("{}/{}", object.group(), object.kind()).into())
        } else {
            Relevance::Never
        };
        trim(&mut object, is_target || is_examined);
        Self {
            value: object.value.to_string().into(),
            lines: json!(object.lines).to_string().into(),
            name: object.name().into(),
            is_from_a_chart: helm::has_rendered(&object),
            file: object.file,
            relevance,
        }
    }

    /// Those of `all` that matter. One that names no namespace gets `namespace`, as with kubectl.
    pub fn unpack(all: Vec<Self>, namespace: Option<&str>) -> Vec<Object> {
        let services = all.iter().flat_map(|packed| match &packed.relevance {
            Relevance::Target(services) => services.clone(),
            _ => Vec::new(),
        });
        let (namespaces, names): (BTreeSet<_>, BTreeSet<_>) =
            services.map(|[namespace, name]| (namespace, name)).unzip();
        // One is enough to show what installs them.
        let first_of_a_chart = all.iter().position(|packed| packed.is_from_a_chart);
        let mut kinds = BTreeSet::new();
        let is_beside = |own: &str| own.is_empty() || namespaces.contains(own);
        let matters = |(index, packed): &(usize, Self)| match &packed.relevance {
            _ if Some(*index) == first_of_a_chart => true,
            Relevance::Target(_) | Relevance::Always => true,
            Relevance::InNamespace(own) => is_beside(own),
            Relevance::InNamespaceOrNamed(own) => {
                is_beside(own) || names.contains(packed.name.trim_end_matches("-evenkeel"))
            }
            Relevance::Custom(kind) => kinds.insert(kind.clone()),
            Relevance::Never => false,
        };
        all.into_iter()
            .enumerate()
            .filter(matters)
            .map(|(_, packed)| packed.open(namespace))
            .collect()
    }

    fn open(self, namespace: Option<&str>) -> Object {
        // A file may nest deeper than serde_json reads.
        let deep = || Some(manifest::read("", self.value.as_bytes()).ok()?.pop()?.value);
        let value = serde_json::from_str(&self.value).ok().or_else(deep).unwrap_or_default();
        let lines = serde_json::from_str(&self.lines).unwrap_or_default();
        let mut object = Object { value, lines, file: self.file, ..Object::default() };
        let is_unplaced = object.namespace().is_empty() && EXAMINED[3..].contains(&object.kind());
        if let Some((namespace, metadata)) = namespace.zip(object.value["metadata"].as_object_mut())
            && is_unplaced
        {
            metadata.insert("namespace".into(), namespace.into());
        }
        object
    }
}

fn services_of(target: &Object) -> Vec<[String; 2]> {
    let entries = target.items("/webhooks").iter().chain([target.at("/spec/conversion/webhook")]);
    let services = entries.filter_map(|entry| entry["clientConfig"].get("service"));
    services.map(|service| ["namespace", "name"].map(|key| text(&service[key]).into())).collect()
}

fn trim(object: &mut Object, is_examined: bool) {
    let keep = |value: Option<&mut Value>, keys: &[&str]| {
        if let Some(members) = value.and_then(Value::as_object_mut) {
            members.retain(|key, _| keys.contains(&key.as_str()));
        }
    };
    let value = &mut object.value;
    value.as_object_mut().map(|members| members.remove("status"));
    keep(Some(value).filter(|_| !is_examined), &["apiVersion", "kind", "metadata"]);
    keep(object.value.get_mut("metadata"), &["annotations", "labels", "name", "namespace"]);
    let versions = object.value.pointer_mut("/spec/versions").and_then(Value::as_array_mut);
    for version in versions.into_iter().flatten() {
        keep(Some(version), &["name", "served", "storage"]);
    }
    let value = &object.value;
    object.lines.retain(|pointer, _| {
        let depth = pointer.matches('/').count();
        let is_of_a_webhook =
            pointer.starts_with("/webhooks") || pointer.starts_with("/spec/conversion");
        (depth <= 2
            || (depth <= 4 && pointer.starts_with("/spec/template/spec"))
            || (depth <= 5 && is_of_a_webhook))
            && value.pointer(pointer).is_some()
    });
}
