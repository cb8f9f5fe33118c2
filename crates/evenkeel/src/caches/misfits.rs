//! The objects of a cached kind that do not fit its type, and the calls that they hold up.

use std::collections::BTreeMap;

/// An object's namespace, if it has one, and its name.
pub(super) type Place = (Option<String>, String);

/// Why each object does not fit.
#[derive(Debug, Default)]
pub(crate) struct Misfits(pub(super) BTreeMap<Place, String>);

/// A call whose handler asks for the cache.
#[derive(Clone, Copy)]
pub(crate) struct Reader<'a> {
    pub namespace: Option<&'a str>,
    pub name: Option<&'a str>,
    pub is_on_the_cached_kind: bool,
    pub is_deletion: bool,
    /// The server's own namespace, whose objects often hold for the whole cluster.
    pub home: &'a str,
}

impl Misfits {
    /// What is wrong with one of them.
    pub fn problem(&self) -> Option<String> {
        self.0.values().next().cloned()
    }

    /// Why the cache must not decide this call. A tenant's misfit stops only that tenant, and none stops
    /// the writes that cure it.
    pub fn obstacle_to(&self, call: Reader<'_>) -> Option<String> {
        let is_its_object = |(namespace, name): &Place| {
            namespace.as_deref() == call.namespace && Some(name.as_str()) == call.name
        };
        if call.is_on_the_cached_kind && (call.is_deletion || self.0.keys().any(is_its_object)) {
            return None;
        }
        let bears_on_it = |(namespace, _): &Place| {
            namespace.as_deref().is_none_or(|it| it == call.home || Some(it) == call.namespace)
        };
        self.0.iter().find(|(place, _)| bears_on_it(place)).map(|(_, problem)| problem.clone())
    }
}

#[test]
fn a_misfit_holds_up_the_calls_that_it_could_bear_on_and_not_its_cure() {
    let write = Reader {
        namespace: Some("shop"),
        name: Some("odd"),
        is_on_the_cached_kind: false,
        is_deletion: false,
        home: "engine",
    };
    let of_its_kind = Reader { is_on_the_cached_kind: true, ..write };
    for (namespace, call, is_held_up) in [
        (None, write, true),
        (Some("engine"), write, true),
        (Some("shop"), write, true),
        (Some("other"), write, false),
        (Some("shop"), Reader { is_deletion: true, ..write }, true),
        (Some("shop"), of_its_kind, false),
        (Some("shop"), Reader { name: Some("other"), ..of_its_kind }, true),
        (Some("shop"), Reader { name: None, is_deletion: true, ..of_its_kind }, false),
    ] {
        let misfits = Misfits([((namespace.map(String::from), "odd".into()), "no".into())].into());
        assert_eq!(misfits.obstacle_to(call).is_some(), is_held_up, "{namespace:?}");
    }
}
