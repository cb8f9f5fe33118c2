//! Keeps the webhook configurations and the CRDs current, from watches.

use std::collections::BTreeMap;
use std::sync::Arc;

use evenkeel_core::registration::TargetKind;
use evenkeel_objects::{Object, Webhook};
use evenkeel_runtime::api;
use evenkeel_runtime::api::target_resource;
use futures::future::join_all;
use kube::api::DynamicObject;
use kube::runtime::watcher;
use kube::runtime::watcher::Event;
use kube::{Api, Client};
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::read::slim;

const RELIST_AFTER: std::time::Duration = std::time::Duration::from_secs(5);

/// By name.
type Objects = BTreeMap<String, Arc<Object>>;

#[derive(Default)]
pub struct Targets {
    /// A kind is here once its first list has ended, well or badly.
    kinds: Mutex<BTreeMap<TargetKind, Followed>>,
    change: Notify,
}

#[derive(Default)]
struct Followed {
    objects: Objects,
    problem: Option<String>,
}

impl Targets {
    /// Never returns.
    pub async fn follow(&self, client: &Client) {
        join_all(TargetKind::with_webhooks().map(|kind| self.follow_kind(client, kind))).await;
    }

    pub async fn listed(&self) {
        while self.kinds.lock().len() < TargetKind::with_webhooks().count() {
            self.changed().await;
        }
    }

    pub async fn changed(&self) {
        self.change.notified().await;
    }

    pub fn current(&self) -> Vec<Arc<Object>> {
        self.kinds.lock().values().flat_map(|followed| followed.objects.values().cloned()).collect()
    }

    pub fn problems(&self) -> Vec<String> {
        self.kinds.lock().values().filter_map(|followed| followed.problem.clone()).collect()
    }

    async fn follow_kind(&self, client: &Client, kind: TargetKind) {
        let resource = target_resource(kind);
        let config = watcher::Config::default().page_size(50);
        let mut listing = Objects::new();
        let keep = |objects: &mut Objects, object: DynamicObject| {
            let object = slim(serde_json::json!(object), &resource);
            if Webhook::all_in(&object).is_ok() {
                objects.insert(object.name().into(), object);
            } else {
                objects.remove(object.name());
            }
        };
        let handle = |event: watcher::Result<Event<DynamicObject>>| match event {
            Ok(Event::Init) => listing.clear(),
            Ok(Event::InitApply(object)) => keep(&mut listing, object),
            Ok(Event::InitDone) => self.update(kind, |f| {
                *f = Followed { objects: std::mem::take(&mut listing), problem: None }
            }),
            Ok(Event::Apply(object)) => {
                self.update(kind, |followed| keep(&mut followed.objects, object))
            }
            Ok(Event::Delete(object)) => self
                .update(kind, |f| _ = f.objects.remove(&object.metadata.name.unwrap_or_default())),
            Err(error) => {
                let cause = anyhow::Error::from(error).root_cause().to_string();
                let problem = format!("cannot follow {}: {cause}", resource.plural);
                self.update(kind, |followed| followed.problem = Some(problem));
            }
        };
        api::watch(Api::all_with(client.clone(), &resource), config, RELIST_AFTER, handle).await;
    }

    fn update(&self, kind: TargetKind, change: impl FnOnce(&mut Followed)) {
        change(self.kinds.lock().entry(kind).or_default());
        self.change.notify_one();
    }
}
