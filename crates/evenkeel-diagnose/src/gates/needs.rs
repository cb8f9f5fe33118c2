//! The requests that pods and the cluster depend on, and whether a webhook stands in their way.

use evenkeel_core::registration::Labels;
use evenkeel_objects::{ApiRequest, Inventory, Match, ServiceBackend, Webhook, Workload};

use self::Labelled::{AsThePod, AsTheService, Not};
use crate::exemption::Pass;

/// A request that must succeed.
#[derive(Clone, Copy)]
pub(crate) struct Need {
    pub operation: &'static str,
    group: &'static str,
    pub resource: &'static str,
    labelled: Labelled,
}

const fn need(
    operation: &'static str,
    group: &'static str,
    resource: &'static str,
    labelled: Labelled,
) -> Need {
    Need { operation, group, resource, labelled }
}

/// Whose labels its object has.
#[derive(Clone, Copy)]
enum Labelled {
    AsThePod,
    AsTheService,
    Not,
}

/// What it takes for a new pod to run and get calls.
pub(crate) const TO_START_A_POD: [Need; 5] = [
    need("CREATE", "", "pods", AsThePod),
    need("CREATE", "", "pods/binding", Not),
    need("CREATE", "", "serviceaccounts/token", Not),
    need("UPDATE", "", "pods/status", AsThePod),
    need("UPDATE", "discovery.k8s.io", "endpointslices", AsTheService),
];
/// What it takes besides to replace a workload's pods, and for them to elect a leader.
const TO_ROLL: [Need; 8] = [
    need("UPDATE", "apps", "deployments", AsThePod),
    need("UPDATE", "apps", "statefulsets", AsThePod),
    need("UPDATE", "apps", "daemonsets", AsThePod),
    need("CREATE", "apps", "replicasets", AsThePod),
    need("UPDATE", "apps", "replicasets", AsThePod),
    need("CREATE", "discovery.k8s.io", "endpointslices", AsTheService),
    need("CREATE", "coordination.k8s.io", "leases", Not),
    need("UPDATE", "coordination.k8s.io", "leases", Not),
];
pub(crate) const TO_MAKE_A_SERVICE: [Need; 1] = [need("CREATE", "", "services", AsTheService)];
pub(crate) const TO_RENEW_A_LEASE: [Need; 1] =
    [need("UPDATE", "coordination.k8s.io", "leases", Not)];
pub(crate) const TO_RUN_A_NODE: [Need; 3] = [
    need("CREATE", "", "nodes", Not),
    need("UPDATE", "", "nodes", Not),
    need("UPDATE", "", "nodes/status", Not),
];

/// Where requests are made, and with which labels.
#[derive(Default)]
pub(crate) struct Scope {
    pub namespace: String,
    namespace_labels: Option<Labels>,
    pod: Labels,
    slice: Labels,
    /// The names of the workload, its ServiceAccount and its Service. An empty one stands for any.
    workload: String,
    account: String,
    service: String,
}

impl Scope {
    pub fn bare(inventory: &Inventory, namespace: &str) -> Self {
        Self {
            namespace: namespace.into(),
            namespace_labels: inventory.labels_of(namespace),
            ..Self::default()
        }
    }

    pub fn of(
        inventory: &Inventory,
        backend: &ServiceBackend<'_>,
        workload: &Workload<'_>,
    ) -> Self {
        let mut slice = backend.service.object.labels("/metadata/labels");
        slice.insert("kubernetes.io/service-name".into(), backend.reference.name.clone());
        let service = backend.reference.name.clone();
        Self { slice, service, ..Self::of_pods(inventory, &backend.reference.namespace, workload) }
    }

    pub fn of_pods(inventory: &Inventory, namespace: &str, workload: &Workload<'_>) -> Self {
        Self {
            pod: workload.labels.clone(),
            workload: workload.runner.name().into(),
            account: workload.spec.account().into(),
            ..Self::bare(inventory, namespace)
        }
    }

    /// The requests that must get past `webhook` for a pod here to come back.
    pub fn passes_for_pods(&self, webhook: &Webhook) -> Vec<Pass> {
        self.passes(webhook, &[&TO_START_A_POD[..], &TO_ROLL].concat())
    }

    /// Those of `needs` that may go through `webhook`, each narrowed to the names that are known.
    pub fn passes(&self, webhook: &Webhook, needs: &[Need]) -> Vec<Pass> {
        let gated = needs.iter().filter(|&&need| self.needs(webhook, &[need]).0 != Match::No);
        let pass = |need: &Need| {
            let prefix = match need.resource {
                "serviceaccounts/token" => self.account.clone(),
                "endpointslices" | "services" => self.service.clone(),
                "leases" => String::new(),
                _ => self.workload.clone(),
            };
            Pass {
                namespace: self.namespace.clone(),
                prefix,
                operation: need.operation,
                resource: need.resource,
            }
        };
        gated.map(pass).collect()
    }

    /// Whether starting a pod here goes through `webhook`, and by which request.
    pub fn pods_need(&self, webhook: &Webhook) -> (Match, Need) {
        self.needs(webhook, &TO_START_A_POD)
    }

    pub fn needs(&self, webhook: &Webhook, needs: &[Need]) -> (Match, Need) {
        let none = Labels::new();
        let mut open = (Match::No, TO_START_A_POD[0]);
        for &need @ Need { operation, group, resource, labelled } in needs {
            let objects = vec![match labelled {
                AsThePod => &self.pod,
                AsTheService => &self.slice,
                Not => &none,
            }];
            match webhook.matches_without_exemptions(&ApiRequest {
                operation,
                group,
                version: "v1",
                resource,
                namespace: &self.namespace,
                namespace_labels: self.namespace_labels.as_ref(),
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
