//! The patches that hand a cluster's webhooks to a program outside it, and hand them back.
//!
//! All that it takes to undo them is kept in the cluster, so a later run can do that for one that was
//! killed.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::write::set_condition;
use crate::guard;
use crate::patch::member_path;
use crate::registration::{self, Entry, LAPTOP_MARK, TargetKind};

/// The field manager of these patches.
pub const FIELD_MANAGER: &str = "evenkeel-laptop";

/// How the annotations start with which an outside injector would overwrite the laptop's bundle.
const INJECTORS: [&str; 2] = ["cert-manager.io/inject-", "service.beta.openshift.io/inject-"];

/// What a CRD was like before it was taken over.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Saved {
    conversion: Value,
    annotations: BTreeMap<String, Value>,
    was_absent: bool,
}

/// Turns the webhooks of a `configuration` off, or on again.
pub fn switch(kind: TargetKind, configuration: &Value, is_on: bool) -> Vec<Value> {
    let entries = Entry::all_in(kind, configuration).unwrap_or_default();
    let switched = entries.iter().filter(|placed| placed.entry.name != guard::NAME);
    switched
        .filter_map(|it| set_condition(it, LAPTOP_MARK, (!is_on).then(|| "false".into())))
        .collect()
}

/// Notes what `crd` is like, and has it converted at `url`, if it is to be converted.
pub fn take(crd: &Value, url: Option<&str>, was_absent: bool) -> Vec<Value> {
    let mut operations = Vec::new();
    if saved(crd).is_none() && (url.is_some() || was_absent) {
        let mut annotations =
            crd["metadata"]["annotations"].as_object().cloned().unwrap_or_default();
        let mut set_aside = BTreeMap::from_iter(annotations.clone());
        set_aside.retain(|key, _| INJECTORS.iter().any(|start| key.starts_with(start)));
        annotations.retain(|key, _| !set_aside.contains_key(key));
        let conversion = crd["spec"]["conversion"].clone();
        let saved = Saved { conversion, annotations: set_aside, was_absent };
        annotations.insert(LAPTOP_MARK.into(), json!(saved).to_string().into());
        operations.push(add("/metadata/annotations", annotations.into()));
    }
    if url.is_some() && url != converting_url(crd) {
        let webhook = json!({"conversionReviewVersions": ["v1"], "clientConfig": {"url": url}});
        operations
            .push(add("/spec/conversion", json!({"strategy": "Webhook", "webhook": webhook})));
    }
    operations
}

/// Undoes [`take`]. A conversion that someone has set since then stays.
pub fn give_back(crd: &Value) -> Vec<Value> {
    let Some(Saved { conversion, annotations, .. }) = saved(crd) else { return Vec::new() };
    let annotation = |key: &str| member_path("/metadata/annotations", key);
    let mut operations = vec![json!({"op": "remove", "path": annotation(LAPTOP_MARK)})];
    operations.extend(annotations.into_iter().map(|(key, value)| add(&annotation(&key), value)));
    operations.extend(converting_url(crd).map(|_| add("/spec/conversion", conversion)));
    operations
}

/// Whether a laptop has created `crd`, and no installer has applied it since.
pub fn has_created(crd: &Value) -> bool {
    let is_ours = |writer: &Value| {
        writer["subresource"] == "status"
            || [FIELD_MANAGER, registration::FIELD_MANAGER]
                .iter()
                .any(|it| writer["manager"] == *it)
    };
    let mut writers = crd["metadata"]["managedFields"].as_array().into_iter().flatten();
    writers.all(is_ours) && saved(crd).is_some_and(|saved| saved.was_absent)
}

/// Whether a laptop that is not at `url` answers for `object`.
pub fn is_anothers(kind: TargetKind, object: &Value, url: &str) -> bool {
    let entries = Entry::all_in(kind, object).unwrap_or_default();
    let mut urls = entries.iter().filter_map(|placed| placed.entry.client_config.url.as_deref());
    urls.any(|its| !its.starts_with(&format!("{url}/")))
}

/// The namespace of the pods that an installed `configuration` calls.
pub fn namespace_of(kind: TargetKind, configuration: &Value) -> Option<String> {
    let entries = Entry::all_in(kind, configuration).ok()?;
    entries.into_iter().find_map(|placed| Some(placed.entry.client_config.service?.namespace))
}

fn saved(crd: &Value) -> Option<Saved> {
    serde_json::from_str(crd["metadata"]["annotations"][LAPTOP_MARK].as_str()?).ok()
}

fn converting_url(crd: &Value) -> Option<&str> {
    crd["spec"]["conversion"]["webhook"]["clientConfig"]["url"].as_str()
}

fn add(path: &str, value: Value) -> Value {
    json!({"op": "add", "path": path, "value": value})
}
