//! Watches tell the keeper which object to read again, and nothing more.
//!
//! Acting on a watch's own copy would mix it with our reads and writes, in no order that can be
//! told. Reading again is always current, and these objects change rarely.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use kube::api::{DynamicObject, PartialObjectMeta};
use kube::runtime::watcher;
use kube::runtime::watcher::{Error, Event};
use kube::{Client, ResourceExt};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::sleep;

use crate::api;
use crate::api::{Address, describe};

/// Short, because no repair is prompt while a watch is down.
const REWATCH_AFTER: Duration = Duration::from_secs(1);

/// Between the starts of two watches. Each begins with a list, and has a connection of its own.
const SPACING: Duration = Duration::from_millis(50);

pub struct Watches {
    client: Client,
    running: HashMap<Address, AbortHandle>,
    tasks: JoinSet<()>,
    news: Arc<News>,
}

/// Each object's latest revision, if it exists and its watch is up.
pub type Changed = HashMap<Address, Option<String>>;

#[derive(Default)]
struct News {
    changed: Mutex<Changed>,
    broken: Mutex<HashMap<Address, String>>,
    arrived: Notify,
}

impl Watches {
    pub fn new(client: Client) -> Self {
        Self { client, running: HashMap::new(), tasks: JoinSet::new(), news: Arc::default() }
    }

    /// Watches just these objects from now on.
    pub fn follow(&mut self, objects: HashSet<Address>) {
        for (_, watch) in self.running.extract_if(|object, _| !objects.contains(object)) {
            watch.abort();
        }
        let mut delay = Duration::ZERO;
        for object in objects {
            self.running.entry(object).or_insert_with_key(|object| {
                let watch = watch(self.client.clone(), object.clone(), self.news.clone());
                let turn = sleep(delay);
                delay += SPACING;
                self.tasks.spawn(turn.then(|()| watch))
            });
        }
    }

    /// A watch that has panicked takes the keeper with it, and so the replica.
    pub async fn await_change(&mut self) {
        tokio::select! {
            () = self.news.arrived.notified() => {}
            Some(Err(error)) = self.tasks.join_next() => {
                if let Ok(panic) = error.try_into_panic() {
                    std::panic::resume_unwind(panic);
                }
            }
        }
    }

    pub fn take_changed(&self) -> Changed {
        std::mem::take(&mut self.news.changed.lock())
    }

    /// Why any watch is down.
    pub fn problems(&self) -> Vec<String> {
        let mut broken = self.news.broken.lock();
        broken.retain(|object, _| self.running.contains_key(object));
        broken.values().cloned().collect()
    }
}

/// Selecting by name lets RBAC grant it by name.
async fn watch(client: Client, object: Address, news: Arc<News>) {
    let config = watcher::Config::default().fields(&format!("metadata.name={}", object.name));
    let mut revision = None;
    let handle = |event: watcher::Result<Event<PartialObjectMeta<DynamicObject>>>| {
        revision = match &event {
            Ok(Event::InitApply(seen) | Event::Apply(seen)) => seen.resource_version(),
            Ok(Event::InitDone) => revision.take(),
            _ => None,
        };
        match event {
            Ok(Event::Init | Event::InitApply(_)) => return,
            Ok(_) => _ = news.broken.lock().remove(&object),
            Err(error) => {
                let problem = explain(&object, &error);
                news.broken.lock().extend(problem.map(|problem| (object.clone(), problem)));
            }
        }
        news.changed.lock().insert(object.clone(), revision.clone());
        news.arrived.notify_one();
    };
    api::watch(object.api(&client), config, REWATCH_AFTER, handle).await;
}

/// A watch that ran and then ended is routine. One that cannot start is a problem.
fn explain(object: &Address, error: &Error) -> Option<String> {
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
