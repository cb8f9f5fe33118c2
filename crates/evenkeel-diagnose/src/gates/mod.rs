//! What a webhook, once it is down, keeps from coming back: its own pods, the cluster's, or another's.

mod needs;
mod rings;

use std::collections::BTreeSet;

use evenkeel_core::text::listed;
use evenkeel_objects::{Inventory, Match, NAME_LABEL, ServiceBackend, Webhook, text};

pub(crate) use self::needs::{Need, Scope};
use self::needs::{TO_MAKE_A_SERVICE, TO_RENEW_A_LEASE, TO_RUN_A_NODE, TO_START_A_POD};
pub(crate) use self::rings::{Ring, rings};
use crate::exemption::{Pass, Purpose};
use crate::fix::Fix;

/// The control plane gives a renewal of its leader's lease this long.
const LEASE_TIMEOUT_SECONDS: u32 = 5;

/// What one webhook stands in the way of.
#[derive(Default)]
pub(crate) struct Gates {
    pub own_pods: Option<OwnGate>,
    /// What it turns on whether it gates its own pods.
    pub own_doubts: Vec<String>,
    pub system: Option<SystemGate>,
    /// What it turns on whether it gates the system, if that is open.
    pub system_doubt: Option<String>,
    /// The new Services that it gates, if it does nothing worse to the system.
    pub services: Vec<Pass>,
    pub ring: Option<Ring>,
    /// The namespaces that it should skip, for all of these.
    pub to_skip: BTreeSet<String>,
}

/// A request that the webhook's own pods depend on.
pub(crate) struct OwnGate {
    /// One of its workloads, as `kind/name`.
    pub workload: String,
    pub need: Need,
    /// What the pods of all its workloads need.
    pub passes: Vec<Pass>,
}

/// A request that the cluster itself depends on.
pub(crate) struct SystemGate {
    /// It is empty for a node.
    pub namespace: &'static str,
    pub need: Need,
    /// What happens without it.
    pub loss: &'static str,
    /// This request, and the others of the system that it gates.
    pub passes: Vec<Pass>,
}

impl Gates {
    pub fn of(
        webhook: &Webhook,
        backend: Option<&ServiceBackend<'_>>,
        inventory: &Inventory,
        ring: Option<Ring>,
    ) -> Self {
        let mut this = Self::default();
        let is_open = |purpose: Purpose| purpose.is_granted_by(webhook);
        if !is_open(Purpose::System) {
            this.find_system(webhook, inventory);
        }
        if webhook.fails_closed && !is_open(Purpose::OwnPods) {
            this.find_own_pods(webhook, backend, inventory);
        }
        if webhook.fails_closed && this.system.is_none() && !is_open(Purpose::Services) {
            this.find_services(webhook, backend, inventory);
        }
        this.to_skip.extend(ring.iter().filter(|it| it.is_certain).map(|it| it.namespace.clone()));
        Self { ring, ..this }
    }

    /// The fix for any of them. The advice is for the manifest, and names all that it should skip. The
    /// command is for the cluster, and lets only `passes` through.
    pub fn opening(&self, webhook: &Webhook, purpose: Purpose, passes: &[Pass]) -> Fix {
        let more = passes.iter().map(|pass| pass.namespace.as_str()).filter(|it| !it.is_empty());
        let namespaces = self.to_skip.iter().map(String::as_str).chain(more);
        let namespaces = BTreeSet::from_iter(namespaces);
        if webhook.is_of_olm() {
            return Fix::advice(format!(
                "a CSV cannot skip {}: give its webhook an objectSelector that nothing there matches, \
                 such as a label that objects opt in with",
                listed(namespaces, usize::MAX)
            ));
        }
        let mut changes = Vec::new();
        if !namespaces.is_empty() {
            changes.push(format!(
                "skip {} with a namespaceSelector on {NAME_LABEL}, which leaves requests there unchecked",
                listed(namespaces, usize::MAX)
            ));
        }
        if passes.iter().any(|pass| pass.namespace.is_empty()) {
            changes.push("leave nodes out of its rules".into());
        }
        let change = changes.join(", and ");
        if webhook.object.file.is_some() {
            return Fix::advice(change);
        }
        let advice = format!(
            "this command lets such requests past it, by a match condition that no apply takes \
             out. For good, change its manifest: {change}"
        );
        Fix::advice(advice).exempting(webhook, purpose, passes)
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
            let scope = Scope::of(inventory, backend, workload);
            let refusal = text(&workload.runner.condition("ReplicaFailure")["message"]);
            let need = match scope.pods_need(webhook) {
                (Match::Yes, need) => need,
                // Its controller has met the webhook, which settles any doubt.
                (Match::Depends(_), need) if webhook.is_named_in(refusal) => need,
                (Match::Depends(reason), _) => {
                    self.own_doubts.push(reason);
                    continue;
                }
                (Match::No, _) => continue,
            };
            let first = OwnGate { workload: workload.object.reference(), need, passes: Vec::new() };
            self.own_pods.get_or_insert(first).passes.extend(scope.passes_for_pods(webhook));
            self.to_skip.insert(service.namespace.clone());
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
            let scope = Scope::bare(inventory, namespace);
            match scope.needs(webhook, needs) {
                (Match::Yes, need) => {
                    let first = SystemGate { namespace, need, loss, passes: Vec::new() };
                    self.system.get_or_insert(first).passes.extend(scope.passes(webhook, needs));
                    if !namespace.is_empty() {
                        self.to_skip.extend(["kube-node-lease".into(), "kube-system".into()]);
                    }
                }
                (Match::Depends(reason), _) => self.system_doubt = Some(reason),
                (Match::No, _) => {}
            }
        }
        if self.system.is_some() {
            self.system_doubt = None;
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
                self.services.extend(scope.passes(webhook, &TO_MAKE_A_SERVICE));
            }
        }
    }
}
