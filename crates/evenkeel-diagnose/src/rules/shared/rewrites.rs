//! Fields that writers fight over.

use std::collections::{BTreeMap, BTreeSet};

use evenkeel_core::registration::TargetKind;
use evenkeel_objects::{OWNERS, Object, Owner, Webhook, text};
use serde_json::{Value, json};

use crate::rule::{Case, Fix};

/// AKS's controller, which adds terms to each `namespaceSelector`.
pub const ENFORCER: &str = "admissionsenforcer";
const ENFORCER_OFF: &str = "admissions.enforcer/disabled";

pub const BUNDLE: &str = "clientConfig.caBundle";

/// The changes to one field.
#[derive(Default)]
pub struct History<'a> {
    /// The first is from before any change.
    pub values: Vec<&'a Value>,
    pub writers: BTreeSet<&'a str>,
}

impl History<'_> {
    /// What is said of the field.
    pub fn summary(&self) -> String {
        let writers = Vec::from_iter(self.writers.iter().copied()).join(" and ");
        format!("was rewritten {} times while it was watched, by {writers}", self.values.len() - 1)
    }
}

/// By the name of each field that has changed.
pub fn histories<'a>(case: &Case<'a>) -> BTreeMap<String, History<'a>> {
    let webhook = case.webhook;
    let mut histories = BTreeMap::new();
    let mut before = fields(webhook, &webhook.object);
    for revision in case.evidence().into_iter().flat_map(|evidence| &evidence.revisions) {
        let after = fields(webhook, revision);
        for field in BTreeSet::from_iter(before.keys().chain(after.keys())) {
            let [old, new] =
                [&before, &after].map(|it| it.get(field).copied().unwrap_or(&Value::Null));
            if old != new {
                let history: &mut History<'_> = histories.entry(field.clone()).or_default();
                history.values.extend(history.values.is_empty().then_some(old));
                history.values.push(new);
                history.writers.insert(writer(webhook, revision, field));
            }
        }
        before = after;
    }
    histories
}

/// The webhook's fields in one revision of its object, with those of `clientConfig` one by one.
fn fields<'a>(webhook: &Webhook, object: &'a Object) -> BTreeMap<String, &'a Value> {
    let members = |value: &'a Value| value.as_object().into_iter().flatten();
    let entry = match webhook.kind {
        TargetKind::Crd => Some(object.at(&webhook.pointer)),
        _ => object.items("/webhooks").iter().find(|entry| entry["name"] == webhook.name),
    };
    let entry = entry.unwrap_or(&Value::Null);
    let of_crd = members(object.at("/spec")).filter(|(key, _)| *key != "conversion");
    let outer = members(entry).chain(of_crd).filter(|(key, _)| *key != "clientConfig");
    let inner =
        members(&entry["clientConfig"]).map(|(key, it)| (format!("clientConfig.{key}"), it));
    outer.map(|(key, value)| (key.clone(), value)).chain(inner).collect()
}

/// A change takes the field from its other owners. A removal leaves no trace of who made it.
fn writer<'a>(webhook: &Webhook, revision: &'a Object, field: &str) -> &'a str {
    let owners = Owner::all(webhook, revision).into_iter().filter(|owner| owner.owns(field));
    let of_spec = || {
        let mut entries = revision.items(OWNERS).iter();
        entries.find(|it| !it["fieldsV1"]["f:spec"][format!("f:{field}")].is_null())
    };
    (owners.max_by_key(|owner| owner.time).map(|owner| owner.manager))
        .or_else(|| of_spec().map(|entry| text(&entry["manager"])))
        .unwrap_or("a writer that removes it")
}

pub fn turning_off_the_enforcer(target: &Object) -> Fix {
    let fix = Fix::advice(format!(
        "set the annotation {ENFORCER_OFF} to \"true\", in the manifest too, and skip kube-system \
         yourself"
    ));
    let annotations = "/metadata/annotations";
    if target.at(annotations).is_null() {
        return fix.setting(target, annotations, json!({ENFORCER_OFF: "true"}));
    }
    let pointer = format!("{annotations}/{}", ENFORCER_OFF.replace('/', "~1"));
    fix.setting(target, &pointer, "true".into())
}
