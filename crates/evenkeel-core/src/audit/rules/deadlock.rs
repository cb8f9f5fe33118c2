//! Webhooks that, once down, block what would bring them or the cluster back.

use std::collections::BTreeSet;

use serde_json::json;

use self::Labelled::{AsThePod, AsTheService, Not};
use super::Case;
use super::cycle::Cycles;
use crate::audit::Severity::{self, Error, Warning};
use crate::audit::backend::{Backend, Workload};
use crate::audit::matching::NAME_LABEL;
use crate::audit::object::items;
use crate::audit::{Call, Code, Fix, Inventory, Labels, Match, Webhook};

/// A request that must succeed: its operation, group and resource, and whose labels its object has.
type Need = (&'static str, &'static str, &'static str, Labelled);

#[derive(Clone, Copy)]
pub(super) enum Labelled {
    AsThePod,
    AsTheService,
    Not,
}

/// What it takes for a new pod to run and get calls.
const TO_START_A_POD: [Need; 5] = [
    ("CREATE", "", "pods", AsThePod),
    ("CREATE", "", "pods/binding", Not),
    ("CREATE", "", "serviceaccounts/token", Not),
    ("UPDATE", "", "pods/status", AsThePod),
    ("UPDATE", "discovery.k8s.io", "endpointslices", AsTheService),
];
const TO_RENEW_A_LEASE: [Need; 1] = [("UPDATE", "coordination.k8s.io", "leases", Not)];
const TO_RUN_A_NODE: [Need; 3] = [
    ("CREATE", "", "nodes", Not),
    ("UPDATE", "", "nodes", Not),
    ("UPDATE", "", "nodes/status", Not),
];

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

pub(super) struct Deadlock {
    pub severity: Severity,
    pub code: Code,
    pub message: String,
    /// The namespaces that the webhook should skip.
    pub skip: Vec<String>,
}

/// Where requests are made, and with which labels.
#[derive(Default)]
pub(super) struct Site {
    pub namespace: String,
    namespace_labels: Option<Labels>,
    pod: Labels,
    slice: Labels,
}

impl Site {
    fn bare(inventory: &Inventory, namespace: &str) -> Self {
        Self {
            namespace: namespace.into(),
            namespace_labels: inventory.labels_of(namespace),
            ..Self::default()
        }
    }

    pub fn of(inventory: &Inventory, backend: &Backend<'_>, workload: &Workload<'_>) -> Self {
        let mut slice = backend.service.labels("/metadata/labels");
        slice.insert("kubernetes.io/service-name".into(), backend.reference.name.clone());
        Self {
            pod: workload.labels.clone(),
            slice,
            ..Self::bare(inventory, &backend.reference.namespace)
        }
    }

    /// Whether starting a pod here goes through `webhook`, and by which request.
    pub fn pods_need(&self, webhook: &Webhook) -> (Match, Need) {
        self.needs(webhook, &TO_START_A_POD)
    }

    fn needs(&self, webhook: &Webhook, needs: &[Need]) -> (Match, Need) {
        let (namespace, namespace_labels, none) =
            (&self.namespace, self.namespace_labels.as_ref(), Labels::new());
        let mut open = (Match::No, TO_START_A_POD[0]);
        for &need @ (operation, group, resource, labelled) in needs {
            let objects = vec![match labelled {
                AsThePod => &self.pod,
                AsTheService => &self.slice,
                Not => &none,
            }];
            match webhook.matches(&Call {
                operation,
                group,
                version: "v1",
                resource,
                namespace,
                namespace_labels,
                objects,
            }) {
                Match::Yes => return (Match::Yes, need),
                Match::No => {}
                depends => open = (depends, need),
            }
        }
        open
    }
}

fn own_deadlock(case: &mut Case<'_>) -> Option<Deadlock> {
    let (webhook, inventory) = (case.webhook, case.inventory);
    let service = webhook.service().filter(|_| webhook.fails_closed)?;
    let Some(backend) = case.backend.filter(|backend| !backend.workloads.is_empty()) else {
        if Site::bare(inventory, &service.namespace).pods_need(webhook).0 != Match::No {
            case.leave_open(
                Code::BlocksOwnPods,
                format!("which pods are behind service {service}"),
            );
        }
        return None;
    };
    for workload in &backend.workloads {
        match Site::of(inventory, backend, workload).pods_need(webhook) {
            (Match::Yes, (operation, _, resource, _)) => {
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
        match Site::bare(case.inventory, namespace).needs(webhook, needs) {
            (Match::Yes, (operation, _, resource, _)) => {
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
