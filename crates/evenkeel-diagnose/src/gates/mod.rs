//! What a webhook, once it is down, keeps from coming back: its own pods, the cluster's, or another's.

mod needs;
mod rings;

use std::collections::BTreeSet;

use evenkeel_core::text::listed;
use evenkeel_objects::{Inventory, Match, NAME_LABEL, ServiceBackend, Webhook, items};
use serde_json::json;

pub(crate) use self::needs::{Need, Scope};
use self::needs::{TO_MAKE_A_SERVICE, TO_RENEW_A_LEASE, TO_RUN_A_NODE, TO_START_A_POD};
pub(crate) use self::rings::{Ring, rings};
use crate::fix::Fix;

/// The control plane gives a renewal of its leader's lease this long.
const LEASE_TIMEOUT_SECONDS: u32 = 5;

/// What one webhook stands in the way of.
#[derive(Default)]
pub(crate) struct Gates {
    /// One of its own workloads, as `kind/name`, with the request that its pods need.
    pub own_pods: Option<(String, Need)>,
    /// What it turns on whether it gates its own pods.
    pub own_doubts: Vec<String>,
    pub system: Option<SystemGate>,
    /// What it turns on whether it gates the system, if that is open.
    pub system_doubt: Option<String>,
    /// The namespaces where it gates new Services, if it does nothing worse to the system.
    pub services: BTreeSet<String>,
    pub ring: Option<Ring>,
    /// The namespaces that it should skip, for all of these.
    pub to_skip: BTreeSet<String>,
}

/// A request that the cluster itself depends on.
pub(crate) struct SystemGate {
    /// It is empty for a node.
    pub namespace: &'static str,
    pub need: Need,
    /// What happens without it.
    pub loss: &'static str,
}

impl Gates {
    pub fn of(
        webhook: &Webhook,
        backend: Option<&ServiceBackend<'_>>,
        inventory: &Inventory,
        ring: Option<Ring>,
    ) -> Self {
        let mut this = Self::default();
        this.find_system(webhook, inventory);
        if webhook.fails_closed {
            this.find_own_pods(webhook, backend, inventory);
            if this.system.is_none() {
                this.find_services(webhook, backend, inventory);
            }
        }
        this.to_skip.extend(ring.iter().filter(|it| it.is_certain).map(|it| it.namespace.clone()));
        Self { ring, ..this }
    }

    /// The fix for any of them. Each command sets the whole selector, so each holds what all need.
    pub fn skipping(&self, webhook: &Webhook, more: &[&str]) -> Fix {
        let namespaces = self.to_skip.iter().map(String::as_str).chain(more.iter().copied());
        let namespaces = BTreeSet::from_iter(namespaces);
        if webhook.is_of_olm() {
            return Fix::advice(format!(
                "a CSV cannot skip {}: give its webhook an objectSelector that nothing there matches, \
                 such as a label that objects opt in with",
                listed(namespaces, usize::MAX)
            ));
        }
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

    fn find_own_pods(
        &mut self,
        webhook: &Webhook,
        backend: Option<&ServiceBackend<'_>>,
        inventory: &Inventory,
    ) {
        let Some(service) = webhook.service() else { return };
        let Some(backend) = backend.filter(|backend| !backend.workloads.is_empty()) else {
            if Scope::bare(inventory, &service.namespace).pods_need(webhook).0 != Match::No {
                self.own_doubts.push(format!("which pods are behind service {service}"));
            }
            return;
        };
        for workload in backend.servers() {
            match Scope::of(inventory, backend, workload).pods_need(webhook) {
                (Match::Yes, need) => {
                    self.own_pods = Some((workload.object.reference(), need));
                    self.to_skip.insert(service.namespace.clone());
                    return;
                }
                (Match::Depends(reason), _) => self.own_doubts.push(reason),
                (Match::No, _) => {}
            }
        }
    }

    fn find_system(&mut self, webhook: &Webhook, inventory: &Inventory) {
        let refuses = webhook.fails_closed;
        let holds_up = refuses || webhook.timeout_seconds >= LEASE_TIMEOUT_SECONDS;
        #[rustfmt::skip]
        let dependencies = [
            (holds_up, "kube-system", &TO_RENEW_A_LEASE[..], "the control plane loses its leaders"),
            (holds_up, "kube-node-lease", &TO_RENEW_A_LEASE, "nodes miss their heartbeats"),
            (refuses, "kube-system", &TO_START_A_POD, "the cluster's DNS and network pods cannot be replaced"),
            (refuses, "", &TO_RUN_A_NODE, "the cluster cannot manage its nodes, which no namespaceSelector skips"),
        ];
        for (_, namespace, needs, loss) in dependencies.into_iter().filter(|(applies, ..)| *applies)
        {
            match Scope::bare(inventory, namespace).needs(webhook, needs) {
                (Match::Yes, need) => {
                    self.system = Some(SystemGate { namespace, need, loss });
                    self.system_doubt = None;
                    if !namespace.is_empty() {
                        self.to_skip.extend(["kube-node-lease".into(), "kube-system".into()]);
                    }
                    return;
                }
                (Match::Depends(reason), _) => self.system_doubt = Some(reason),
                (Match::No, _) => {}
            }
        }
    }

    fn find_services(
        &mut self,
        webhook: &Webhook,
        backend: Option<&ServiceBackend<'_>>,
        inventory: &Inventory,
    ) {
        let own = backend.and_then(|it| Some(Scope::of(inventory, it, it.workloads.first()?)));
        for scope in [Scope::bare(inventory, "kube-system")].into_iter().chain(own) {
            if scope.needs(webhook, &TO_MAKE_A_SERVICE).0 == Match::Yes {
                self.to_skip.insert(scope.namespace.clone());
                self.services.insert(scope.namespace);
            }
        }
    }
}
