//! Fills a cache from a watch, past the objects that do not fit its type.

use std::collections::BTreeMap;

use evenkeel_core::text::one_line;
use kube::ResourceExt;
use kube::core::DeserializeGuard;
use kube::runtime::reflector::store::Writer;
use kube::runtime::reflector::{ObjectRef, Store};
use kube::runtime::watcher::Event;

use super::kind::{Cached, gate_of};

/// By namespace and name, why each object does not fit.
type Misfits = BTreeMap<(Option<String>, String), String>;

pub(super) struct Filler<K: Cached> {
    writer: Writer<K>,
    misfits: Misfits,
    /// Those of a list that has not ended.
    listed: Misfits,
}

impl<K: Cached> Filler<K> {
    pub fn new() -> Self {
        Self { writer: Writer::default(), misfits: Misfits::new(), listed: Misfits::new() }
    }

    pub fn store(&self) -> Store<K> {
        self.writer.as_reader()
    }

    /// What is wrong with one of the objects that are left out.
    pub fn problem(&self) -> Option<String> {
        self.misfits.values().next().cloned()
    }

    pub fn take(&mut self, event: Event<DeserializeGuard<K>>) {
        let event = match event {
            Event::Init => {
                self.listed.clear();
                Some(Event::Init)
            }
            Event::InitApply(object) => read(object, &mut self.listed).map(Event::InitApply),
            Event::InitDone => {
                self.misfits = std::mem::take(&mut self.listed);
                Some(Event::InitDone)
            }
            Event::Apply(object) => {
                let removal = object.0.is_err().then(|| self.removal(&object)).flatten();
                read(object, &mut self.misfits).map(Event::Apply).or(removal)
            }
            Event::Delete(object) => {
                self.misfits.remove(&(object.namespace(), object.name_any()));
                self.removal(&object)
            }
        };
        event.inspect(|event| self.writer.apply_watcher_event(event));
    }

    /// Takes the cached state of `object` out, if there is one.
    fn removal(&self, object: &DeserializeGuard<K>) -> Option<Event<K>> {
        let mut reference = ObjectRef::new(&object.name_any());
        reference.namespace = object.namespace();
        self.store().get(&reference).map(|cached| Event::Delete(K::clone(&cached)))
    }
}

/// The object, if it fits. Keeps `misfits` up to date.
fn read<K: Cached>(object: DeserializeGuard<K>, misfits: &mut Misfits) -> Option<K> {
    let (namespace, name) = (object.namespace(), object.name_any());
    match object.0 {
        Ok(object) => {
            misfits.remove(&(namespace, name));
            Some(object)
        }
        Err(invalid) => {
            let place = namespace.as_ref().map_or(name.clone(), |it| format!("{it}/{name}"));
            let problem = format!(
                "the {} leaves out {place}, which does not fit its type: {}",
                gate_of::<K>(),
                invalid.error
            );
            let problem = one_line(&problem, 300);
            tracing::warn!("{problem}");
            misfits.insert((namespace, name), problem);
            None
        }
    }
}

#[test]
fn an_object_is_left_out_for_as_long_as_it_does_not_fit() {
    use k8s_openapi::api::core::v1::ConfigMap;
    use serde_json::{Value, json};

    let map = |name: &str, data: Value| {
        let map = json!({"metadata": {"namespace": "shop", "name": name}, "data": data});
        serde_json::from_value(map).unwrap()
    };
    let (fits, misfit) = (|name| map(name, json!({})), |name| map(name, json!(1)));
    let mut filler = Filler::<ConfigMap>::new();
    for (event, cached, has_problem) in [
        (Event::Init, 0, false),
        (Event::InitApply(misfit("a")), 0, false),
        (Event::InitApply(fits("b")), 0, false),
        (Event::InitDone, 1, true),
        (Event::Apply(fits("a")), 2, false),
        (Event::Apply(misfit("b")), 1, true),
        (Event::Delete(misfit("b")), 1, false),
        (Event::Delete(fits("a")), 0, false),
    ] {
        filler.take(event);
        assert_eq!((filler.store().len(), filler.problem().is_some()), (cached, has_problem));
    }
}
