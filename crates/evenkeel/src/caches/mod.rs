//! The caches that a server keeps for its handlers, each behind a gate.

mod filler;
mod kind;
mod misfits;

use std::any::{Any, TypeId};
use std::collections::BTreeMap;
use std::fmt::{self, Debug};
use std::sync::Arc;
use std::time::Duration;

use evenkeel_core::text::one_line;
use evenkeel_runtime::api;
use futures::future::BoxFuture;
use kube::core::DeserializeGuard;
use kube::runtime::watcher::{Config, Event};
use kube::{Api, Client};
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio::time::Instant;

use self::filler::{Cache, Filler};
pub use self::kind::Cached;
pub(crate) use self::kind::gate_of;
pub(crate) use self::misfits::Reader;
use crate::gate::{Gate, Gates, set_problem};

/// How long a watch rests after its first failure.
const PAUSE: Duration = Duration::from_millis(500);

/// How long a watch may fail before its replica gives way. The API server ends one now and then.
const STALE_AFTER: Duration = Duration::from_secs(10);

/// A cache that has been asked for, with its type erased.
#[derive(Clone)]
pub(crate) struct Declared {
    pub id: TypeId,
    pub gate: String,
    /// What its watch needs.
    pub rbac: Value,
    config: Config,
    open: fn(&mut Caches, &Client, Config, &Gates) -> Watch,
    empty: fn(&mut Caches),
}

/// Keeps a cache filled, and never ends.
pub(crate) type Watch = BoxFuture<'static, ()>;

/// The caches of one server.
#[derive(Clone, Default)]
pub(crate) struct Caches {
    stores: BTreeMap<TypeId, Arc<dyn Any + Send + Sync>>,
    /// Is told of each change to any of them.
    pub changes: watch::Sender<()>,
}

impl Declared {
    pub fn new<K: Cached>(config: Config) -> Self {
        let rbac = json!({
            "apiGroups": [K::group(&())],
            "resources": [K::plural(&())],
            "verbs": ["get", "list", "watch"],
        });
        let empty = |caches: &mut Caches| caches.hold(Vec::<K>::new());
        Self {
            id: TypeId::of::<K>(),
            gate: gate_of::<K>(),
            rbac,
            config,
            open: Caches::watch::<K>,
            empty,
        }
    }
}

impl Caches {
    /// The `declared` caches, with their gates closed, and the watches that fill them.
    pub fn open(declared: &[Declared], client: &Client, gates: &Gates) -> (Self, Vec<Watch>) {
        let mut this = Self::default();
        let open = |it: &Declared| (it.open)(&mut this, client, it.config.clone(), gates);
        let watches = declared.iter().map(open).collect();
        (this, watches)
    }

    /// For a test: adds each of the `declared` caches that it lacks, with nothing in it.
    pub fn complete(&mut self, declared: &[Declared]) {
        for cache in declared {
            if !self.stores.contains_key(&cache.id) {
                (cache.empty)(self);
            }
        }
    }

    /// For a test: adds a cache that has these `objects`.
    pub fn hold<K: Cached>(&mut self, objects: impl IntoIterator<Item = K>) {
        let mut filler = Filler::<K>::new();
        let listed = objects.into_iter().map(|it| Event::InitApply(DeserializeGuard(Ok(it))));
        for event in [Event::Init].into_iter().chain(listed).chain([Event::InitDone]) {
            filler.take(event);
        }
        self.stores.insert(TypeId::of::<K>(), Arc::new(filler.cache));
    }

    /// The cache of `K`, whether or not it has synced, or else what to do about that.
    pub fn get<K: Cached>(&self) -> Result<&Cache<K>, String> {
        let store = self.stores.get(&TypeId::of::<K>()).and_then(|store| store.downcast_ref());
        store.ok_or_else(|| {
            format!(
                "there is no cache of {}: add one with Webhooks::cache",
                std::any::type_name::<K>()
            )
        })
    }

    fn watch<K: Cached>(&mut self, client: &Client, config: Config, gates: &Gates) -> Watch {
        let mut filler = Filler::<K>::new();
        self.stores.insert(TypeId::of::<K>(), Arc::new(filler.cache.clone()));
        let name = gate_of::<K>();
        let gate = Gate::new(name.clone(), gates);
        let (changes, gates) = (self.changes.clone(), gates.clone());
        let mut failing_since = None;
        Box::pin(api::watch(Api::all(client.clone()), config, PAUSE, move |event| match event {
            Ok(event) => {
                let has_synced = matches!(event, Event::InitDone);
                filler.take(event);
                failing_since = failing_since.filter(|_| !has_synced);
                if failing_since.is_none() {
                    set_problem(&gates, &name, filler.cache.misfits.read().problem());
                }
                if has_synced {
                    gate.open();
                }
                changes.send_replace(());
            }
            Err(error) => {
                let problem = one_line(&format!("cannot keep the {name} up to date: {error}"), 400);
                tracing::warn!("{problem}");
                if failing_since.get_or_insert_with(Instant::now).elapsed() >= STALE_AFTER {
                    set_problem(&gates, &name, Some(problem));
                }
            }
        }))
    }
}

impl Debug for Declared {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Cache").field(&self.gate).finish()
    }
}
