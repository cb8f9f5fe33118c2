//! Webhooks that, once down, block what would bring them or the cluster back.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::Case;
use crate::audit::Severity::{Error, Warning};
use crate::audit::backend::Backend;
use crate::audit::matching::NAME_LABEL;
use crate::audit::{Call, Code, Fix, Inventory, Labels, Match, Webhook};

/// A request that must succeed: its operation, group and resource, and whether its object has the
/// pod's labels.
type Need = (&'static str, &'static str, &'static str, bool);

/// What it takes for a new pod to run and get calls.
const TO_START_A_POD: [Need; 5] = [
    ("CREATE", "", "pods", true),
    ("CREATE", "", "pods/binding", false),
    ("CREATE", "", "serviceaccounts/token", false),
    ("UPDATE", "", "pods/status", true),
    ("UPDATE", "discovery.k8s.io", "endpointslices", false),
];
const TO_RENEW_A_LEASE: [Need; 1] = [("UPDATE", "coordination.k8s.io", "leases", false)];
const TO_RUN_A_NODE: [Need; 3] = [
    ("CREATE", "", "nodes", false),
    ("UPDATE", "", "nodes", false),
    ("UPDATE", "", "nodes/status", false),
];

/// The control plane gives a renewal of its leader's lease this long.
const LEASE_TIMEOUT_SECONDS: u32 = 5;

pub(super) fn check(case: &mut Case<'_>, cycles: &Cycles<'_>) {
    check_own_pods(case);
    check_system(case);
    if let Some((other, namespace)) = cycles.partner.get(&case.index) {
        let message = format!(
            "it gates the pods of service {other}, whose webhooks in turn gate its own, so if both are down neither can start"
        );
        case.flag(Error, Code::AdmissionCycle, "", message, skipping(case.webhook, &[namespace]));
    }
}

fn check_own_pods(case: &mut Case<'_>) {
    let Some(service) = case.webhook.service().filter(|_| case.webhook.fails_closed) else {
        return;
    };
    let workloads = case.backend.map_or(&[][..], |backend| &backend.workloads);
    if workloads.is_empty() {
        let (verdict, _) =
            gate(case.webhook, case.inventory, &service.namespace, &Labels::new(), &TO_START_A_POD);
        if verdict != Match::No {
            case.leave_open(
                Code::BlocksOwnPods,
                format!("which pods are behind service {service}"),
            );
        }
    }
    for workload in workloads {
        match gate(
            case.webhook,
            case.inventory,
            &service.namespace,
            &workload.labels,
            &TO_START_A_POD,
        ) {
            (Match::Yes, request) => {
                let pods = workload.object.reference();
                let message = format!(
                    "it fails closed on {request} for its own {pods}, so once all its pods are down none can start"
                );
                return case.flag(
                    Error,
                    Code::BlocksOwnPods,
                    "",
                    message,
                    skipping(case.webhook, &[&service.namespace]),
                );
            }
            (Match::Depends(reason), _) => return case.leave_open(Code::BlocksOwnPods, reason),
            (Match::No, _) => {}
        }
    }
}

fn check_system(case: &mut Case<'_>) {
    let webhook = case.webhook;
    let (closed, slow) = (webhook.fails_closed, webhook.timeout_seconds >= LEASE_TIMEOUT_SECONDS);
    let mut open_question = None;
    for (applies, namespace, needs, loss) in [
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
    ] {
        match gate(
            webhook,
            case.inventory,
            namespace,
            &Labels::new(),
            if applies { needs } else { &[] },
        ) {
            (Match::Yes, request) => {
                let (place, fix) = match namespace {
                    "" => (String::new(), case.or_fail_open("leave nodes out of its rules")),
                    _ => (
                        format!(" in {namespace}"),
                        skipping(webhook, &["kube-node-lease", "kube-system"]),
                    ),
                };
                let (severity, how, when) = match closed {
                    true => (Error, "fails closed on".to_owned(), "is down"),
                    false => {
                        (Warning, format!("can hold for {} s", webhook.timeout_seconds), "hangs")
                    }
                };
                return case.flag(
                    severity,
                    Code::BlocksSystem,
                    "",
                    format!("it {how} {request}{place}, so while it {when} {loss}"),
                    fix,
                );
            }
            (Match::Depends(reason), _) => open_question = Some(reason),
            (Match::No, _) => {}
        }
    }
    open_question.into_iter().for_each(|reason| case.leave_open(Code::BlocksSystem, reason));
}

/// Whether any of `needs` goes through `webhook`, and which.
fn gate(
    webhook: &Webhook,
    inventory: &Inventory,
    namespace: &str,
    pod: &Labels,
    needs: &[Need],
) -> (Match, String) {
    let (namespace_labels, none) = (inventory.labels_of(namespace), Labels::new());
    let judge = |&(operation, group, resource, labelled): &Need| {
        let (objects, namespace_labels) =
            (vec![if labelled { pod } else { &none }], namespace_labels.as_ref());
        let call = Call {
            operation,
            group,
            version: "v1",
            resource,
            namespace,
            namespace_labels,
            objects,
        };
        (webhook.matches(&call), format!("{operation} of {resource}"))
    };
    let verdicts = needs.iter().map(judge).filter(|(verdict, _)| *verdict != Match::No);
    verdicts.min_by_key(|(verdict, _)| *verdict != Match::Yes).unwrap_or((Match::No, String::new()))
}

fn skipping(webhook: &Webhook, namespaces: &[&str]) -> Fix {
    let mut selector = webhook.object.at(&format!("{}/namespaceSelector", webhook.pointer)).clone();
    let mut terms = crate::audit::object::items(&selector["matchExpressions"]).to_vec();
    terms.push(json!({"key": NAME_LABEL, "operator": "NotIn", "values": namespaces}));
    selector = json!({"matchLabels": selector.get("matchLabels").unwrap_or(&json!({})), "matchExpressions": Value::from(terms)});
    let advice =
        format!("skip {} with a namespaceSelector on {NAME_LABEL}", namespaces.join(" and "));
    Fix::advice(advice).setting_on(webhook, "/namespaceSelector", selector)
}

/// The webhooks that are in a ring of Services, each gating the pods of the next.
pub(super) struct Cycles<'a> {
    /// By the webhook's index: the Service whose pods it gates, and that Service's namespace.
    partner: BTreeMap<usize, (String, &'a str)>,
}

impl<'a> Cycles<'a> {
    pub fn find(inventory: &Inventory, backends: &'a [Option<Backend<'a>>]) -> Self {
        let services: BTreeMap<String, &Backend<'_>> =
            backends.iter().flatten().map(|b| (b.reference.to_string(), b)).collect();
        let mut edges = Vec::new();
        for (index, webhook) in
            inventory.webhooks.iter().enumerate().filter(|(_, webhook)| webhook.fails_closed)
        {
            let Some(own) = backends[index].as_ref().filter(|_| may_gate_pods(webhook)) else {
                continue;
            };
            for (name, other) in &services {
                // Two Services in front of the same pods are one webhook blocking itself.
                let mut others = other.workloads.iter().filter(|w| {
                    !own.workloads.iter().any(|mine| std::ptr::eq(mine.object, w.object))
                });
                let namespace = other.reference.namespace.as_str();
                if others.any(|w| {
                    gate(webhook, inventory, namespace, &w.labels, &TO_START_A_POD).0 == Match::Yes
                }) {
                    edges.push((index, own.reference.to_string(), name, namespace));
                }
            }
        }
        let mut gated: BTreeMap<&str, BTreeSet<&str>> = BTreeMap::new();
        edges.iter().for_each(|(_, from, to, _)| _ = gated.entry(from).or_default().insert(to));
        let reach: BTreeMap<&str, _> =
            gated.keys().map(|&start| (start, reachable(&gated, start))).collect();
        let in_ring = edges.iter().filter(|(_, from, to, _)| {
            reach.get(to.as_str()).is_some_and(|all| all.contains(from.as_str()))
        });
        Self {
            partner: in_ring
                .map(|&(index, _, to, namespace)| (index, (to.clone(), namespace)))
                .collect(),
        }
    }
}

/// Most webhooks are on custom kinds, and need not be held against every other.
fn may_gate_pods(webhook: &Webhook) -> bool {
    let mut groups = webhook.entry.rules.iter().flat_map(|rule| &rule.api_groups);
    groups.any(|group| group == "*" || TO_START_A_POD.iter().any(|(_, needed, ..)| needed == group))
}

fn reachable<'n>(
    edges: &BTreeMap<&'n str, BTreeSet<&'n str>>,
    start: &'n str,
) -> BTreeSet<&'n str> {
    let (mut seen, mut pending) = (BTreeSet::new(), vec![start]);
    while let Some(next) = pending.pop() {
        pending.extend(edges.get(next).into_iter().flatten().filter(|&&to| seen.insert(to)));
    }
    seen
}
