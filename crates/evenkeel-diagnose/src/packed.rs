//! Holds the objects of a large input as text, until it is known which of them the rules look at. A
//! parsed object takes up to twenty times the room.

use std::collections::BTreeSet;
use std::sync::Arc;

use evenkeel_core::olm::barrier;
use evenkeel_core::registration::TargetKind;
use evenkeel_objects::{Installer, Object, SCHEMA_NOTES, helm, manifest, olm, text};
use serde_json::{Value, json};

use crate::reads::Scope;
use crate::rule::Topic;
use crate::rules::RULES;

/// An object from a file, without what no rule reads.
pub struct Packed {
    /// Each as JSON.
    value: Box<str>,
    lines: Box<str>,
    file: Option<Arc<str>>,
    /// The namespace and the name of each Service that it calls.
    services: Vec<[String; 2]>,
    is_always_read: bool,
    /// Its namespace, if it is read beside a webhook's Service.
    read_in: Option<Box<str>>,
    /// Its name, if it is read when that is a Service's, since it may be in the wrong namespace.
    read_as: Option<Box<str>>,
    /// Its group and kind, if a CRD defines that. The first stands for all that Argo CD applies in wave 0.
    custom_kind: Option<Box<str>>,
    is_from_a_chart: bool,
    is_a_csv: bool,
}

impl Packed {
    /// Packs `object`.
    pub fn new(mut object: Object) -> Self {
        let group = object.group();
        let is_target = TargetKind::of(group, object.kind()).is_some_and(TargetKind::has_webhooks);
        let scopes = scopes_of(&object);
        let is_a_csv = olm::is_a_csv(&object);
        let is_always_read = is_target
            || is_a_csv
            || scopes.contains(&Scope::Cluster)
            || (scopes.contains(&Scope::Critical) && object.is_critical())
            || Installer::is_scheduled(&object);
        let is_custom = group.contains('.') && !group.ends_with(".k8s.io") && !is_always_read;
        let custom_kind = is_custom.then(|| format!("{group}/{}", object.kind()).into());
        let is_read_whole = scopes.contains(&Scope::Cluster) || scopes.contains(&Scope::Near);
        if object.kind() == "CustomResourceDefinition" {
            object.note_schemas();
        }
        if !is_a_csv {
            trim(&mut object, is_target || is_read_whole);
        }
        Self {
            value: object.value.to_string().into(),
            lines: json!(object.lines).to_string().into(),
            services: if is_target { services_of(&object) } else { Vec::new() },
            is_always_read,
            read_in: scopes.contains(&Scope::Near).then(|| object.namespace().into()),
            read_as: scopes.contains(&Scope::Namesakes).then(|| object.name().into()),
            custom_kind,
            is_from_a_chart: helm::has_rendered(&object),
            is_a_csv,
            file: object.file,
        }
    }

    /// Those of `all` that matter. One that names no namespace gets `namespace`, as with kubectl.
    pub fn unpack(all: Vec<Self>, namespace: Option<&str>) -> Vec<Object> {
        let services = all.iter().flat_map(|packed| packed.services.clone());
        let (namespaces, names): (BTreeSet<_>, BTreeSet<_>) =
            services.map(|[namespace, name]| (namespace, name)).unzip();
        // One is enough to show what installs them.
        let first_of_a_chart = all.iter().position(|packed| packed.is_from_a_chart);
        // OLM puts all of a bundle in one namespace, whichever an object names.
        let has_a_bundle = all.iter().any(|packed| packed.is_a_csv);
        let mut kinds = BTreeSet::new();
        let mut objects = Vec::new();
        for (index, packed) in all.into_iter().enumerate() {
            let is_first_of_its_kind =
                packed.custom_kind.clone().is_some_and(|it| kinds.insert(it));
            let is_near = packed
                .read_in
                .as_deref()
                .is_some_and(|it| has_a_bundle || it.is_empty() || namespaces.contains(it));
            let name = packed.read_as.as_deref().map(|name| name.trim_end_matches("-evenkeel"));
            if packed.is_always_read
                || is_near
                || name.is_some_and(|name| names.contains(name))
                || is_first_of_its_kind
                || Some(index) == first_of_a_chart
            {
                objects.push(packed.open(namespace));
            }
        }
        objects
    }

    /// The namespaces of the Services that it calls.
    pub fn called_namespaces(&self) -> impl Iterator<Item = &str> {
        self.services.iter().map(|[namespace, _]| namespace.as_str())
    }

    /// The object. If it names no namespace and needs one, it gets `namespace`.
    pub fn open(self, namespace: Option<&str>) -> Object {
        // A file may nest deeper than serde_json reads.
        let deep = || Some(manifest::read("", self.value.as_bytes()).ok()?.pop()?.value);
        let value = serde_json::from_str(&self.value).ok().or_else(deep).unwrap_or_default();
        let mut object = Object::live(value);
        object.lines = serde_json::from_str(&self.lines).unwrap_or_default();
        object.file = self.file;
        let is_unplaced = object.namespace().is_empty() && self.read_in.is_some();
        if let Some((namespace, metadata)) = namespace.zip(object.value["metadata"].as_object_mut())
            && is_unplaced
        {
            metadata.insert("namespace".into(), namespace.into());
        }
        object
    }
}

/// Where the rules of `lint` look for objects of its kind.
fn scopes_of(object: &Object) -> Vec<Scope> {
    let Some(kind) = object.row() else { return Vec::new() };
    let reads = RULES.iter().filter(|rule| rule.topic != Topic::Doctor).flat_map(|rule| rule.reads);
    reads.filter(|read| read.takes(kind)).map(|read| read.scope).collect()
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
    keep(
        object.value.get_mut("metadata"),
        &["annotations", "labels", "name", "namespace", "ownerReferences"],
    );
    let versions = object.value.pointer_mut("/spec/versions").and_then(Value::as_array_mut);
    for version in versions.into_iter().flatten() {
        let barred = barrier::schema_alone(version);
        keep(
            Some(version),
            &[&["name", "served", "storage", "deprecated"], &SCHEMA_NOTES[..]].concat(),
        );
        if let Some(schema) = barred {
            version["schema"] = schema;
        }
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
