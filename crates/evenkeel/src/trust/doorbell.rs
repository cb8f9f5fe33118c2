//! Watches tell the driver which object to read again, and nothing more.
//!
//! Acting on a watch's own copy would mix it with our reads and writes, in no order that can be
//! told. Reading again is always current, and these objects change rarely.

use std::collections::{BTreeMap, BTreeSet};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use kube::api::{DynamicObject, PartialObjectMeta};
use kube::runtime::watcher::{self, Error, Event};
use kube::{Api, Client};
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::api::{Object, describe};

/// Short, because no repair is prompt while a watch is down.
const REWATCH_AFTER: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Doorbell {
    changed: Mutex<BTreeSet<Object>>,
    broken: Mutex<BTreeMap<Object, String>>,
    bell: Notify,
}

impl Doorbell {
    pub fn ring(&self, object: &Object) {
        self.changed.lock().insert(object.clone());
        self.bell.notify_one();
    }

    pub async fn rung(&self) {
        self.bell.notified().await;
    }

    pub fn take_changed(&self) -> BTreeSet<Object> {
        std::mem::take(&mut self.changed.lock())
    }

    /// Why any watch is down.
    pub fn problems(&self) -> Vec<String> {
        self.broken.lock().values().cloned().collect()
    }

    /// Rings whenever `object` may have changed. Selecting by name lets RBAC grant it by name.
    pub async fn watch(self: Arc<Self>, client: Client, object: Object) {
        let api: Api<PartialObjectMeta<DynamicObject>> = match object.namespace() {
            Some(namespace) => Api::namespaced_with(client, namespace, &object.resource()),
            None => Api::all_with(client, &object.resource()),
        };
        let config = watcher::Config::default().fields(&format!("metadata.name={}", object.name()));
        loop {
            let mut events = pin!(watcher::watcher(api.clone(), config.clone()));
            let problem = loop {
                match events.next().await {
                    Some(Ok(Event::Init | Event::InitApply(_))) => {}
                    Some(Ok(_)) => {
                        self.broken.lock().remove(&object);
                        self.ring(&object);
                    }
                    Some(Err(error)) => break explain(&object, &error),
                    None => break None,
                }
            };
            self.broken.lock().extend(problem.map(|problem| (object.clone(), problem)));
            self.ring(&object);
            tokio::time::sleep(REWATCH_AFTER).await;
        }
    }
}

/// A watch that ran and then ended is routine. One that cannot start is a problem.
fn explain(object: &Object, error: &Error) -> Option<String> {
    let (verb, cause) = match error {
        Error::InitialListFailed(cause) => ("list", describe(cause)),
        Error::WatchStartFailed(cause) => ("watch", describe(cause)),
        Error::WatchError(status) if status.code == 403 => {
            ("watch", describe(&kube::Error::Api(status.clone())))
        }
        _ => return None,
    };
    Some(format!("cannot {verb} {object}: {cause}"))
}
