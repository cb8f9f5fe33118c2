//! Fields that writers fight over while they are watched.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use evenkeel_core::pki::Bundle;
use evenkeel_core::registration::{ClientConfig, TargetKind};
use evenkeel_objects::{OWNERS, Object, Owner, Webhook, text};
use serde_json::Value;

use super::owners::settling;
use crate::finding::Code;
use crate::finding::Severity::{Error, Warning};
use crate::fix::Fix;
use crate::rules::case::Case;

const BUNDLE: &str = "clientConfig.caBundle";

/// The changes to one field.
#[derive(Default)]
struct History<'a> {
    /// The first is from before any change.
    values: Vec<&'a Value>,
    writers: BTreeSet<&'a str>,
}

pub(super) fn check(case: &mut Case<'_>, revisions: &[Arc<Object>]) {
    for (field, History { values, writers }) in histories(case.webhook, revisions) {
        let (times, writers) = (values.len() - 1, Vec::from_iter(writers));
        let rewritten = format!(
            "was rewritten {times} times while it was watched, by {}",
            writers.join(" and ")
        );
        // One displacement is a change of CA, and one return a change of mind. Two are a fight.
        let returns = (1..values.len()).filter(|&at| values[..at].contains(&values[at]));
        if field == BUNDLE && values.windows(2).filter(|it| displaces(it[0], it[1])).count() >= 2 {
            let message =
                format!("its caBundle {rewritten}, and calls fail whenever the wrong one wins");
            let fix = Fix::advice("leave caBundle to one writer, with one CA");
            case.flag(Error, Code::ContestedCaBundle, "", message, fix);
        } else if field != BUNDLE && returns.count() >= 2 {
            let message = format!("its {field} {rewritten}, each undoing what was there");
            let fix = settling(&case.webhook.object, &writers);
            case.flag(Warning, Code::ContestedField, "", message, fix);
        }
    }
}

fn histories<'a>(
    webhook: &'a Webhook,
    revisions: &'a [Arc<Object>],
) -> BTreeMap<String, History<'a>> {
    let (mut histories, mut before) = (BTreeMap::new(), fields(webhook, &webhook.object));
    for revision in revisions {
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

/// Whether a certificate of the `old` bundle is gone from the `new`.
fn displaces(old: &Value, new: &Value) -> bool {
    let [old, new]: [Bundle; 2] = [old, new].map(|encoded| {
        let config = ClientConfig { ca_bundle: text(encoded).into(), ..ClientConfig::default() };
        config.bundle().unwrap_or_default()
    });
    old.iter().any(|root| !new.contains(root))
}
