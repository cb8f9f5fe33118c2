//! Made-up objects that are valid and defaulted. Handlers count on that, since the API server shows
//! them no other kind.

mod built_in;

use serde_json::{Map, Value, json};

use self::built_in::BuiltIn;
use crate::registration::{Labels, Selector};

/// The name of every made-up object.
pub const NAME: &str = "evenkeel-probe";

/// The label of every made-up object.
pub const LABEL: &str = "evenkeel.dev/probe";

const NAMESPACE_LABEL: &str = "kubernetes.io/metadata.name";
const UID: &str = "00000000-0000-4000-8000-6f626a656374";
const TIME: &str = "2025-01-01T00:00:00Z";

/// As in the Go type. A custom resource has its members sorted instead.
const METADATA_ORDER: [&str; 12] = [
    "name",
    "generateName",
    "namespace",
    "uid",
    "resourceVersion",
    "generation",
    "creationTimestamp",
    "labels",
    "annotations",
    "ownerReferences",
    "finalizers",
    "managedFields",
];

/// A resource, in one version.
#[derive(Debug, Clone, PartialEq)]
#[expect(missing_docs, reason = "named as in a review")]
pub struct Subject {
    pub group: String,
    pub version: String,
    pub resource: String,
    pub kind: String,
    pub is_namespaced: bool,
}

/// One made-up object.
#[derive(Debug, Clone, PartialEq)]
pub struct Specimen {
    /// What it is an object of.
    pub subject: Subject,
    /// Without the metadata that the API server gives it.
    object: Value,
}

/// How far an object has come, which decides its metadata.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Stage {
    Submitted,
    Prepared,
    Stored,
}

impl Subject {
    /// As in an object.
    pub fn api_version(&self) -> String {
        format!("{}/{}", self.group, self.version).trim_start_matches('/').into()
    }

    fn built_in(&self) -> Option<&'static BuiltIn> {
        let api_version = self.api_version();
        built_in::ALL.iter().find(|it| it.api_version == api_version && it.kind == self.kind)
    }
}

impl Specimen {
    /// One of each built-in kind that has one, in the namespace `default`.
    pub fn built_in() -> impl Iterator<Item = Self> {
        built_in::ALL.iter().filter_map(|row| {
            let (group, version) = row.api_version.split_once('/').unwrap_or(("", row.api_version));
            Self::of_built_in(&Subject {
                group: group.into(),
                version: version.into(),
                resource: row.resource.into(),
                kind: row.kind.into(),
                is_namespaced: row.is_namespaced,
            })
        })
    }

    /// That of `subject`, if it is such a kind.
    pub fn of_built_in(subject: &Subject) -> Option<Self> {
        let members = serde_json::from_str(&format!("{{{}}}", subject.built_in()?.body())).ok()?;
        Some(Self::new(subject.clone(), members))
    }

    /// A custom resource with the members of `example`, which must be valid and defaulted.
    pub fn new(subject: Subject, mut example: Map<String, Value>) -> Self {
        example.insert("apiVersion".into(), subject.api_version().into());
        example.insert("kind".into(), subject.kind.clone().into());
        Self { subject, object: example.into() }.placed("default", Labels::new())
    }

    /// The same in `namespace`, with these `labels`. A Namespace takes its name from them, if they
    /// give one.
    #[must_use]
    pub fn placed(mut self, namespace: &str, mut labels: Labels) -> Self {
        let mut metadata = json!({"name": NAME});
        labels.insert(LABEL.into(), "true".into());
        if self.subject.is_namespaced {
            metadata["namespace"] = namespace.into();
        } else if self.is_a_namespace() {
            metadata["name"] =
                labels.entry(NAMESPACE_LABEL.into()).or_insert(NAME.into()).clone().into();
        }
        metadata["labels"] = json!(labels);
        self.object["metadata"] = metadata;
        self
    }

    /// The same with an annotation, which it otherwise lacks.
    #[must_use]
    pub fn annotated(mut self) -> Self {
        self.object["metadata"]["annotations"] = json!({LABEL: "true"});
        self
    }

