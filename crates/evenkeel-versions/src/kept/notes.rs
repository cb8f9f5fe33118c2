//! The annotations in which records travel.

use std::collections::{BTreeMap, BTreeSet};

use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::record::Record;
use crate::schema::RESOURCE_FIELDS;

/// On a spoke: what it cannot hold of the hub.
pub(super) const KEPT: &str = "evenkeel.dev/kept";

/// By version: what a replica had no other place for when it converted from that version.
pub(super) const KEPT_UNKNOWN: &str = "evenkeel.dev/kept-unknown";

/// How the annotations start that stand for the [parts](super::parts) of a record.
pub(super) const PART: &str = "evenkeel.dev/kept-part.";

/// The label of an object that has lost what could not be kept. The annotations may have no room for even that.
pub(super) const INCOMPLETE: &str = "evenkeel.dev/kept-incomplete";

/// The API server's limit on all of an object's annotations, in bytes.
pub const ANNOTATIONS_LIMIT: usize = 256 << 10;

/// What travels with an object.
#[derive(Debug, Default)]
pub(super) struct Notes {
    pub kept: Option<Record>,
    pub by_version: BTreeMap<String, Record>,
    pub parts: BTreeSet<String>,
    /// The value of the label [`INCOMPLETE`].
    pub incomplete: Option<Value>,
}

impl Notes {
    /// Takes them off `object`.
    pub fn take(object: &mut Value) -> Self {
        let mut notes = Self::default();
        for (key, text) in take_own(object, "annotations") {
            match key.as_str() {
                KEPT => notes.kept = read(&text),
                KEPT_UNKNOWN => notes.by_version = read(&text).unwrap_or_default(),
                _ => _ = notes.parts.insert(key),
            }
        }
        notes.by_version.retain(|_, record| notes.kept.as_ref() != Some(record));
        notes.incomplete = take_own(object, "labels").pop().map(|(_, value)| value);
        notes.forget(&RESOURCE_FIELDS);
        notes
    }

    /// Puts them on `object`, if they fit, and says whether they did.
    pub fn put(&self, object: &mut Value) -> bool {
        let mut texts = Vec::new();
        texts.extend(self.kept.as_ref().map(|kept| (KEPT, json!(kept).to_string())));
        if !self.by_version.is_empty() {
            texts.push((KEPT_UNKNOWN, json!(self.by_version).to_string()));
        }
        let size = |texts: &[(&str, String)]| {
            texts.iter().map(|(key, text)| key.len() + text.len()).sum::<usize>()
        };
        let room = ANNOTATIONS_LIMIT.saturating_sub(size_of_annotations(object));
        let Some(spare) = room.checked_sub(size(&texts)) else { return false };
        let parts = Vec::from_iter(self.parts.iter().map(|key| (key.as_str(), String::new())));
        // Without its parts a record still comes back whole.
        if (!texts.is_empty() || may_have_an_owner(object)) && size(&parts) <= spare {
            texts.extend(parts);
        }
        for (key, text) in texts {
            object["metadata"]["annotations"][key] = text.into();
        }
        true
    }

    /// Has both annotations hold what is kept of the `hub`, if they have room for that.
    ///
    /// Server-side apply keeps only the annotations that both of its copies have. A replica of another
    /// release may convert the other copy, and keep a field that it does not know in the other annotation.
    pub fn put_twice(&self, object: &mut Value, hub: &str) {
        let Some(kept) = &self.kept else { return };
        let mut by_version = json!(self.by_version);
        by_version[hub] = json!(kept);
        let text = by_version.to_string();
        if size_of_annotations(object) + KEPT_UNKNOWN.len() + text.len() <= ANNOTATIONS_LIMIT {
            object["metadata"]["annotations"][KEPT_UNKNOWN] = text.into();
        }
    }

    pub fn records(&self) -> impl Iterator<Item = &Record> {
        self.kept.iter().chain(self.by_version.values())
    }

    /// Takes these fields of the object out of every record.
    pub fn forget(&mut self, fields: &[&str]) {
        let records = self.kept.iter_mut().chain(self.by_version.values_mut());
        records.for_each(|record| record.forget(fields));
        self.kept.take_if(|record| record.is_empty());
        self.by_version.retain(|_, record| !record.is_empty());
    }
}

/// An annotation that is not what evenkeel writes is dropped.
fn read<T: DeserializeOwned>(text: &Value) -> Option<T> {
    serde_json::from_str(text.as_str()?).ok()
}

/// Whether the label or annotation `key` is one that a conversion writes afresh each time.
pub fn is_bookkeeping(key: &str) -> bool {
    [KEPT, KEPT_UNKNOWN, INCOMPLETE].contains(&key) || key.starts_with(PART)
}

/// The size of `object`'s annotations, as the API server counts it.
pub fn size_of_annotations(object: &Value) -> usize {
    let annotations = object["metadata"]["annotations"].as_object().into_iter().flatten();
    annotations.map(|(key, value)| key.len() + value.as_str().map_or(0, str::len)).sum()
}

/// Whether a client may own one of the annotations. Server-side apply then leaves it in its other copy,
/// and only the parts can say that its record is not wanted. A copy with no `uid` has lost its managers.
fn may_have_an_owner(object: &Value) -> bool {
    let metadata = &object["metadata"];
    metadata.get("uid").is_none() || metadata["managedFields"].to_string().contains(KEPT)
}

/// Takes our own entries out of the metadata's `map`.
fn take_own(object: &mut Value, map: &str) -> Vec<(String, Value)> {
    let entries = object.get_mut("metadata").and_then(|it| it.get_mut(map)?.as_object_mut());
    let Some(entries) = entries else { return Vec::new() };
    let keys = Vec::from_iter(entries.keys().filter(|key| is_bookkeeping(key)).cloned());
    keys.iter().filter_map(|key| entries.remove_entry(key)).collect()
}
