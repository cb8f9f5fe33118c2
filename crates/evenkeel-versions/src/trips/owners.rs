//! Which list item each kept value belongs to.

use std::collections::{BTreeSet, HashMap, HashSet};

use evenkeel_core::patch::is_zero;
use serde_json::Value;

use crate::kept::merge::values_in;
use crate::schema::Schema;

/// What the other version shows of each item around a value, the outermost first.
type Owner = Vec<BTreeSet<String>>;

/// The values of an object that the other version does not show, each of which it has only once.
pub(super) struct Kept {
    /// By the value, as JSON.
    values: HashMap<String, Place>,
    /// How many items have each owner's looks.
    items: HashMap<Owner, usize>,
}

struct Place {
    path: String,
    owner: Owner,
}

/// What an edit that left the items as they were has done to a kept value.
pub(super) enum Fate {
    /// It is on another item.
    Moved,
    /// It has gone, though its item has stayed.
    Lost,
}

impl Kept {
    /// Those of `object`, of which the other version has the values in `shown`.
    pub fn of(schema: &Schema, object: &Value, shown: &HashSet<String>) -> Self {
        let mut walk = Walk { shown, found: Vec::new(), items: HashMap::new() };
        walk.value(schema, object, "", &Owner::new());
        let mut counts = HashMap::<String, usize>::new();
        walk.found.iter().for_each(|(value, _)| *counts.entry(value.clone()).or_default() += 1);
        let values = walk.found.into_iter().filter(|(value, _)| counts[value] == 1).collect();
        Self { values, items: walk.items }
    }

    /// The path of each value that has left its item by the time of `after`, which has `all_values`.
    pub fn fates(&self, after: &Self, all_values: &HashSet<String>) -> Vec<(String, Fate)> {
        let is_unique = |kept: &Self, owner: &Owner| kept.items.get(owner) == Some(&1);
        let mut fates = Vec::new();
        for (value, Place { path, owner }) in &self.values {
            // Two items that look the same cannot be told apart by anyone.
            let is_told_apart =
                |end: usize| !owner[end - 1].is_empty() && is_unique(self, &owner[..end].to_vec());
            if owner.is_empty() || !(1..=owner.len()).all(is_told_apart) {
                continue;
            }
            let is_another = |other: &Owner| {
                let has_nothing_in_common =
                    other.last().zip(owner.last()).is_some_and(|(a, b)| a.is_disjoint(b));
                other != owner && (self.items.contains_key(other) || has_nothing_in_common)
            };
            match after.values.get(value) {
                Some(now) if now.path == *path && is_another(&now.owner) => {
                    fates.push((path.clone(), Fate::Moved))
                }
                None if is_unique(after, owner) && !all_values.contains(value) => {
                    fates.push((path.clone(), Fate::Lost))
                }
                _ => {}
            }
        }
        fates
    }
}

/// Every text and number in `object`, and every key, as JSON. Its metadata are left out.
pub(super) fn values_of(object: &Value) -> HashSet<String> {
    let mut found = Vec::new();
    let members = object.as_object().into_iter().flatten();
    members.filter(|(key, _)| *key != "metadata").for_each(|(_, it)| values_in(it, &mut found));
    found.iter().map(Value::to_string).collect()
}

struct Walk<'a> {
    shown: &'a HashSet<String>,
    found: Vec<(String, Place)>,
    items: HashMap<Owner, usize>,
}

impl Walk<'_> {
    fn value(&mut self, schema: &Schema, value: &Value, path: &str, owner: &Owner) {
        match value {
            Value::Object(members) => {
                for (key, member) in members {
                    if let Some(field) = schema.member(key) {
                        self.value(field, member, &schema.path_to(path, key), owner);
                    }
                }
            }
            Value::Array(items) => {
                for (each, item) in
                    schema.items.iter().flat_map(|each| items.iter().map(move |it| (each, it)))
                {
                    let mut owner = owner.clone();
                    // A plain value in a list belongs to the item around that list.
                    if item.is_object() {
                        owner.push(self.looks_of(item));
                        *self.items.entry(owner.clone()).or_default() += 1;
                    }
                    self.value(each, item, &format!("{path}[*]"), &owner);
                }
            }
            _ if is_telling(value) && !self.shown.contains(&value.to_string()) => {
                self.found
                    .push((value.to_string(), Place { path: path.into(), owner: owner.clone() }));
            }
            _ => {}
        }
    }

    /// The texts of `item` that the other version shows, but for those in lists, which are edited too.
    fn looks_of(&self, item: &Value) -> BTreeSet<String> {
        match item {
            Value::Object(members) => {
                members.values().flat_map(|member| self.looks_of(member)).collect()
            }
            _ if is_telling(item) && self.shown.contains(&item.to_string()) => {
                [item.to_string()].into()
            }
            _ => BTreeSet::new(),
        }
    }
}

/// Whether `value` is unlikely to be the same as another by chance, or to be filled in by a conversion.
fn is_telling(value: &Value) -> bool {
    !is_zero(value) && (value.is_string() || value.as_f64().is_some_and(|it| it.abs() > 1000.0))
}
