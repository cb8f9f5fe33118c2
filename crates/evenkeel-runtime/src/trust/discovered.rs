//! Makes a target of whatever points at our Services, for as long as it does.
//!
//! An application may register itself at any time, and under any name. So the metadata of every
//! configuration and CRD is watched, and one is read whole when its spec has changed.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use evenkeel_core::olm::OWNER_LABEL;
use evenkeel_core::olm::releases::{Release, superseded};
use evenkeel_core::registration::{TargetId, TargetKind};
use evenkeel_core::trust::Reading;
use futures::future::join_all;
use kube::api::{DynamicObject, ObjectMeta, PartialObjectMeta};
use kube::runtime::watcher;
use kube::runtime::watcher::{Error, Event};
use kube::{Api, Client};
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio::time::timeout;

use super::findings::{Findings, may_call_a_webhook};
use super::store::Store;
use super::targets::Targets;
use crate::api;

const PAGE: u32 = 50;
const REWATCH_AFTER: Duration = Duration::from_secs(1);
const REREAD_AFTER: Duration = Duration::from_secs(5);

/// What the watches have seen.
#[derive(Default)]
struct Sightings {
    /// The kinds whose first list has ended, or was refused.
    listed: BTreeSet<TargetKind>,
    refusals: BTreeMap<TargetKind, String>,
    /// The objects that call some webhook.
    callers: BTreeMap<TargetId, Generation>,
    /// Those of them that the list under way has yet to show.
    unconfirmed: BTreeSet<TargetId>,
    unread: BTreeSet<TargetId>,
    /// The callers that OLM has made.
    releases: BTreeMap<TargetId, Release>,
}

/// Changes with an object's spec, and not with its status.
#[derive(PartialEq)]
struct Generation {
    uid: Option<String>,
    number: Option<i64>,
}

/// Never ends.
pub async fn follow(client: Client, targets: Targets, published: watch::Sender<Findings>) {
    let (sightings, news) = (&Mutex::<Sightings>::default(), &Notify::new());
    let watches = TargetKind::with_webhooks().map(|kind| {
        let all = Api::all_with(client.clone(), &api::target_resource(kind));
        api::watch(all, watcher::Config::default().page_size(PAGE), REWATCH_AFTER, move |event| {
            sightings.lock().take_in(kind, event);
            news.notify_one();
        })
    });
    let watches = join_all(watches);
    tokio::join!(watches, sift(Store::new(client.clone()), targets, sightings, news, published));
}

/// Reads what has changed, and publishes those that point at us.
async fn sift(
    store: Store,
    mut targets: Targets,
    sightings: &Mutex<Sightings>,
    news: &Notify,
    published: watch::Sender<Findings>,
) {
    let (mut discovered, mut is_searching) = (BTreeSet::new(), true);
    loop {
        let (unread, is_listed) = sightings.lock().take_unread();
        let mut failed = Vec::new();
        for (id, reading) in unread.iter().zip(targets.read(&store, &unread).await) {
            match reading {
                Reading::Present(target) if !target.slots.is_empty() => {
                    discovered.insert(id.clone());
                }
                Reading::Failed(_) => failed.push(id.clone()),
                _ => _ = discovered.remove(id),
            }
        }
        targets.keep_only(&BTreeSet::new());
        is_searching &= !is_listed || !failed.is_empty();
        let problems = Vec::from_iter(sightings.lock().refusals.values().cloned());
        let current = sightings.lock().without_superseded(&discovered);
        published.send_if_modified(|old| {
            let is_news = (old.is_searching, &old.discovered, &old.problems)
                != (is_searching, &current, &problems);
            (old.is_searching, old.discovered, old.problems) = (is_searching, current, problems);
            is_news
        });
        match failed.is_empty() {
            true => news.notified().await,
            false => _ = timeout(REREAD_AFTER, news.notified()).await,
        }
        sightings.lock().unread.extend(failed);
    }
}

impl Sightings {
    fn take_in(
        &mut self,
        kind: TargetKind,
        event: watcher::Result<Event<PartialObjectMeta<DynamicObject>>>,
    ) {
        let id_of = |metadata: &ObjectMeta| TargetId {
            kind,
            name: metadata.name.clone().unwrap_or_default(),
        };
        match event {
            Ok(Event::Init) => {
                self.unconfirmed.extend(self.callers.keys().filter(|id| id.kind == kind).cloned());
            }
            Ok(Event::InitApply(seen) | Event::Apply(seen)) => {
                self.see(id_of(&seen.metadata), seen.metadata);
            }
            Ok(Event::Delete(gone)) => self.forget(id_of(&gone.metadata)),
            Ok(Event::InitDone) => {
                let gone = Vec::from_iter(self.unconfirmed.extract_if(.., |id| id.kind == kind));
                gone.into_iter().for_each(|id| self.forget(id));
                self.listed.insert(kind);
                self.refusals.remove(&kind);
            }
            Err(Error::InitialListFailed(cause) | Error::WatchStartFailed(cause))
                if api::is_refusal(&cause) =>
            {
                let (resource, cause) = (kind.row().resource, api::describe(&cause));
                self.listed.insert(kind);
                self.refusals.insert(kind, format!("cannot list and watch {resource}: {cause}"));
            }
            Err(_) => {}
        }
    }

    fn see(&mut self, id: TargetId, metadata: ObjectMeta) {
        self.unconfirmed.remove(&id);
        if !may_call_a_webhook(&metadata) {
            return self.forget(id);
        }
        let csv = metadata.labels.and_then(|mut labels| labels.remove(OWNER_LABEL));
        if let (Some(csv), Some(created)) = (csv, metadata.creation_timestamp)
            && id.kind.is_admission()
        {
            self.releases.insert(id.clone(), Release { csv, created: created.0 });
        }
        let generation = Generation { uid: metadata.uid, number: metadata.generation };
        if self.callers.get(&id) != Some(&generation) {
            self.callers.insert(id.clone(), generation);
            self.unread.insert(id);
        }
    }

    fn without_superseded(&self, discovered: &BTreeSet<TargetId>) -> BTreeSet<TargetId> {
        let mut releases = self.releases.clone();
        releases.retain(|id, _| discovered.contains(id));
        let superseded = superseded(&releases);
        discovered.iter().filter(|id| !superseded.contains(id)).cloned().collect()
    }

    fn forget(&mut self, id: TargetId) {
        self.releases.remove(&id);
        if self.callers.remove(&id).is_some() {
            self.unread.insert(id);
        }
    }

    /// Also says whether every kind has been listed.
    fn take_unread(&mut self) -> (Vec<TargetId>, bool) {
        let is_listed = TargetKind::with_webhooks().all(|kind| self.listed.contains(&kind));
        (Vec::from_iter(std::mem::take(&mut self.unread)), is_listed)
    }
}
