//! Moves `managedFields` from one version to another, keeping who owns what.
//!
//! Server-side apply converts an object to each version that its `managedFields` name, so a version
//! cannot go while one does. An entry lists paths in its own version, and only the conversion knows
//! what those are called in another. So each field that has no twin there is changed in a copy of the
//! object, and its owner gets whatever changes with it.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use crate::converter::{Converter, Failure, convert};
use crate::definition::Version;
use crate::fields::{Path, paths, tree};
use crate::members::{Member, members};
use crate::placeholder::placeholder;
use crate::pointer;

/// How a manager owns a field of the old version.
#[derive(Clone, Copy)]
struct Claim {
    /// The field names its list item, so that a change to it moves the whole item.
    is_key: bool,
    /// It owns the items and entries around the field too, as one that has made them does.
    with_entries: bool,
}

/// The entries of `object`'s `managedFields` that are in `version`.
pub fn entries_in<'a>(object: &'a Value, version: &'a Version) -> impl Iterator<Item = &'a Value> {
    let entries = object["metadata"]["managedFields"].as_array().into_iter().flatten();
    entries.filter(|entry| entry["apiVersion"] == version.api_version)
}

/// The `managedFields` of `object`, which is in the version `to`, with none left in `from`.
pub async fn moved(
    converter: &dyn Converter,
    object: &Value,
    from: &Version,
    to: &Version,
) -> Result<Vec<Value>, Failure> {
    let mut bare = object.clone();
    let entries = bare["metadata"].as_object_mut().and_then(|it| it.remove("managedFields"));
    let old = convert(converter, 0, std::slice::from_ref(&bare), from).await?.remove(0);
    let (old_members, new_members) = (members(&from.schema, &old), members(&to.schema, &bare));
    let mut translator =
        Translator { converter, to, old: &old, new_members: &new_members, unchanged: None };
    let mut moved = Vec::<Value>::new();
    for mut entry in entries.and_then(|it| it.as_array().cloned()).unwrap_or_default() {
        if entry["apiVersion"] == from.api_version {
            let (claimed, mut owned) = (paths(&entry["fieldsV1"]), BTreeSet::new());
            for path in &claimed {
                match (old_members.get(path), new_members.get(path)) {
                    (Some(theirs), Some(_)) if !theirs.is_leaf => _ = owned.insert(path.clone()),
                    (Some(theirs), Some(ours))
                        if old.pointer(&theirs.pointer) == bare.pointer(&ours.pointer) =>
                    {
                        // What was owned whole may now be owned part by part.
                        let within = new_members
                            .range(path.clone()..)
                            .take_while(|(it, _)| it.starts_with(path));
                        owned.extend(
                            within
                                .filter(|(_, it)| it.is_leaf || it.is_entry)
                                .map(|(it, _)| it.clone()),
                        );
                    }
                    (Some(theirs), _) if theirs.is_leaf => {
                        let claim = Claim {
                            is_key: path.len() > 1
                                && keys_of(&path[..path.len() - 1]).contains(path),
                            with_entries: entries_around(path, &old_members)
                                .all(|it| claimed.contains(it)),
                        };
                        owned.extend(translator.translate(theirs, claim).await?);
                    }
                    // The metadata is the same in every version.
                    (None, _) if path[0] == "f:metadata" => _ = owned.insert(path.clone()),
                    _ => {}
                }
            }
            (entry["apiVersion"], entry["fieldsV1"]) =
                (to.api_version.clone().into(), tree(&owned));
        }
        add_entry(&mut moved, entry);
    }
    // With no entry left, the API server would give every field to `before-first-apply`.
    Ok(if moved.is_empty() { relabelled(object, from, to) } else { moved })
}

/// As [`moved`], where a field has one path in both versions, or nothing can tell its new one.
pub fn relabelled(object: &Value, from: &Version, to: &Version) -> Vec<Value> {
    let mut moved = Vec::new();
    for mut entry in object["metadata"]["managedFields"].as_array().cloned().unwrap_or_default() {
        if entry["apiVersion"] == from.api_version {
            entry["apiVersion"] = to.api_version.clone().into();
        }
        add_entry(&mut moved, entry);
    }
    moved
}

/// Finds what a field of the old version is in the new.
struct Translator<'a> {
    converter: &'a dyn Converter,
    to: &'a Version,
    old: &'a Value,
    new_members: &'a BTreeMap<Path, Member<'a>>,
    /// The old object converted as it is, once that has been needed.
    unchanged: Option<Value>,
}

