//! Keeps in an annotation what a conversion cannot carry, and puts it back later.

use std::collections::BTreeSet;

use evenkeel_core::patch::origins;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// On a spoke: the hub's fields that it cannot hold.
pub const KEPT: &str = "evenkeel.dev/kept";

/// By version: the fields that a replica did not know when it converted from that version.
pub const KEPT_UNKNOWN: &str = "evenkeel.dev/kept-unknown";

/// The API server's limit on all of an object's annotations, in bytes.
pub const ANNOTATIONS_LIMIT: usize = 256 << 10;

/// The parts of an object that a conversion loses. A list that has lost anything is here whole, so
/// that its items can be told apart after an edit.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Kept {
    /// As they were.
    pub whole: Value,
    /// What was left of them.
    left: Value,
}

impl Kept {
    /// What `whole` has that differs in `left`, apart from the metadata. Nothing, if they are the same.
    pub fn between(whole: &Value, left: &Value) -> Option<Self> {
        let [whole, left] = [whole, left].map(|object| {
            let mut object = evenkeel_core::patch::without_nulls(object);
            object.as_object_mut().map(|members| members.remove("metadata"));
            object
        });
        (whole != left)
            .then(|| Self { whole: differing(&whole, &left), left: differing(&left, &whole) })
    }

    /// Puts it back into `object`, wherever that has not been edited since.
    pub fn restore(&self, object: &mut Value) {
        restore(object, &self.left, &self.whole);
    }
}

/// The size of `object`'s annotations, as the API server counts it.
pub fn size_of_annotations(object: &Value) -> usize {
    let annotations = object["metadata"]["annotations"].as_object().into_iter().flatten();
    annotations.map(|(key, value)| key.len() + value.as_str().map_or(0, str::len)).sum()
}

/// `value` without the members that are the same in `other`.
fn differing(value: &Value, other: &Value) -> Value {
    match value.as_object().filter(|_| other.is_object()) {
        Some(members) => {
            let different = members.iter().filter(|(key, member)| **member != other[key]);
            different.map(|(key, member)| (key, differing(member, &other[key]))).collect()
        }
        None => value.clone(),
    }
}

/// A three-way merge, in which `now` is an edit of `left` and wins over `whole`.
fn restore(now: &mut Value, left: &Value, whole: &Value) {
    match (&mut *now, left, whole) {
        (now, ..) if now == left => now.clone_from(whole),
        (Value::Object(members), Value::Object(_) | Value::Null, Value::Object(_)) => {
            let keys = [left, whole].into_iter().filter_map(Value::as_object).flat_map(Map::keys);
            for key in BTreeSet::from_iter(keys).into_iter().filter(|key| left[key] != whole[key]) {
                let member = members.entry(key).or_insert(Value::Null);
                restore(member, &left[key], &whole[key]);
                if member.is_null() {
                    members.remove(key);
                }
            }
        }
        (Value::Array(items), Value::Array(left), Value::Array(whole)) => {
            restore_items(items, left, whole)
        }
        _ => {}
    }
}

/// What an item had lost follows that item, and goes with it if it has been removed. Items that were
/// lost whole come last, unless the list has been emptied.
fn restore_items(items: &mut Vec<Value>, left: &[Value], whole: &[Value]) {
    let in_whole = origins(whole, left);
    let in_left = origins(left, items);
    for (item, origin) in items.iter_mut().zip(in_left) {
        // A conversion that keeps the length of a list keeps its order far more often than not.
        let source = |at: usize| in_whole[at].or((left.len() == whole.len()).then_some(at));
        if let Some((at, source)) = origin.and_then(|at| Some((at, source(at)?))) {
            restore(item, &left[at], &whole[source]);
        }
    }
    if left.len() < whole.len() && (left.is_empty() || !items.is_empty()) {
        let hidden =
            (0..whole.len()).filter(|at| !in_whole.contains(&Some(*at))).map(|at| &whole[at]);
        let hidden = Vec::from_iter(hidden.filter(|item| !items.contains(item)).cloned());
        items.extend(hidden);
    }
}

/// Takes out of `value` what is different in `other`, and then what that leaves empty.
pub fn keep_common(value: &mut Value, other: &Value) {
    match value {
        Value::Object(members) => members.retain(|key, member| {
            let was_same = *member == other[key];
            keep_common(member, &other[key]);
            was_same || member.is_array() || member.as_object().is_some_and(|it| !it.is_empty())
        }),
        Value::Array(items) => {
            items.iter_mut().enumerate().for_each(|(at, it)| keep_common(it, &other[at]))
        }
        _ => {}
    }
}
