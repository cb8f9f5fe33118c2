//! The targets as they were last seen, so that one which has not changed is not fetched again.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use evenkeel_core::pki::Bundle;
use evenkeel_core::registration::{
    BadEntry, Capabilities, Registered, Registration, ServiceRef, Target, TargetId,
};
use evenkeel_core::spec;
use evenkeel_core::trust::Reading;
use futures::future::join_all;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::store::{Change, Store, WriteError};
use crate::api::Address;

#[derive(Clone)]
pub struct Targets {
    namespace: String,
    spec: Arc<spec::Spec>,
    pub(super) capabilities: Arc<Capabilities>,
    /// Those that exist.
    known: BTreeMap<TargetId, Registration>,
    /// Those that are known from the reply to a write, which is as good as the read that follows it.
    just_written: BTreeSet<TargetId>,
}

/// An object without a CRD's schemas, which as a `Value` take many times their size in JSON.
#[derive(Serialize, Deserialize)]
struct WithoutSchemas {
    #[serde(default)]
    spec: Spec,
    #[serde(flatten)]
    rest: Map<String, Value>,
}

#[derive(Default, Serialize, Deserialize)]
struct Spec {
    /// An APIService has none, and a patch tests that its `spec` is as it was read.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    versions: Vec<Version>,
    #[serde(flatten)]
    rest: Map<String, Value>,
}

#[derive(Serialize, Deserialize)]
struct Version {
    name: String,
}

impl Targets {
    pub fn new(namespace: &str, spec: &spec::Spec, capabilities: Arc<Capabilities>) -> Self {
        Self {
            namespace: namespace.into(),
            spec: Arc::new(spec.clone()),
            capabilities,
            known: BTreeMap::new(),
            just_written: BTreeSet::new(),
        }
    }

    pub(super) fn keep_only(&mut self, targets: &BTreeSet<TargetId>) {
        self.known.retain(|id, _| targets.contains(id));
    }

    pub(super) fn known(&self) -> &BTreeMap<TargetId, Registration> {
        &self.known
    }

    /// What these and the `undeclared` ones register.
    pub(super) fn registered(&self, undeclared: &BTreeMap<TargetId, Registration>) -> Registered {
        let mut all = undeclared.clone();
        all.extend(self.known.clone());
        Registered::new(&all, &self.capabilities)
    }

    /// Takes in the revision that a watch saw, if any, and says whether that is news.
    pub(super) fn hear(&mut self, id: &TargetId, revision: Option<&str>) -> bool {
        let is_news = self.known.get(id).is_none_or(|it| Some(&*it.target.revision) != revision);
        if is_news {
            self.just_written.remove(id);
        }
        is_news
    }

    pub(super) async fn read(&mut self, store: &Store, ids: &[TargetId]) -> Vec<Reading<Target>> {
        let readings = join_all(ids.iter().map(|id| self.fetch(store, id))).await;
        self.just_written.clear();
        let mut targets = Vec::new();
        for (id, reading) in ids.iter().zip(readings) {
            if matches!(reading, Reading::Absent) {
                self.known.remove(id);
            }
            targets.push(reading.and_then(|registration| {
                let target = registration.target.clone();
                self.known.insert(id.clone(), registration);
                Reading::Present(target)
            }));
        }
        targets
    }

    /// Returns the target as it was stored, for [`Self::wrote`]. There is nothing to send for one
    /// that was dropped after the plan was made.
    pub(super) async fn write(
        &self,
        store: &Store,
        id: &TargetId,
        bundles: &BTreeMap<String, Bundle>,
    ) -> Result<Option<Registration>, WriteError> {
        let Some(before) = self.known.get(id) else { return Ok(None) };
        let address = Address::of_target(id);
        let stored = store.write(&address, Change::Patch(before.patch(bundles))).await?;
        match self.registration(id, &stored).ok() {
            Some(after) if after.target.slots == before.target.slots => {
                Err(WriteError::Undone(address.to_string()))
            }
            after => Ok(after),
        }
    }

    pub(super) fn wrote(&mut self, id: &TargetId, stored: Registration) {
        self.known.insert(id.clone(), stored);
        self.just_written.insert(id.clone());
    }

    async fn fetch(&self, store: &Store, id: &TargetId) -> Reading<Registration> {
        let address = Address::of_target(id);
        if let Some(known) = self.known.get(id) {
            if self.just_written.contains(id) {
                return Reading::Present(known.clone());
            }
            match store.revision(&address).await {
                Reading::Present(revision) if revision != known.target.revision => {}
                other => return other.and_then(|_| Reading::Present(known.clone())),
            }
        }
        store.get(&address).await.and_then(|object| match self.registration(id, &object) {
            Ok(registration) => Reading::Present(registration),
            Err(error) => Reading::Failed(format!("cannot read {id}: {error}")),
        })
    }

    fn registration(
        &self,
        id: &TargetId,
        object: &WithoutSchemas,
    ) -> Result<Registration, BadEntry> {
        let is_ours = |service: &ServiceRef| self.spec.is_behind(service, &self.namespace);
        Registration::read(id.kind, &json!(object), is_ours, &self.capabilities)
    }
}
