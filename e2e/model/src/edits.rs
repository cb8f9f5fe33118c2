//! What a client can do to a Route, as a change to the model.

use fastrand::Rng;
use serde_json::json;

use crate::types::{Listener, Service, Spec, Target, Version};

/// How the names of the applier's listeners start. Other clients leave those alone.
pub(crate) const APPLIED: &str = "applied-";

/// Makes values of which no two are the same, so that one in the wrong place shows.
pub(crate) struct Fresh {
    pub rng: Rng,
    count: u32,
}

impl Fresh {
    pub fn new(seed: u64) -> Self {
        Self { rng: Rng::with_seed(seed), count: 0 }
    }

    pub fn number(&mut self) -> u32 {
        self.count += 1;
        self.count
    }

    /// They sort in another order than that in which they are made.
    pub fn text(&mut self) -> String {
        format!("{}{}", self.rng.lowercase(), self.number())
    }

    pub fn texts(&mut self) -> Vec<String> {
        (0..self.rng.u8(..3)).map(|_| self.text()).collect()
    }

    pub fn maybe_text(&mut self) -> Option<String> {
        self.rng.bool().then(|| self.text())
    }

    pub fn service(&mut self, version: Version) -> Target {
        let paths = if version == Version::Alpha { Vec::new() } else { self.texts() };
        Target::Service(Service { name: self.text(), paths })
    }

    /// A listener has the same number as others, as often as not.
    pub fn listener(&mut self, version: Version) -> Listener {
        let protocol = self.maybe_text().filter(|_| version != Version::Alpha);
        let number = if self.rng.bool() { 80 } else { self.number() };
        Listener { name: self.text(), number, protocol }
    }
}

/// Makes one edit that `version` can express.
pub(crate) fn edit(spec: &mut Spec, version: Version, fresh: &mut Fresh) {
    let is_hub = version == Version::V1;
    match fresh.rng.u8(..12) {
        0 => spec.replicas = fresh.number(),
        1 if version != Version::Alpha => spec.color = fresh.maybe_text(),
        2 if version != Version::Beta => spec.tags = fresh.texts(),
        3 if is_hub => spec.weight = fresh.rng.bool().then(|| fresh.number()),
        4 if is_hub => spec.values = Some(json!({fresh.text(): null, "list": [{"none": null}]})),
        5..=8 => edit_targets(&mut spec.targets, version, fresh),
        _ => edit_listeners(&mut spec.listeners, version, fresh),
    }
}

fn edit_targets(targets: &mut Vec<Target>, version: Version, fresh: &mut Fresh) {
    let is_shown = |target: &Target| version == Version::V1 || matches!(target, Target::Service(_));
    let shown = Vec::from_iter((0..targets.len()).filter(|&at| is_shown(&targets[at])));
    let anywhere = fresh.rng.usize(..=targets.len());
    match (fresh.rng.u8(..10), fresh.rng.choice(&shown).copied()) {
        (0, Some(at)) => _ = targets.remove(at),
        (1, Some(at)) => {
            targets.remove(at);
            targets.push(fresh.service(version));
        }
        (2, Some(at)) => targets.swap(at, shown[0]),
        (3, Some(at)) if version != Version::Alpha => {
            if let Target::Service(service) = &mut targets[at] {
                service.paths = fresh.texts();
            }
        }
        (4, _) => targets.retain(|target| !is_shown(target)),
        (5 | 6, _) if version == Version::V1 => {
            targets.insert(anywhere, Target::Internet { domain: fresh.text() });
        }
        _ => targets.insert(anywhere, fresh.service(version)),
    }
}

fn edit_listeners(listeners: &mut Vec<Listener>, version: Version, fresh: &mut Fresh) {
    let own = (0..listeners.len()).filter(|&at| !listeners[at].name.starts_with(APPLIED));
    let chosen = fresh.rng.choice(Vec::from_iter(own));
    match (fresh.rng.u8(..8), chosen) {
        (0, Some(at)) => _ = listeners.remove(at),
        (1, Some(at)) => listeners[at] = fresh.listener(version),
        (2, Some(at)) => listeners[at].number = fresh.number(),
        (3, Some(at)) if version != Version::Alpha => listeners[at].protocol = fresh.maybe_text(),
        (4, _) if version != Version::Beta => listeners.reverse(),
        _ => listeners.push(fresh.listener(version)),
    }
}
