//! Follows the CRDs that a bundle has put in the replica's care.

use std::time::Duration;

use evenkeel_core::olm::{GUARD_LABEL, barrier};
use evenkeel_core::registration::TargetKind;
use kube::api::{DynamicObject, PartialObjectMeta};
use kube::runtime::reflector::store::Writer;
use kube::runtime::watcher::{Config, Event};
use kube::{Api, Client, ResourceExt};
use tokio::sync::watch;

use crate::api;

const REWATCH_AFTER: Duration = Duration::from_secs(1);

/// There are none until the first list has ended.
pub(super) type Crds = Option<Vec<Crd>>;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Crd {
    pub name: String,
    /// Changes with its spec.
    pub generation: Option<i64>,
    pub has_barrier: bool,
}

/// Never ends.
pub(super) async fn follow(client: Client, service: String, published: watch::Sender<Crds>) {
    let resource = api::target_resource(TargetKind::Crd);
    let all = Api::<PartialObjectMeta<DynamicObject>>::all_with(client, &resource);
    let mut cache = Writer::new(resource);
    let config = Config::default().labels(&format!("{GUARD_LABEL}={service}"));
    api::watch(all, config, REWATCH_AFTER, |event| {
        // The search for targets reports a list of CRDs that is refused.
        let Ok(event) = event else { return };
        cache.apply_watcher_event(&event);
        if matches!(event, Event::Init | Event::InitApply(_)) {
            return;
        }
        let mut crds = Vec::from_iter(cache.as_reader().state().iter().map(|crd| Crd {
            name: crd.name_any(),
            generation: crd.metadata.generation,
            has_barrier: crd.annotations().contains_key(barrier::AWAITS),
        }));
        crds.sort();
        published.send_if_modified(|old| old.replace(crds.clone()) != Some(crds));
    })
    .await;
}
