//! Tells a Service that was mistyped from one whose program has been uninstalled.

use std::collections::BTreeSet;

use evenkeel_core::registration::{Labels, ServiceRef, TargetKind};
use evenkeel_objects::{Inventory, Kind, Webhook, Workload};
use serde_json::{Value, json};

use super::stored::turning_conversion_off;
use crate::fix::Consent;
use crate::rule::Fix;

/// Words that the names of unrelated projects share.
const COMMON_WORDS: [&str; 9] = [
    "admission",
    "controller",
    "k8s",
    "kube",
    "manager",
    "operator",
    "server",
    "service",
    "webhook",
];

/// Whether a workload beside `service` would have been seen.
pub fn can_tell(service: &ServiceRef, inventory: &Inventory) -> bool {
    Kind::workloads().all(|kind| inventory.is_complete(kind.name, &service.namespace))
}

/// The workloads beside the Service that are named like it, or have one of the labels that it selects.
pub fn likely_servers<'a>(
    service: &ServiceRef,
    selector: &Labels,
    inventory: &'a Inventory,
) -> Vec<Workload<'a>> {
    let is_telling = |value: &str| words(value).next().is_some();
    let mut workloads = inventory.workloads(&service.namespace);
    workloads.retain(|workload| {
        are_kin(workload.object.name(), &service.name)
            || selector
                .iter()
                .any(|(key, it)| is_telling(it) && workload.labels.get(key) == Some(it))
    });
    workloads
}

/// Whether one name only adds to the other, as `shop-webhook-service` does to `shop-controller-manager`.
/// `acme-shop` and `acme-policy` are no kin.
pub fn are_kin(name: &str, other: &str) -> bool {
    let own = BTreeSet::from_iter(words(name));
    let theirs = BTreeSet::from_iter(words(other));
    name == other
        || (!own.is_disjoint(&theirs) && (own.is_subset(&theirs) || theirs.is_subset(&own)))
}

/// Whether they differ only in words that any project has.
pub fn are_namesakes(name: &str, other: &str) -> bool {
    name == other || (words(name).next().is_some() && words(name).eq(words(other)))
}

fn words(name: &str) -> impl Iterator<Item = &str> {
    name.split('-').filter(|word| !COMMON_WORDS.contains(word))
}

/// Takes out every webhook of its object that calls the same Service. `first` is the advice that comes before.
pub fn unregistering(webhook: &Webhook, first: &str) -> Fix {
    let target = &*webhook.object;
    if webhook.kind == TargetKind::Crd {
        let advice = format!(
            "{first}. If it is gone for good, this command turns conversion off. That \
                      converts nothing: each object is read as it is stored, and a write then loses \
                      the fields that the version in use lacks. Do not delete the CRD unless you mean \
                      to delete all its objects"
        );
        return turning_conversion_off(target, &advice).needing(Consent::LastResort);
    }
    let own = &target.at(&webhook.pointer)["clientConfig"]["service"];
    let calls_another = |entry: &&Value| {
        ["namespace", "name"].iter().any(|key| entry["clientConfig"]["service"][key] != own[key])
    };
    let entries = target.items("/webhooks");
    let kept = Vec::from_iter(entries.iter().filter(calls_another));
    let advice = |what: &str| {
        format!(
            "{first}. If it is gone for good, this command deletes {what}, after which \
             these requests go unchecked"
        )
    };
    if kept.is_empty() {
        return Fix::advice(advice("the configuration")).deleting(target);
    }
    let names = Vec::from_iter((0..entries.len()).map(|index| format!("/webhooks/{index}/name")));
    let fix = Fix::advice(advice("its webhooks")).needing(Consent::Delete);
    fix.setting_if(target, &names, "/webhooks", json!(kept))
}
