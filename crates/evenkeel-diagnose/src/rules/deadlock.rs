//! Webhooks that, once down, block what would bring them or the cluster back.

use std::collections::BTreeSet;

use evenkeel_core::text::listed;
use evenkeel_objects::{Match, NAME_LABEL, Object, Webhook, Workload, items};
use serde_json::json;

use super::case::Case;
use super::cycle::Cycles;
use super::needs::{
    Deadlock, Need, Scope, TO_MAKE_A_SERVICE, TO_RENEW_A_LEASE, TO_RUN_A_NODE, TO_START_A_POD,
};
use crate::finding::Code;
use crate::finding::Severity::{Error, Warning};
use crate::fix::Fix;

/// The control plane gives a renewal of its leader's lease this long.
const LEASE_TIMEOUT_SECONDS: u32 = 5;

pub(super) fn check(case: &mut Case<'_>, cycles: &Cycles) {
    let system = system_deadlock(case).or_else(|| service_deadlock(case));
    let found = [own_deadlock(case), system, cycles.deadlock(case)];
    // Each command sets the whole selector, so each must hold what the others add.
    let skipped: BTreeSet<&String> =
        found.iter().flatten().flat_map(|deadlock| &deadlock.skip).collect();
    for Deadlock { severity, code, message, skip } in found.iter().flatten() {
        let fix = match skip.is_empty() {
            true => Fix::advice("leave nodes out of its rules"),
            false => skipping(case.webhook, &skipped),
        };
        case.flag(*severity, *code, "", message, fix);
    }
    check_critical(case, &skipped);
}

/// Whether `workload` has one of the priority classes that the cluster's own pods have.
pub fn is_critical(workload: &Object) -> bool {
    workload.text("/spec/template/spec/priorityClassName").starts_with("system-")
}

/// The cluster's network and storage often run outside `kube-system`.
fn check_critical(case: &mut Case<'_>, skipped: &BTreeSet<&String>) {
    let (webhook, inventory) = (case.webhook, case.inventory);
    if !webhook.may_gate_pods() {
        return;
    }
    let kinds = ["DaemonSet", "Deployment", "StatefulSet"].into_iter();
    let is_gated = |object: &&Object| {
        let namespace = object.namespace().to_owned();
        let scope = || Scope::of_pods(inventory, &namespace, &Workload::read(object).unwrap());
        is_critical(object)
            && !["", "kube-system"].contains(&namespace.as_str())
            && !skipped.contains(&namespace)
            && scope().pods_need(webhook).0 == Match::Yes
    };
    let gated = Vec::from_iter(kinds.flat_map(|kind| inventory.everywhere(kind)).filter(is_gated));
    if gated.is_empty() {
        return;
    }
    let names = gated.iter().map(|it| format!("{} in {}", it.reference(), it.namespace()));
    let message = format!(
        "it fails closed on the pods of {}, which the cluster marks as critical, so while it is down \
         those cannot be replaced",
        listed(names, 3)
    );
    let namespaces = Vec::from_iter(gated.iter().map(|object| object.namespace().to_owned()));
    let fix = skipping(webhook, &skipped.iter().copied().chain(&namespaces).collect());
    case.flag(Warning, Code::BlocksCriticalPods, "", message, fix);
}

fn own_deadlock(case: &mut Case<'_>) -> Option<Deadlock> {
    let (webhook, inventory) = (case.webhook, case.inventory);
    let service = webhook.service().filter(|_| webhook.fails_closed)?;
    let Some(hosting) = case.hosting.filter(|hosting| !hosting.workloads.is_empty()) else {
        if Scope::bare(inventory, &service.namespace).pods_need(webhook).0 != Match::No {
            case.leave_open(
                Code::BlocksOwnPods,
                format!("which pods are behind service {service}"),
            );
        }
        return None;
    };
    for workload in hosting.servers() {
        match Scope::of(inventory, hosting, workload).pods_need(webhook) {
            (Match::Yes, Need { operation, resource, .. }) => {
                let pods = workload.object.reference();
                let message = format!(
                    "it fails closed on {operation} of {resource} for its own {pods}, so once all \
                     its pods are down none can start"
                );
                return Some(Deadlock {
                    severity: Error,
                    code: Code::BlocksOwnPods,
                    message,
                    skip: vec![service.namespace.clone()],
                });
            }
            (Match::Depends(reason), _) => case.leave_open(Code::BlocksOwnPods, reason),
            (Match::No, _) => {}
        }
    }
    None
}

