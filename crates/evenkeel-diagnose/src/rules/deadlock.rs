//! Webhooks that, once down, block what would bring them or the cluster back.

use std::collections::BTreeSet;

use serde_json::json;

use super::case::Case;
use super::cycle::Cycles;
use super::needs::{Deadlock, Need, Scope, TO_RENEW_A_LEASE, TO_RUN_A_NODE, TO_START_A_POD};
use crate::finding::Code;
use crate::finding::Severity::{Error, Warning};
use crate::fix::Fix;
use crate::matching::{Match, NAME_LABEL};
use crate::object::items;
use crate::webhook::Webhook;

/// The control plane gives a renewal of its leader's lease this long.
const LEASE_TIMEOUT_SECONDS: u32 = 5;

pub(super) fn check(case: &mut Case<'_>, cycles: &Cycles) {
    let system = system_deadlock(case);
    let found = [own_deadlock(case), system, cycles.deadlock(case)];
    // Each command sets the whole selector, so each must hold what the others add.
    let skipped: BTreeSet<&String> =
        found.iter().flatten().flat_map(|deadlock| &deadlock.skip).collect();
    for Deadlock { severity, code, message, skip } in found.iter().flatten() {
        let fix = match skip.is_empty() {
            true => case.or_fail_open("leave nodes out of its rules"),
            false => skipping(case.webhook, &skipped),
        };
        case.flag(*severity, *code, "", message, fix);
    }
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
    for workload in &hosting.workloads {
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

fn skipping(webhook: &Webhook, namespaces: &BTreeSet<&String>) -> Fix {
    let selector = webhook.object.at(&format!("{}/namespaceSelector", webhook.pointer));
    let mut terms = items(&selector["matchExpressions"]).to_vec();
    terms.push(json!({"key": NAME_LABEL, "operator": "NotIn", "values": namespaces}));
    let selector = json!({
        "matchLabels": selector.get("matchLabels").unwrap_or(&json!({})),
        "matchExpressions": terms,
    });
    let listed = Vec::from_iter(namespaces.iter().map(|name| name.as_str())).join(", ");
    Fix::advice(format!("skip {listed} with a namespaceSelector on {NAME_LABEL}")).setting_on(
        webhook,
        "/namespaceSelector",
        selector,
    )
}
