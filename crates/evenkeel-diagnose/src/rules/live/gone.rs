//! A Service that is missing or selects nothing: was it mistyped, or has it been uninstalled?

use std::collections::BTreeSet;

use crate::hosting::Hosting;
use evenkeel_core::registration::{ServiceRef, TargetKind};
use evenkeel_core::text::listed;
use evenkeel_objects::{Inventory, Object, Webhook, Workload};
use serde_json::{Value, json};

use crate::fix::Fix;
use crate::rules::case::Case;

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

const WORKLOADS: [&str; 3] = ["Deployment", "StatefulSet", "DaemonSet"];

/// The way out for a webhook whose Service does not exist.
pub(super) fn without_service(case: &Case<'_>) -> Option<Fix> {
    let (webhook, inventory) = (case.webhook, case.inventory);
    let service = webhook.service()?;
    let has_port = |other: &&Object| other.service_port(service.port()).is_some();
    let namesakes = inventory.everywhere("Service").filter(|other| other.name() == service.name);
    let neighbours = inventory.all("Service", &service.namespace);
    let kin = neighbours.filter(|other| are_kin(other.name(), &service.name));
    let others = Vec::from_iter(namesakes.chain(kin).filter(has_port));
    if !others.is_empty() {
        // Another install's Service would get this one's objects, so the choice is the admin's.
        let names = others.iter().map(|other| format!("{}/{}", other.namespace(), other.name()));
        let advice =
            format!("create the Service, or correct its name: there is {}", listed(names, 3));
        return Some(Fix::advice(advice));
    }
    match likely_servers(service, None, inventory).first() {
        Some(server) => Some(Fix::advice(format!(
            "create the Service again, since {} is still there",
            server.object.reference()
        ))),
        None => can_tell(service, inventory).then(|| unregistering(webhook)),
    }
}

/// What is wrong with a Service that selects no workload and no pod, and the way out.
pub(super) fn without_workload(case: &Case<'_>, hosting: &Hosting<'_>) -> Option<(String, Fix)> {
    let (service, inventory) = (hosting.reference, case.inventory);
    let selector = hosting.service.labels("/spec/selector");
    if selector.is_empty() {
        let message =
            format!("service {service} has no selector, and nothing has given it endpoints");
        return Some((message, Fix::advice("give it a selector, or an EndpointSlice")));
    }
    let servers = likely_servers(service, Some(hosting), inventory);
    let Some(server) = servers.first() else {
        let message = format!("no workload is behind service {service}, as after an uninstall");
        return can_tell(service, inventory).then(|| (message, unregistering(case.webhook)));
    };
    let message = format!(
        "the selector of service {service} matches no pod, and not those of {}",
        listed(servers.iter().map(|it| it.object.reference()), 3)
    );
    let labels = server.object.at("/spec/selector/matchLabels");
    let fix = Fix::advice("if the webhook runs there, select those pods. If not, install it again");
    let has_port = hosting.target_port().is_some_and(|port| server.port(port).is_some());
    match servers.len() == 1 && has_port && labels.is_object() {
        true => Some((message, fix.setting(hosting.service, "/spec/selector", labels.clone()))),
        false => Some((message, fix)),
    }
}

fn can_tell(service: &ServiceRef, inventory: &Inventory) -> bool {
    WORKLOADS.iter().all(|kind| inventory.is_complete(kind, &service.namespace))
}

/// The workloads beside the Service that are named like it, or have one of the labels that it selects.
fn likely_servers<'a>(
    service: &ServiceRef,
    hosting: Option<&Hosting<'_>>,
    inventory: &'a Inventory,
) -> Vec<Workload<'a>> {
    let selector = hosting.map(|it| it.service.labels("/spec/selector")).unwrap_or_default();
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
fn are_kin(name: &str, other: &str) -> bool {
    let (own, theirs) = (BTreeSet::from_iter(words(name)), BTreeSet::from_iter(words(other)));
    name == other
        || (!own.is_disjoint(&theirs) && (own.is_subset(&theirs) || theirs.is_subset(&own)))
}

fn words(name: &str) -> impl Iterator<Item = &str> {
    name.split('-').filter(|word| !COMMON_WORDS.contains(word))
}

/// Takes out every webhook of its object that calls the same Service.
fn unregistering(webhook: &Webhook) -> Fix {
    let target = &*webhook.object;
    if webhook.kind == TargetKind::Crd {
        let advice = "install it again. If it is gone for good, this command turns conversion off. That \
                      converts nothing: each object is read as it is stored, and a write then loses \
                      the fields that the version in use lacks. Do not delete the CRD unless you mean \
                      to delete all its objects";
        return Fix::advice(advice).setting(
            target,
            "/spec/conversion",
            json!({"strategy": "None"}),
        );
    }
    let own = &target.at(&webhook.pointer)["clientConfig"]["service"];
    let calls_another = |entry: &&Value| {
        ["namespace", "name"].iter().any(|key| entry["clientConfig"]["service"][key] != own[key])
    };
    let entries = target.items("/webhooks");
    let kept = Vec::from_iter(entries.iter().filter(calls_another));
    let advice = |what: &str| {
        format!(
            "install it again. If it is gone for good, this command deletes {what}, after which \
             these requests go unchecked"
        )
    };
    if kept.is_empty() {
        return Fix::advice(advice("the configuration")).deleting(target);
    }
    let names = Vec::from_iter((0..entries.len()).map(|index| format!("/webhooks/{index}/name")));
    Fix::advice(advice("its webhooks")).setting_if(target, &names, "/webhooks", json!(kept))
}