fn system_deadlock(case: &mut Case<'_>) -> Option<Deadlock> {
    let webhook = case.webhook;
    let (closed, slow) = (webhook.fails_closed, webhook.timeout_seconds >= LEASE_TIMEOUT_SECONDS);
    let (severity, how, when) = match closed {
        true => (Error, "fails closed on".to_owned(), "is down"),
        false => (Warning, format!("can hold for {} s", webhook.timeout_seconds), "hangs"),
    };
    let stakes = [
        (
            closed || slow,
            "kube-system",
            &TO_RENEW_A_LEASE[..],
            "the control plane loses its leaders",
        ),
        (closed || slow, "kube-node-lease", &TO_RENEW_A_LEASE, "nodes miss their heartbeats"),
        (
            closed,
            "kube-system",
            &TO_START_A_POD,
            "the cluster's DNS and network pods cannot be replaced",
        ),
        (
            closed,
            "",
            &TO_RUN_A_NODE,
            "the cluster cannot manage its nodes, which no namespaceSelector skips",
        ),
    ];
    let mut open_question = None;
    for (_, namespace, needs, loss) in stakes.into_iter().filter(|(applies, ..)| *applies) {
        match Scope::bare(case.inventory, namespace).needs(webhook, needs) {
            (Match::Yes, Need { operation, resource, .. }) => {
                let (place, skip) = match namespace {
                    "" => (String::new(), Vec::new()),
                    _ => (
                        format!(" in {namespace}"),
                        vec!["kube-node-lease".into(), "kube-system".into()],
                    ),
                };
                let message =
                    format!("it {how} {operation} of {resource}{place}, so while it {when} {loss}");
                return Some(Deadlock { severity, code: Code::BlocksSystem, message, skip });
            }
            (Match::Depends(reason), _) => open_question = Some(reason),
            (Match::No, _) => {}
        }
    }
    case.leave_open(Code::BlocksSystem, open_question?);
    None
}

/// Nothing that runs stops, so this only stands in the way of an install or a repair.
fn service_deadlock(case: &Case<'_>) -> Option<Deadlock> {
    let (webhook, inventory) = (case.webhook, case.inventory);
    let own = case.hosting.and_then(|it| Some(Scope::of(inventory, it, it.workloads.first()?)));
    let scopes = [Some(Scope::bare(inventory, "kube-system")), own].into_iter().flatten();
    let gated = scopes.filter(|scope| scope.needs(webhook, &TO_MAKE_A_SERVICE).0 == Match::Yes);
    let skip = Vec::from_iter(BTreeSet::from_iter(gated.map(|scope| scope.namespace)));
    let message = format!(
        "it fails closed on CREATE of services in {}, so while it is down no add-on can be installed \
         there, and a lost Service cannot be made again",
        skip.join(" and ")
    );
    (webhook.fails_closed && !skip.is_empty()).then_some(Deadlock {
        severity: Warning,
        code: Code::BlocksSystem,
        message,
        skip,
    })
}

fn skipping(webhook: &Webhook, namespaces: &BTreeSet<&String>) -> Fix {
    let selector = webhook.object.at(&format!("{}/namespaceSelector", webhook.pointer));
    let mut terms = items(&selector["matchExpressions"]).to_vec();
    terms.push(json!({"key": NAME_LABEL, "operator": "NotIn", "values": namespaces}));
    let selector = json!({
        "matchLabels": selector.get("matchLabels").unwrap_or(&json!({})),
        "matchExpressions": terms,
    });
    let advice = format!(
        "skip {} with a namespaceSelector on {NAME_LABEL}, which leaves requests there unchecked",
        listed(namespaces, usize::MAX)
    );
    Fix::advice(advice).setting_on(webhook, "/namespaceSelector", selector)
}
