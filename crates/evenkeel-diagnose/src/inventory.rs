//! Everything that is known about a set of webhooks.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use evenkeel_core::registration::{Labels, ServiceRef};

use crate::catalog::Catalog;
use crate::object::{BadInput, Object};
use crate::webhook::Webhook;

/// The groups of the kinds that rules look at. A CRD may reuse a kind's name, as Knative's
/// `Service` does.
const GROUPS: [&str; 10] = [
    "",
    "apiregistration.k8s.io",
    "apps",
    "autoscaling",
    "batch",
    "cert-manager.io",
    "discovery.k8s.io",
    "networking.k8s.io",
    "policy",
    "rbac.authorization.k8s.io",
];

/// Where an inventory came from, which decides what an absent object means.
#[derive(Debug, Clone, PartialEq)]
pub enum Source {
    /// Files: it may be defined elsewhere.
    Files,
    /// A cluster: it does not exist, unless its kind and namespace are among those not seen.
    Cluster {
        /// What could not be listed.
        unseen: BTreeSet<Unseen>,
    },
}

/// The objects of one kind in one namespace, which is empty for a cluster-scoped kind.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
#[expect(missing_docs, reason = "named as in Kubernetes")]
pub struct Unseen {
    pub kind: String,
    pub namespace: String,
}

/// Webhooks, and the objects around them.
#[derive(Debug, Clone)]
pub struct Inventory {
    /// Every webhook, in the order given.
    pub webhooks: Vec<Webhook>,
    /// Whether no other webhook is registered.
    pub has_all_webhooks: bool,
    /// Every CRD.
    pub crds: Vec<Arc<Object>>,
    /// The resources that rules can name.
    pub catalog: Catalog,
    /// Where they came from.
    pub source: Source,
    /// By kind, then namespace.
    others: BTreeMap<String, BTreeMap<String, Vec<Arc<Object>>>>,
}

impl Inventory {
    /// Sorts `objects`, and reads the webhooks among them.
    pub fn new(
        objects: impl IntoIterator<Item = Arc<Object>>,
        source: Source,
    ) -> Result<Self, BadInput> {
        let mut this = Self {
            webhooks: Vec::new(),
            has_all_webhooks: false,
            crds: Vec::new(),
            catalog: Catalog::default(),
            source,
            others: BTreeMap::new(),
        };
        for object in objects {
            this.webhooks.extend(Webhook::all_in(&object)?);
            if object.kind() == "CustomResourceDefinition" {
                this.crds.push(object);
            } else if GROUPS.contains(&object.group()) {
                let of_kind = this.others.entry(object.kind().into()).or_default();
                of_kind.entry(object.namespace().into()).or_default().push(object);
            }
        }
        this.catalog = Catalog::of(&this.crds);
        Ok(this)
    }

    /// The objects of `kind` in `namespace`. One that names no namespace may be applied to any.
    pub fn all<'a>(
        &'a self,
        kind: &str,
        namespace: &str,
    ) -> impl Iterator<Item = &'a Object> + use<'a> {
        let within =
            |namespace: &str| self.others.get(kind).and_then(|of_kind| of_kind.get(namespace));
        let unplaced = within("").filter(|_| !namespace.is_empty());
        within(namespace).into_iter().chain(unplaced).flatten().map(Arc::as_ref)
    }

    /// Whether an object of `kind` that is not here does not exist.
    pub fn is_complete(&self, kind: &str, namespace: &str) -> bool {
        match &self.source {
            Source::Cluster { unseen } => {
                !unseen.contains(&Unseen { kind: kind.into(), namespace: namespace.into() })
            }
            Source::Files => false,
        }
    }

    /// The Service of `webhook`.
    pub fn service_of(&self, webhook: &Webhook) -> Option<&Object> {
        let ServiceRef { namespace, name, .. } = webhook.service()?;
        nearest(self.all("Service", namespace).filter(|service| service.name() == name), webhook)
            .pop()
    }

    /// The EndpointSlices of a Service, but for those outside its primary IP family, which the API
    /// server does not dial.
    pub fn slices_of(&self, service: &ServiceRef) -> Vec<&Object> {
        let object = self.all("Service", &service.namespace).find(|it| it.name() == service.name);
        let other_family = match object.map(|object| object.text("/spec/ipFamilies/0")) {
            Some("IPv4") => Some("IPv6"),
            Some("IPv6") => Some("IPv4"),
            _ => None,
        };
        let ours = |slice: &&Object| {
            slice.at("/metadata/labels")["kubernetes.io/service-name"] == *service.name
                && other_family != Some(slice.text("/addressType"))
        };
        self.all("EndpointSlice", &service.namespace).filter(ours).collect()
    }

    /// A namespace's labels, where they are known.
    pub fn labels_of(&self, namespace: &str) -> Option<Labels> {
        let defined = self.all("Namespace", "").filter(|object| object.name() == namespace).last();
        // Kubernetes makes its own namespaces with no label but their name.
        let stock =
            ["kube-system", "kube-node-lease"].contains(&namespace) && self.source == Source::Files;
        defined.map(|object| object.labels("/metadata/labels")).or(stock.then(Labels::new))
    }

    /// The objects of `kind` in any namespace.
    pub fn everywhere(&self, kind: &str) -> impl Iterator<Item = &Object> {
        self.others.get(kind).into_iter().flat_map(BTreeMap::values).flatten().map(Arc::as_ref)
    }
}

/// Those of `candidates` that share the webhook's file, or else all. A folder may hold two
/// versions of one install.
pub(crate) fn nearest<'a>(
    candidates: impl Iterator<Item = &'a Object>,
    webhook: &Webhook,
) -> Vec<&'a Object> {
    let (near, far): (Vec<_>, Vec<_>) =
        candidates.partition(|other| other.file == webhook.object.file);
    if near.is_empty() { far } else { near }
}