impl Translator<'_> {
    async fn translate(&mut self, field: &Member<'_>, claim: Claim) -> Result<Vec<Path>, Failure> {
        if self.unchanged.is_none() {
            self.unchanged = Some(self.convert(self.old).await?);
        }
        let (mut owned, mut failure, mut has_converted) = (Vec::new(), None, false);
        for other in other_values(self.old, field) {
            match self.convert(&other).await {
                Ok(changed) => (owned, has_converted) = (self.changes_in(&changed, claim), true),
                Err(Failure::Refused(said)) => failure = Some(Failure::Refused(said)),
                Err(other) => return Err(other),
            }
            if !owned.is_empty() {
                break;
            }
        }
        failure.filter(|_| !has_converted).map_or(Ok(owned), Err)
    }

    /// The leaves that differ in `changed`, and the entries that hold them.
    fn changes_in(&self, changed: &Value, claim: Claim) -> Vec<Path> {
        let (before, mut owned) = (self.unchanged.as_ref().unwrap_or(changed), Vec::new());
        for (path, leaf) in self.new_members.iter().filter(|(_, member)| member.is_leaf) {
            let now = changed.pointer(&leaf.pointer);
            if before.pointer(&leaf.pointer) == now {
                continue;
            }
            let mut entries = Vec::from_iter(entries_around(path, self.new_members));
            let has_gone =
                |entry: &&Path| changed.pointer(&self.new_members[*entry].pointer).is_none();
            match entries.iter().position(has_gone).filter(|_| claim.is_key) {
                // The key has become a map's. What is within that entry has its own owners.
                Some(outermost) => entries.truncate(outermost + 1),
                None => owned.push(path.clone()),
            }
            for entry in entries.into_iter().filter(|_| claim.with_entries) {
                owned.push(entry.clone());
                owned.extend(keys_of(entry));
            }
        }
        owned
    }

    async fn convert(&self, object: &Value) -> Result<Value, Failure> {
        Ok(convert(self.converter, 0, std::slice::from_ref(object), self.to).await?.remove(0))
    }
}

/// The list items and map entries that hold `path`, the outermost first.
fn entries_around<'a>(
    path: &'a Path,
    members: &'a BTreeMap<Path, Member<'_>>,
) -> impl Iterator<Item = &'a Path> {
    let around = (1..path.len()).filter_map(|end| members.get_key_value(&path[..end]));
    around.filter(|(_, member)| member.is_entry).map(|(path, _)| path)
}

/// The fields that name the list item at `item`, if it is one.
fn keys_of(item: &[String]) -> Vec<Path> {
    let identity = item.last().and_then(|step| step.strip_prefix("k:")?.parse::<Value>().ok());
    let keys = identity.iter().filter_map(Value::as_object).flat_map(|it| it.keys());
    keys.map(|key| [item, &[format!("f:{key}")]].concat()).collect()
}

/// Copies of `object` that differ only in `field`, the likeliest to convert first.
fn other_values(object: &Value, field: &Member<'_>) -> Vec<Value> {
    let own = object.pointer(&field.pointer).unwrap_or(&Value::Null);
    let fitting = field.schema.into_iter().flat_map(|schema| {
        [false, true].map(|variant| {
            let mut value = Value::Null;
            placeholder(schema, &mut value, variant);
            value
        })
    });
    let any = match own {
        Value::String(text) => json!(format!("{text}0")),
        Value::Number(_) => json!(if *own == 1 { 2 } else { 1 }),
        Value::Bool(it) => json!(!it),
        _ => Value::Null,
    };
    let with = |value: Value| {
        let mut copy = object.clone();
        copy.pointer_mut(&field.pointer).into_iter().for_each(|it| it.clone_from(&value));
        if value.is_null() {
            pointer::remove(&mut copy, &field.pointer);
        }
        copy
    };
    fitting.chain([any, Value::Null]).filter(|value| value != own).map(with).collect()
}

/// A manager that has updated in both versions had an entry for each, and can have only one in each.
fn add_entry(entries: &mut Vec<Value>, entry: Value) {
    let is_same = |other: &&mut Value| {
        ["manager", "operation", "apiVersion", "subresource"]
            .iter()
            .all(|key| other[key] == entry[key])
    };
    match entries.iter_mut().find(is_same) {
        Some(same) => {
            same["fieldsV1"] = tree(&(&paths(&same["fieldsV1"]) | &paths(&entry["fieldsV1"])))
        }
        None if entry["fieldsV1"] == json!({}) => {}
        None => entries.push(entry),
    }
}
