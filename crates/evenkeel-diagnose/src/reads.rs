//! What a rule declares that it looks at. What is listed in a cluster, and what is kept of a large
//! input, both follow from that.

use evenkeel_core::olm::secret_of;
use evenkeel_core::registration::{Selector, ServiceRef};
use evenkeel_core::text::is_dns_label;
use evenkeel_objects::{Inventory, Kind, Update, Webhook};

pub(crate) const SERVICES: Read = Read::of("Service", Scope::Near);
pub(crate) const WORKLOADS: Read = Read { kind: None, scope: Scope::Near, when: None };
pub(crate) const NAMESPACES: Read = Read::of("Namespace", Scope::Cluster);

/// Some objects that a rule looks at.
#[derive(Clone, Copy)]
pub(crate) struct Read {
    /// With none, every kind of workload.
    kind: Option<&'static str>,
    pub scope: Scope,
    /// A cluster is asked only for the sake of a webhook of which this holds.
    when: Option<fn(&Webhook, &Inventory) -> bool>,
}

/// Which objects of a kind.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Scope {
    /// All of them.
    Cluster,
    /// Those in the namespace of a webhook's Service.
    Near,
    /// Those that are named after a webhook's Service, in any namespace.
    Namesakes,
    /// Those whose pods the cluster marks as critical.
    Critical,
    /// In a cluster, those that a webhook's Service selects.
    Selected,
    /// In a cluster, those near a webhook's Service that are of the type `Warning`.
    Warnings,
    /// In a cluster, the Secret that OLM keeps for a webhook's Service, without its data.
    OfOlm,
}

/// One list to ask a cluster for.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct WantedList {
    /// Of which objects.
    pub kind: &'static Kind,
    /// With none, it is of the whole cluster.
    pub namespace: Option<String>,
    /// A label selector.
    pub labels: Option<String>,
    /// A field selector.
    pub fields: Option<String>,
    /// Whether only the critical workloads are to be kept, which the API server cannot select.
    pub only_critical: bool,
}

impl Read {
    pub const fn of(kind: &'static str, scope: Scope) -> Self {
        Self { kind: Some(kind), scope, when: None }
    }

    pub const fn near(kind: &'static str) -> Self {
        Self::of(kind, Scope::Near)
    }

    pub const fn within(self, scope: Scope) -> Self {
        Self { scope, ..self }
    }

    pub const fn when(self, is_wanted: fn(&Webhook, &Inventory) -> bool) -> Self {
        Self { when: Some(is_wanted), ..self }
    }

    pub const fn only_in_files(self) -> Self {
        self.when(|_, _| false)
    }

    pub fn takes(&self, kind: &Kind) -> bool {
        self.kind.map_or(kind.update().is_some(), |name| name == kind.name)
    }

    /// What to ask a cluster for, given what is known so far.
    pub fn queries(&self, inventory: &Inventory) -> Vec<WantedList> {
        let mut kinds = match self.kind {
            Some(name) => Vec::from_iter(Kind::named(name)),
            None => Vec::from_iter(Kind::workloads()),
        };
        // Deployments leave so many ReplicaSets behind that a list of them all would be a load.
        kinds.retain(|kind| self.scope != Scope::Critical || kind.update() != Some(Update::Never));
        let mut queries = Vec::new();
        for kind in kinds {
            let all = WantedList::all(kind);
            if self.scope == Scope::Cluster && self.when.is_none() {
                queries.push(all);
                continue;
            }
            let is_wanted = |it: &&Webhook| self.when.is_none_or(|when| when(it, inventory));
            let webhooks = inventory.webhooks.iter().filter(is_wanted);
            queries.extend(webhooks.filter_map(|it| self.narrowed(all.clone(), it, inventory)));
        }
        queries
    }

    fn narrowed(
        &self,
        all: WantedList,
        webhook: &Webhook,
        inventory: &Inventory,
    ) -> Option<WantedList> {
        // The API server takes any text in a Service's reference. Only a real name goes in a request.
        let service = webhook.service().filter(|service| is_dns_label(&service.namespace));
        let near = |service: &ServiceRef| WantedList {
            namespace: Some(service.namespace.clone()),
            ..all.clone()
        };
        match self.scope {
            Scope::Cluster => Some(all),
            Scope::Critical => Some(WantedList { only_critical: true, ..all }),
            Scope::Near => Some(near(service?)),
            Scope::Warnings => {
                Some(WantedList { fields: Some("type=Warning".into()), ..near(service?) })
            }
            Scope::Namesakes => {
                let name = Some(&service?.name).filter(|name| is_dns_label(name))?;
                Some(WantedList { fields: Some(format!("metadata.name={name}")), ..all })
            }
            Scope::OfOlm => {
                let service = service.filter(|it| webhook.is_of_olm() && is_dns_label(&it.name))?;
                let fields = Some(format!("metadata.name={}", secret_of(&service.name)));
                Some(WantedList { fields, ..near(service) })
            }
            Scope::Selected => {
                let selector = Selector::from(inventory.service_of(webhook)?.selector);
                let labels = Some(selector.to_string()).filter(|_| !selector.is_empty())?;
                Some(WantedList { labels: Some(labels), ..near(service?) })
            }
        }
    }
}

impl WantedList {
    /// Every object of `kind`.
    fn all(kind: &'static Kind) -> Self {
        Self { kind, namespace: None, labels: None, fields: None, only_critical: false }
    }
}
