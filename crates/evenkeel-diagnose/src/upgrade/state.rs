//! A cluster as it is, and as it would be once a release is applied.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use evenkeel_core::pki::Certificate;
use evenkeel_core::registration::TargetId;
use evenkeel_objects::{BadInput, Inventory, Object, defined_by};
use jiff::Timestamp;

use super::release::{Release, identity};
use crate::evidence::Stored;

/// The two, and the evidence on the first.
pub struct Upgrade {
    /// The cluster now.
    pub live: Inventory,
    /// The cluster afterwards.
    pub next: Inventory,
    /// What was seen beside the objects.
    pub seen: Seen,
    pub(crate) release: Release,
    /// The live objects that Helm would delete.
    pub(crate) removed: Vec<Arc<Object>>,
    /// Whether Helm has installed what is there of the release.
    pub(crate) is_of_helm: bool,
    /// Whether none of the release's objects that the rules read is there yet.
    pub is_first_install: bool,
    pub(crate) now: Timestamp,
}

/// The evidence on a cluster before an upgrade.
#[derive(Debug, Default)]
pub struct Seen {
    /// The chain that each replica serves, by its webhook's server.
    pub chains: BTreeMap<String, Vec<Vec<Certificate>>>,
    /// Why no call to a webhook can succeed, by its object and its name.
    pub faults: BTreeMap<(TargetId, String), String>,
    /// What the objects show, if a version or a CRD is to go.
    pub stored: Vec<Stored>,
    /// Whether the API server reaches each new port, where that could be told.
    pub dials: BTreeMap<Dial, bool>,
}

/// A port that the API server is to dial on a running pod, which does not listen there yet.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
#[expect(missing_docs, reason = "the names say it")]
pub struct Dial {
    pub namespace: String,
    pub pod: String,
    pub old_port: u16,
    pub new_port: u16,
}

impl Upgrade {
    /// `objects` are those that `live` was made of.
    pub fn new(
        live: Inventory,
        objects: &[Arc<Object>],
        release: &Release,
        now: Timestamp,
    ) -> Result<Self, BadInput> {
        let removed = release.removed_from(objects);
        let is_of_helm = !release.helm_releases_in(objects).is_empty();
        let is_first_install =
            !objects.iter().any(|it| it.kind() != "Namespace" && release.has(it));
        let merged = release.applied_to(objects, &removed);
        let mut next = Inventory::new(merged, live.source.clone())?;
        next.has_all_webhooks = live.has_all_webhooks;
        // Discovery knows the subresources, but also the versions that are to go.
        let key = |crd: &Object| {
            Vec::from_iter(defined_by(crd).map(|it| (it.group, it.name, it.version)))
        };
        let staying = BTreeSet::from_iter(next.crds.iter().flat_map(|crd| key(crd)));
        let mut going = BTreeSet::from_iter(live.crds.iter().flat_map(|crd| key(crd)));
        going.retain(|resource| !staying.contains(resource));
        next.catalog.add_known(&live.catalog, |it| {
            !going.contains(&(it.group.clone(), it.plural().into(), it.version.clone()))
        });
        Ok(Self {
            live,
            next,
            seen: Seen::default(),
            release: release.clone(),
            removed,
            is_of_helm,
            is_first_install,
            now,
        })
    }

    /// Each CRD of the release that is there already: the live one, and then the release's.
    pub(crate) fn changed_crds(&self) -> impl Iterator<Item = (&Object, &Object)> {
        let written = self.next.crds.iter().filter(|crd| crd.file.is_some());
        written.filter_map(|next| {
            Some((self.live.named("CustomResourceDefinition", next.name()).next()?, &**next))
        })
    }

    /// The release's own copy of `object`, with nothing added from the cluster.
    pub(crate) fn as_written(&self, object: &Object) -> Option<&Object> {
        self.release.objects.get(&identity(object)).map(Arc::as_ref)
    }

    /// Whether a version is to go, or no longer to be served. An object of any kind may name it.
    pub fn loses_a_version(&self) -> bool {
        self.changed_crds().any(|(live, next)| loses_a_version(live, next))
    }

    /// The live CRDs whose objects the rules ask for, the most needed first.
    pub fn crds_to_read(&self) -> Vec<&Object> {
        let removed = self.removed.iter().filter(|it| it.kind() == "CustomResourceDefinition");
        let changed = self.changed_crds().filter(|(live, next)| loses_a_version(live, next));
        let mut crds =
            Vec::from_iter(changed.map(|(live, _)| live).chain(removed.map(Arc::as_ref)));
        if self.loses_a_version() {
            let others = self.live.crds.iter().filter(|other| !crds.iter().any(|it| it.is(other)));
            crds.extend(Vec::from_iter(others.map(Arc::as_ref)));
        }
        crds
    }
}

fn loses_a_version(live: &Object, next: &Object) -> bool {
    live.versions()
        .any(|old| next.version(old.name).is_none_or(|new| old.is_served && !new.is_served))
}
