//! A client that applies server-side, and what it owns.

use serde_json::{Map, Value};

use crate::edits::{APPLIED, Fresh};
use crate::server::Dropped;
use crate::types::{Listener, Spec, Target, Version};

/// An optional field that is owned whole.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Field {
    Color,
    Weight,
    Tags,
    Targets,
}

impl Field {
    const ALL: [Self; 4] = [Self::Color, Self::Weight, Self::Tags, Self::Targets];

    fn name_in(self, version: Version) -> Option<&'static str> {
        let names = match self {
            Self::Color => [Some("color"), None, Some("tint")],
            Self::Weight => [Some("weight"), None, None],
            Self::Tags => [Some("tags"), Some("labels"), None],
            Self::Targets => [Some("targets"), Some("servers"), Some("backends")],
        };
        names[version as usize]
    }

    fn is_same(self, one: &Spec, other: &Spec) -> bool {
        match self {
            Self::Color => one.color == other.color,
            Self::Weight => one.weight == other.weight,
            Self::Tags => one.tags == other.tags,
            Self::Targets => one.targets == other.targets,
        }
    }

    /// Gives it a new value, or takes out what `version` shows of it.
    fn set(self, spec: &mut Spec, version: Version, fresh: Option<&mut Fresh>) {
        match self {
            Self::Color => spec.color = fresh.map(Fresh::text),
            Self::Weight => spec.weight = fresh.map(Fresh::number),
            Self::Tags => spec.tags = fresh.map(Fresh::text).into_iter().collect(),
            Self::Targets => {
                let is_hidden = |it: &Target| matches!(it, Target::Internet { .. });
                spec.targets.retain(|target| version != Version::V1 && is_hidden(target));
                spec.targets.extend(fresh.map(|fresh| fresh.service(version)));
            }
        }
    }
}

/// It applies in one version.
pub(crate) struct Applier {
    pub version: Version,
    /// Those that it has applied, and no other client has changed since.
    owned: Vec<Field>,
}

impl Applier {
    pub fn new(version: Version) -> Self {
        Self { version, owned: Vec::new() }
    }

    /// Another client has made `after` of `before`, and so taken over what it has changed.
    pub fn note_edit(&mut self, before: &Spec, after: &Spec) {
        self.owned.retain(|field| field.is_same(before, after));
    }

    /// Changes the model as its next apply should, and returns the spec to apply.
    pub fn next(&mut self, model: &mut Spec, fresh: &mut Fresh) -> (Value, Dropped) {
        let (version, mut dropped) = (self.version, Dropped::default());
        for field in Field::ALL {
            let Some(name) = field.name_in(version) else { continue };
            let is_owned = self.owned.contains(&field);
            if fresh.rng.bool() {
                continue;
            }
            if is_owned {
                field.set(model, version, None);
                self.owned.retain(|other| *other != field);
                dropped.paths.push(vec![name.into()]);
            } else {
                field.set(model, version, Some(fresh));
                self.owned.push(field);
            }
        }
        let list = ["listeners", "ports", "sockets"][version as usize];
        self.change_listeners(list, &mut model.listeners, fresh, &mut dropped);

        let mut own = model.clone();
        own.listeners.retain(|listener| listener.name.starts_with(APPLIED));
        let mut names = Vec::from_iter(self.owned.iter().filter_map(|it| it.name_in(version)));
        names.push(["replicas", "size", "count"][version as usize]);
        names.extend((!own.listeners.is_empty()).then_some(list));
        let shown = own.shown_in(version);
        let spec = Map::from_iter(names.into_iter().map(|name| (name.into(), shown[name].clone())));
        (spec.into(), dropped)
    }

    fn change_listeners(
        &self,
        list: &str,
        listeners: &mut Vec<Listener>,
        fresh: &mut Fresh,
        dropped: &mut Dropped,
    ) {
        listeners.retain_mut(|listener| {
            let choice = if listener.name.starts_with(APPLIED) { fresh.rng.u8(..3) } else { 2 };
            let mut path = vec![list.to_owned(), listener.name.clone()];
            if choice == 0 {
                dropped.paths.push(path);
            } else if choice == 1 && listener.protocol.take().is_some() {
                path.push("protocol".into());
                dropped.paths.push(path);
            }
            choice != 0
        });
        if fresh.rng.bool() {
            let listener = fresh.listener(self.version);
            listeners.push(Listener { name: format!("{APPLIED}{}", listener.name), ..listener });
        }
    }
}
