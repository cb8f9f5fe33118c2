//! The user's changes to objects that have been generated.

use std::collections::BTreeMap;
use std::sync::Arc;

use evenkeel_core::patch;
use evenkeel_core::text::{is_label_key, is_label_value};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::value::to_raw_value;
use serde_json::{Value, json};

use crate::error::{Error, require};

type Failure = Box<dyn std::error::Error>;

/// An edit of the objects of one kind, with its type erased.
#[derive(Clone)]
pub(super) struct Edit(Arc<Apply>);

type Apply = dyn Fn(&mut Value) -> Result<(), Failure> + Send + Sync;

/// The labels and annotations that every object gets.
#[derive(Clone, Default)]
pub(super) struct Common {
    pub labels: BTreeMap<String, String>,
    pub annotations: BTreeMap<String, String>,
}

impl Edit {
    pub fn new<K>(edit: impl Fn(&mut K) + Send + Sync + 'static) -> Self
    where
        K: kube::Resource<DynamicType = ()> + Serialize + DeserializeOwned,
    {
        Self(Arc::new(move |object: &mut Value| {
            if object["apiVersion"] != *K::api_version(&()) || object["kind"] != *K::kind(&()) {
                return Ok(());
            }
            let mut typed = K::deserialize(&*object)?;
            let before = to_raw_value(&typed)?;
            edit(&mut typed);
            // As a mutator's edit is replayed, so that what `K` does not know survives.
            let edits = patch::diff(&object.to_string(), &[], &before, &to_raw_value(&typed)?)?;
            let edits: json_patch::Patch = serde_json::from_value(json!(edits))?;
            Ok(json_patch::patch(object, &edits)?)
        }))
    }

    pub fn apply(&self, object: &mut Value) -> Result<(), Error> {
        self.0(object).map_err(|cause| {
            let (kind, name) = (&object["kind"], &object["metadata"]["name"]);
            Error::Declaration(format!(
                "the {kind} {name} does not fit the type of its edit: {cause}"
            ))
        })
    }
}

impl Common {
    pub fn check(&self) -> Result<(), Error> {
        for key in self.labels.keys().chain(self.annotations.keys()) {
            require(is_label_key(key), || {
                format!(
                    "{key:?} is no key of a label or an annotation: use one such as example.com/team"
                )
            })?;
        }
        for (key, value) in &self.labels {
            require(key != "app.kubernetes.io/name", || {
                format!("the label {key} selects the pods: set it through Webhooks::new")
            })?;
            require(is_label_value(value), || {
                format!(
                    "the label {key} cannot be {value:?}: use up to 63 letters, digits, '-', '_' and \
                     '.', with a letter or digit at each end"
                )
            })?;
        }
        Ok(())
    }

    pub fn apply(&self, object: &mut Value) {
        add_to(&mut object["metadata"], "labels", &self.labels);
        add_to(&mut object["metadata"], "annotations", &self.annotations);
    }
}

/// Adds those of `members` that the map at `field` lacks.
pub(super) fn add_to(metadata: &mut Value, field: &str, members: &BTreeMap<String, String>) {
    for (key, value) in members {
        let map = &mut metadata[field];
        if map.is_null() || map.as_object().is_some_and(|map| !map.contains_key(key)) {
            map[key] = value.clone().into();
        }
    }
}
