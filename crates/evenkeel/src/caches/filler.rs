//! Fills a cache from a watch. An object that does not fit the type keeps its last state that did.

use std::sync::Arc;

use evenkeel_core::text::one_line;
use kube::ResourceExt;
use kube::core::DeserializeGuard;
use kube::runtime::reflector::store::Writer;
use kube::runtime::reflector::{ObjectRef, Store};
use kube::runtime::watcher::Event;
use parking_lot::RwLock;

use super::kind::{Cached, gate_of};
use super::misfits::{Misfits, Place};

/// The objects of one kind.
#[derive(Clone)]
pub(crate) struct Cache<K: Cached> {
    pub store: Store<K>,
    pub misfits: Arc<RwLock<Misfits>>,
}

pub(super) struct Filler<K: Cached> {
    writer: Writer<K>,
    pub cache: Cache<K>,
    /// The misfits of a list that has not ended.
    listed: Misfits,
}

impl<K: Cached> Filler<K> {
    pub fn new() -> Self {
        let writer = Writer::default();
        let cache = Cache { store: writer.as_reader(), misfits: Arc::default() };
        Self { writer, cache, listed: Misfits::default() }
    }

    pub fn take(&mut self, event: Event<DeserializeGuard<K>>) {
        // Held to the end, so that no reader finds a misfit cured before the store has the cure.
        let mut misfits = self.cache.misfits.write();
        let last_state = |(namespace, name): Place| {
            let mut reference = ObjectRef::new(&name);
            reference.namespace = namespace;
            self.cache.store.get(&reference).map(Arc::unwrap_or_clone)
        };
        let event = match event {
            Event::Init => {
                self.listed = Misfits::default();
                Some(Event::Init)
            }
            Event::InitApply(object) => {
                read(object, &mut self.listed).map_or_else(last_state, Some).map(Event::InitApply)
            }
            Event::InitDone => {
                *misfits = std::mem::take(&mut self.listed);
                Some(Event::InitDone)
            }
            Event::Apply(object) => read(object, &mut misfits).ok().map(Event::Apply),
            Event::Delete(object) => {
                let place = (object.namespace(), object.name_any());
                misfits.0.remove(&place);
                last_state(place).map(Event::Delete)
            }
        };
        event.inspect(|event| self.writer.apply_watcher_event(event));
    }
}

/// The object, or its place if it does not fit. Keeps `misfits` up to date.
fn read<K: Cached>(object: DeserializeGuard<K>, misfits: &mut Misfits) -> Result<K, Place> {
    let place = (object.namespace(), object.name_any());
    match object.0 {
        Ok(object) => {
            misfits.0.remove(&place);
            Ok(object)
        }
        Err(invalid) => {
            let (namespace, name) = &place;
            let shown = namespace.as_ref().map_or(name.clone(), |it| format!("{it}/{name}"));
            let problem = format!(
                "the {} cannot read {} ({}): mend or delete it, or run a release that can",
                gate_of::<K>(),
                one_line(&shown, 320),
                one_line(&invalid.error, 200)
            );
            tracing::warn!("{problem}");
            misfits.0.insert(place.clone(), problem);
            Err(place)
        }
    }
}

#[test]
fn an_object_that_stops_fitting_keeps_its_last_state_until_it_is_mended_or_deleted() {
    use k8s_openapi::api::core::v1::ConfigMap;
    use serde_json::{Value, json};

    let map = |name: &str, data: Value| {
        let map = json!({"metadata": {"namespace": "shop", "name": name}, "data": data});
        serde_json::from_value(map).unwrap()
    };
    let (fits, misfit) = (|name| map(name, json!({})), |name| map(name, json!(1)));
    let mut filler = Filler::<ConfigMap>::new();
    for (event, cached, misfits) in [
        (Event::Init, 0, 0),
        (Event::InitApply(misfit("a")), 0, 0),
        (Event::InitApply(fits("b")), 0, 0),
        (Event::InitDone, 1, 1),
        (Event::Apply(fits("a")), 2, 0),
        (Event::Apply(misfit("b")), 2, 1),
        (Event::Init, 2, 1),
        (Event::InitApply(misfit("b")), 2, 1),
        (Event::InitDone, 1, 1),
        (Event::Delete(misfit("b")), 0, 0),
    ] {
        filler.take(event);
        let Cache { store, misfits: found } = &filler.cache;
        assert_eq!((store.len(), found.read().0.len()), (cached, misfits));
    }
}
