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
use crate::generate::placeholder;
use crate::schema::Schema;

/// Steps as `fieldsV1` writes them, such as `f:spec` and `k:{"name":"a"}`.
type Path = Vec<String>;

/// Something that can be owned.
struct Member<'a> {
    /// Where it is in the object.
    pointer: String,
    schema: Option<&'a Schema>,
    /// Whether it is owned whole, and not part by part.
    is_leaf: bool,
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
            let mut owned = BTreeSet::new();
            for path in paths(&entry["fieldsV1"]) {
                let (theirs, ours) = (old_members.get(&path), new_members.get(&path));
                match (theirs, ours) {
                    (Some(theirs), Some(ours))
                        if !theirs.is_leaf
                            || old.pointer(&theirs.pointer) == bare.pointer(&ours.pointer) =>
                    {
                        owned.insert(path);
                    }
                    (Some(theirs), _) if theirs.is_leaf => {
                        owned.extend(translator.translate(theirs).await?)
                    }
                    // The metadata is the same in every version.
                    (None, _) if path[0] == "f:metadata" => _ = owned.insert(path),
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
    async fn translate(&mut self, field: &Member<'_>) -> Result<Vec<Path>, Failure> {
        if self.unchanged.is_none() {
            self.unchanged = Some(self.convert(self.old).await?);
        }
        let (mut owned, mut failure, mut has_converted) = (Vec::new(), None, false);
        for other in other_values(self.old, field) {
            match self.convert(&other).await {
                Ok(changed) => (owned, has_converted) = (self.changes_in(&changed), true),
                Err(Failure::Refused(said)) => failure = Some(Failure::Refused(said)),
                Err(other) => return Err(other),
            }
            if !owned.is_empty() {
                break;
            }
        }
        failure.filter(|_| !has_converted).map_or(Ok(owned), Err)
    }

    /// The leaves that differ in `changed`, and the list items that hold them.
    fn changes_in(&self, changed: &Value) -> Vec<Path> {
        let before = self.unchanged.as_ref().unwrap_or(changed);
        let differs = |member: &Member<'_>| {
            before.pointer(&member.pointer) != changed.pointer(&member.pointer)
        };
        let leaves =
            self.new_members.iter().filter(|(_, member)| member.is_leaf && differs(member));
        let with_items = |path: &Path| {
            let ends = (1..=path.len())
                .filter(|&end| end == path.len() || path[end - 1].starts_with("k:"));
            Vec::from_iter(ends.map(|end| path[..end].to_vec()))
        };
        leaves.flat_map(|(path, _)| with_items(path)).collect()
    }

    async fn convert(&self, object: &Value) -> Result<Value, Failure> {
        Ok(convert(self.converter, 0, std::slice::from_ref(object), self.to).await?.remove(0))
    }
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
        evenkeel_core::patch::without_nulls(&copy)
    };
    fitting.chain([any, Value::Null]).filter(|value| value != own).map(with).collect()
}

/// All that can be owned in `object`. Of its metadata, a conversion can move only two maps.
fn members<'a>(schema: &'a Schema, object: &Value) -> BTreeMap<Path, Member<'a>> {
    let mut found = BTreeMap::new();
    for (key, value) in object.as_object().into_iter().flatten() {
        if key == "metadata" {
            for map in ["labels", "annotations"].into_iter().filter(|map| value[map].is_object()) {
                let path = vec!["f:metadata".into(), format!("f:{map}")];
                collect(None, &value[map], path, format!("/metadata/{map}"), &mut found);
            }
        } else if key != "apiVersion" && key != "kind" {
            collect(
                schema.member(key),
                value,
                vec![format!("f:{key}")],
                format!("/{}", escaped(key)),
                &mut found,
            );
        }
    }
    found
}

fn collect<'a>(
    schema: Option<&'a Schema>,
    value: &Value,
    path: Path,
    pointer: String,
    found: &mut BTreeMap<Path, Member<'a>>,
) {
    let mut parts = Vec::new();
    match (value, schema) {
        (Value::Object(members), _) if schema.is_none_or(|it| it.map_type != "atomic") => {
            for (key, member) in members {
                parts.push((
                    format!("f:{key}"),
                    escaped(key),
                    schema.and_then(|it| it.member(key)),
                    member,
                ));
            }
        }
        (Value::Array(items), Some(list)) => {
            let prefix = if list.list_type == "map" { "k" } else { "v" };
            for (index, item) in items.iter().enumerate() {
                let step = list.identity_of(item).map(|identity| format!("{prefix}:{identity}"));
                parts.extend(
                    step.map(|step| (step, index.to_string(), list.items.as_deref(), item)),
                );
            }
        }
        _ => {}
    }
    found.insert(
        path.clone(),
        Member { pointer: pointer.clone(), schema, is_leaf: parts.is_empty() },
    );
    for (step, token, schema, part) in parts {
        collect(schema, part, [&path[..], &[step]].concat(), format!("{pointer}/{token}"), found);
    }
}

fn escaped(key: &str) -> String {
    key.replace('~', "~0").replace('/', "~1")
}

/// The members of a `fieldsV1`. Go and serde write the JSON in a step differently.
fn paths(fields: &Value) -> BTreeSet<Path> {
    let mut found = BTreeSet::new();
    for (step, within) in fields.as_object().into_iter().flatten().filter(|(step, _)| *step != ".")
    {
        let json = step.split_at_checked(2).filter(|(prefix, _)| *prefix != "f:");
        let json = json
            .and_then(|(prefix, json)| Some(format!("{prefix}{}", json.parse::<Value>().ok()?)));
        let step = vec![json.unwrap_or(step.clone())];
        found.extend(paths(within).into_iter().map(|rest| [step.clone(), rest].concat()));
        if *within == json!({}) || within.get(".").is_some() {
            found.insert(step);
        }
    }
    found
}

fn tree(paths: &BTreeSet<Path>) -> Value {
    let mut root = json!({});
    // The longest first, so that a member which has parts is marked as such.
    for path in paths.iter().rev() {
        let node = path.iter().fold(&mut root, |node, step| &mut node[step]);
        if node.is_null() { *node = json!({}) } else { node["."] = json!({}) }
    }
    root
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