    /// The same where a webhook's selectors take it, if they can. No namespace's labels are known,
    /// but any namespace may have had any.
    pub fn selected_by(self, namespaces: &Selector, objects: &Selector) -> Option<Self> {
        let mut labels = objects.example();
        let mut namespace_labels = namespaces.example();
        let named = namespace_labels.get(NAMESPACE_LABEL).cloned();
        if self.is_a_namespace() {
            labels.append(&mut namespace_labels);
        }
        let is_taken = |name: &&str| {
            let labels = Labels::from([(NAMESPACE_LABEL.into(), (*name).into())]);
            namespaces.terms(&labels).all(|(key, holds)| holds || key != NAMESPACE_LABEL)
        };
        let namespace =
            named.as_deref().into_iter().chain(["default", "kube-public"]).find(is_taken)?;
        let placed = self.placed(namespace, labels);
        let labels = serde_json::from_value(placed.object["metadata"]["labels"].clone()).ok()?;
        objects.selects(&labels).then_some(placed)
    }

    /// The object as a client creates it, in any cluster.
    pub fn to_create(&self) -> Value {
        let mut object = self.object.clone();
        if let Some(row) = self.subject.built_in() {
            object.as_object_mut().map(|members| members.remove("status"));
            if let Some(spec) = object.get_mut("spec").and_then(Value::as_object_mut) {
                spec.retain(|name, _| !row.filled_in.contains(&name.as_str()));
            }
        }
        object
    }

    /// The same after a mutator's `change`, unless it would then need defaults that only the API
    /// server knows.
    pub(super) fn changed(&self, change: impl FnOnce(&mut Value) -> bool) -> Option<Self> {
        let mut object = self.object.clone();
        if !change(&mut object) || !object["metadata"].is_object() {
            return None;
        }
        let mut with_old_metadata = object.clone();
        with_old_metadata["metadata"] = self.object["metadata"].clone();
        let is_whole = self.subject.built_in().is_none() || with_old_metadata == self.object;
        is_whole.then(|| Self { subject: self.subject.clone(), object })
    }

    pub(super) fn name(&self) -> &str {
        self.object["metadata"]["name"].as_str().unwrap_or_default()
    }

    /// The namespace of a request for it, which for a Namespace is its own name.
    pub(super) fn namespace(&self) -> &str {
        if self.is_a_namespace() {
            return self.name();
        }
        self.object["metadata"]["namespace"].as_str().unwrap_or_default()
    }

    /// As the API server writes it at `stage`.
    pub(super) fn to_json(&self, stage: Stage) -> String {
        let mut object = self.object.clone();
        let metadata = &mut object["metadata"];
        if stage != Stage::Submitted {
            metadata["uid"] = UID.into();
            metadata["generation"] = 1.into();
            metadata["creationTimestamp"] = TIME.into();
        }
        if stage == Stage::Stored {
            metadata["resourceVersion"] = "1".into();
        }
        let owner = format!(
            r#"[{{"manager":"{NAME}","operation":"Update","apiVersion":{},"time":"{TIME}","fieldsType":"FieldsV1","fieldsV1":{{"f:metadata":{{"f:labels":{{".":{{}},"f:{LABEL}":{{}}}}}}}}}}]"#,
            json!(self.subject.api_version())
        );
        let Some(row) = self.subject.built_in() else {
            metadata["managedFields"] = serde_json::from_str(&owner).unwrap_or_default();
            return object.to_string();
        };
        let member = |name: &str| match name {
            "managedFields" => Some(format!(r#""{name}":{owner}"#)),
            _ => Some(format!(r#""{name}":{}"#, metadata.get(name)?)),
        };
        let metadata = Vec::from_iter(METADATA_ORDER.into_iter().filter_map(member)).join(",");
        let BuiltIn { kind, api_version, .. } = row;
        format!(
            r#"{{"kind":"{kind}","apiVersion":"{api_version}","metadata":{{{metadata}}},{}}}"#,
            row.body()
        )
    }

    fn is_a_namespace(&self) -> bool {
        self.subject.group.is_empty() && self.subject.resource == "namespaces"
    }
}
