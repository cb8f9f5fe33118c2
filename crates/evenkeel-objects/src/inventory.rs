//! Everything that is known about a set of webhooks.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use evenkeel_core::registration::{Labels, ServiceRef};

use crate::catalog::Catalog;
use crate::kinds::Kind;
use crate::network_policy::NetworkPolicy;
use crate::object::{BadInput, Object, text};
use crate::rbac::Rbac;
use crate::service::Service;
use crate::store::{Store, name_as_label};
use crate::webhook::Webhook;
use crate::workload::Workload;

/// Where an inventory came from, which decides what an absent object means.
#[derive(Debug, Clone, PartialEq)]
pub enum Source {
    /// Files: it may be defined elsewhere.
    Files,
    /// A cluster: it does not exist if its kind was listed, and otherwise nothing is known.
    Cluster {
        /// What was listed whole.
        listed: BTreeSet<Listed>,
    },
}

/// All the objects of one kind in one namespace. An empty namespace stands for the whole cluster.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
#[expect(missing_docs, reason = "named as in Kubernetes")]
pub struct Listed {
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
    /// The roles and their bindings.
    pub rbac: Rbac,
    /// The objects of the kinds in the table, by the kind's name.
    stores: BTreeMap<&'static str, Store>,
}

impl Inventory {
    /// Sorts `objects`, and reads the webhooks among them and what stands behind those.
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
            rbac: Rbac::default(),
            stores: BTreeMap::new(),
        };
        for object in objects {
            this.webhooks.extend(Webhook::all_in(&object)?);
            let Some(kind) = object.row() else { continue };
            this.rbac.add(&object);
            if kind.name == "CustomResourceDefinition" {
                this.crds.push(object.clone());
            }
            // The API server ignores the namespace of an object that can have none.
            let namespace = if kind.is_namespaced { object.namespace() } else { "" };
            this.stores.entry(kind.name).or_default().add(object.clone(), namespace);
        }
        this.catalog = Catalog::of(&this.crds);
        // A cluster has accepted its objects, and one that is odd must not stop the doctor.
        let in_files = this.webhooks.iter().filter(|_| this.source == Source::Files);
        for service in in_files.filter_map(Webhook::service) {
            for object in this.find("Service", &service.namespace, &service.name) {
                this.check_types_behind(object, &service.namespace)?;
            }
        }
        Ok(this)
    }

    /// Fails on a field of the wrong type in a Service, in what it selects, or in their roles. A fault
    /// elsewhere in the input is none of the tools' business.
    pub fn check_types_behind(&self, service: &Object, namespace: &str) -> Result<(), BadInput> {
        let service = Service::read(service)?;
        for store in self.stores.values() {
            for object in store.with_pod_labels(namespace, &service.selector) {
                let workload = self.with_runner(Workload::read(object)?, namespace);
                Workload::read(workload.runner)?;
                self.rbac.check_types_for(workload.spec.account())?;
                self.scaler_of(&workload, namespace).map(min_replicas).transpose()?;
                for policy in self.aimed_at("NetworkPolicy", namespace, &workload.labels) {
                    if NetworkPolicy::isolates(policy, &workload.labels) {
                        NetworkPolicy::read(policy)?;
                    }
                }
            }
        }
        Ok(())
    }

    /// The objects of `kind` in `namespace`. One that names no namespace may be applied to any.
    pub fn all<'a>(
        &'a self,
        kind: &str,
        namespace: &str,
    ) -> impl Iterator<Item = &'a Object> + use<'a> {
        self.stores.get(kind).map(|store| store.within(namespace)).into_iter().flatten()
    }

    /// The objects of `kind` in any namespace.
    pub fn everywhere<'a>(&'a self, kind: &str) -> impl Iterator<Item = &'a Object> + use<'a> {
        self.stores.get(kind).into_iter().flat_map(Store::everywhere)
    }

    /// Those of them with this name.
    pub fn named<'a>(
        &'a self,
        kind: &str,
        name: &str,
    ) -> impl Iterator<Item = &'a Object> + use<'a> {
        self.stores.get(kind).map(|store| store.named(name)).into_iter().flatten()
    }

    /// Those of them in `namespace`, and then those that name none. Files may hold several.
    pub fn find(&self, kind: &str, namespace: &str, name: &str) -> Vec<&Object> {
        let mut found = Vec::from_iter(self.named(kind, name));
        found.retain(|it| namespace.is_empty() || ["", namespace].contains(&it.namespace()));
        found.sort_by_key(|object| object.namespace().is_empty());
        found
    }

    /// Whether an object of `kind` that is not here does not exist. A kind that was not read is unknown.
    pub fn is_complete(&self, kind: &str, namespace: &str) -> bool {
        let Source::Cluster { listed } = &self.source else { return false };
        let was_listed = |kind: &str, namespace: &str| {
            listed.contains(&Listed { kind: kind.into(), namespace: namespace.into() })
        };
        let lacks_its_crd = |kind: &Kind| {
            let name = format!("{}.{}", kind.plural(), kind.group());
            !kind.is_built_in()
                && was_listed("CustomResourceDefinition", "")
                && self.named("CustomResourceDefinition", &name).next().is_none()
        };
        was_listed(kind, namespace)
            || was_listed(kind, "")
            || Kind::named(kind).is_some_and(lacks_its_crd)
    }

    /// The Service of `webhook`.
    pub fn service_of(&self, webhook: &Webhook) -> Option<Service<'_>> {
        let ServiceRef { namespace, name, .. } = webhook.service()?;
        Service::read(nearest(self.find("Service", namespace, name), webhook, |it| it).pop()?).ok()
    }

    /// The workloads in `namespace`, but for those that another workload controls.
    pub fn workloads(&self, namespace: &str) -> Vec<Workload<'_>> {
        let objects = Kind::workloads().flat_map(|kind| self.all(kind.name, namespace));
        let objects = objects.filter(|object| !object.belongs_to_a_workload());
        objects.filter_map(Workload::of).collect()
    }

    /// Those of them that `service`, which is in `namespace`, selects.
    pub fn workloads_behind(&self, service: &Service<'_>, namespace: &str) -> Vec<Workload<'_>> {
        let all = Kind::workloads().flat_map(|kind| self.selected(kind.name, service, namespace));
        let all = Vec::from_iter(all);
        let shown = all.iter().filter(|workload| self.stands_for_itself(workload, &all, namespace));
        shown.map(|workload| self.with_runner(workload.clone(), namespace)).collect()
    }

    /// Whether no other of the `selected` workloads stands for this one, as a Deployment does for its
    /// ReplicaSet. A blue-green Rollout's Service selects a ReplicaSet, and not the Rollout's template.
    fn stands_for_itself(
        &self,
        workload: &Workload<'_>,
        selected: &[Workload<'_>],
        namespace: &str,
    ) -> bool {
        let object = workload.object;
        let Some(owner) = object.controller().filter(|_| object.belongs_to_a_workload()) else {
            return true;
        };
        let is_shown = |owner: &Object| {
            let borrows_its_template = !owner.at("/spec/workloadRef").is_null();
            borrows_its_template || selected.iter().any(|it| it.object.is(owner))
        };
        let owners = self.find(text(&owner["kind"]), namespace, text(&owner["name"]));
        workload.replicas != Some(0) && !owners.into_iter().any(is_shown)
    }

    /// `workload` as it is run, which may be by a Rollout that only borrows its template.
    fn with_runner<'a>(&'a self, workload: Workload<'a>, namespace: &str) -> Workload<'a> {
        let name = name_as_label(workload.object.name());
        let custom = Kind::workloads().filter(|kind| !kind.is_built_in());
        let mut borrowers = custom.flat_map(|kind| self.aimed_at(kind.name, namespace, &name));
        let borrower = borrowers.find(|other| {
            other.text("/spec/workloadRef/name") == workload.object.name()
                && other.text("/spec/workloadRef/kind") == workload.kind.name
        });
        match borrower.and_then(Workload::of) {
            Some(Workload { runner, kind, replicas, .. }) => {
                Workload { runner, kind, replicas, ..workload }
            }
            None => workload,
        }
    }

    /// The objects of `kind` whose pods `service`, which is in `namespace`, selects.
    pub fn selected(
        &self,
        kind: &str,
        service: &Service<'_>,
        namespace: &str,
    ) -> Vec<Workload<'_>> {
        let objects = self.with_pod_labels(kind, namespace, &service.selector).into_iter();
        objects.filter_map(Workload::of).collect()
    }

    /// The objects of `kind` in `namespace` whose pods have all these `labels`. With no label there is none.
    pub fn with_pod_labels(&self, kind: &str, namespace: &str, labels: &Labels) -> Vec<&Object> {
        self.stores
            .get(kind)
            .map(|store| store.with_pod_labels(namespace, labels))
            .unwrap_or_default()
    }

    /// The Services, NetworkPolicies or budgets in `namespace` that select `labels`, and perhaps others.
    pub fn aimed_at<'a>(
        &'a self,
        kind: &str,
        namespace: &str,
        labels: &Labels,
    ) -> impl Iterator<Item = &'a Object> + use<'a> {
        self.stores.get(kind).map(|store| store.aimed_at(namespace, labels)).into_iter().flatten()
    }

    /// The Services that select a workload in `namespace`, whatever the types of their other fields.
    pub fn services_of(&self, workload: &Workload<'_>, namespace: &str) -> Vec<&Object> {
        let selects = |service: &&Object| {
            let selector = service.labels("/spec/selector");
            !selector.is_empty()
                && selector.iter().all(|(key, it)| workload.labels.get(key) == Some(it))
        };
        self.aimed_at("Service", namespace, &workload.labels).filter(selects).collect()
    }

    /// The NetworkPolicies that limit what reaches a workload in `namespace`.
    pub fn policies_on(&self, workload: &Workload<'_>, namespace: &str) -> Vec<NetworkPolicy<'_>> {
        let policies = self.aimed_at("NetworkPolicy", namespace, &workload.labels);
        let isolating = policies.filter(|policy| NetworkPolicy::isolates(policy, &workload.labels));
        isolating.filter_map(|policy| NetworkPolicy::read(policy).ok()).collect()
    }

    /// The autoscaler of a workload in `namespace`.
    pub fn scaler_of(&self, workload: &Workload<'_>, namespace: &str) -> Option<&Object> {
        let name = name_as_label(workload.runner.name());
        self.aimed_at("HorizontalPodAutoscaler", namespace, &name).find(|scaler| {
            scaler.text("/spec/scaleTargetRef/kind") == workload.kind.name
                && scaler.text("/spec/scaleTargetRef/name") == workload.runner.name()
        })
    }

    /// The fewest replicas that a workload in `namespace` is meant to have, if it has a count of them.
    pub fn least_replicas(&self, workload: &Workload<'_>, namespace: &str) -> Option<u64> {
        let asked = workload.replicas?;
        self.scaler_of(workload, namespace).map_or(Some(asked), |it| min_replicas(it).ok())
    }

    /// The EndpointSlices of a Service, but for those outside its primary IP family, which the API
    /// server does not dial.
    pub fn slices_of(&self, service: &ServiceRef) -> Vec<&Object> {
        let object = self.find("Service", &service.namespace, &service.name).into_iter().next();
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
        let defined = self.named("Namespace", namespace).last();
        // Kubernetes makes its own namespaces with no label but their name.
        let stock =
            ["kube-system", "kube-node-lease"].contains(&namespace) && self.source == Source::Files;
        defined.map(|object| object.labels("/metadata/labels")).or(stock.then(Labels::new))
    }
}

fn min_replicas(scaler: &Object) -> Result<u64, BadInput> {
    Ok(scaler.parse::<Option<u64>>("/spec/minReplicas")?.unwrap_or(1))
}

/// Those of `candidates` whose `object` shares the webhook's file, or else all. A folder may hold two
/// versions of one install.
pub(crate) fn nearest<T>(
    candidates: Vec<T>,
    webhook: &Webhook,
    object: fn(&T) -> &Object,
) -> Vec<T> {
    let is_near = |candidate: &T| object(candidate).file == webhook.object.file;
    let (near, far): (Vec<_>, Vec<_>) = candidates.into_iter().partition(is_near);
    if near.is_empty() { far } else { near }
}
