//! Replays an edit of parsed values on the raw one.

use std::collections::VecDeque;

use serde::Serialize;
use serde_json::{Map, Value};

use super::align;
use super::item::Editor;

/// One RFC 6902 operation.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(tag = "op", rename_all = "lowercase")]
#[expect(missing_docs, reason = "named as in the RFC")]
pub enum Edit {
    Add { path: String, value: Value },
    Replace { path: String, value: Value },
    Remove { path: String },
    Move { from: String, path: String },
}

/// The JSON pointer to the member `key` of the object at `path`.
pub fn member_path(path: &str, key: &str) -> String {
    format!("{path}/{}", key.replace('~', "~0").replace('/', "~1"))
}

pub(super) fn diff_value(
    patch: &mut Vec<Edit>,
    path: &str,
    raw: &Value,
    before: &Value,
    after: &Value,
) {
    use Value::{Array, Null, Object};
    match (raw, before, after) {
        _ if before == after => {}
        (Object(raw), Object(before), Object(after)) => {
            diff_members(patch, path, raw, before, after)
        }
        // The type saw nothing here, but `raw` may hold fields that it doesn't know.
        (Object(raw), Null, Object(after)) => diff_members(patch, path, raw, &Map::new(), after),
        (Array(raw), Array(before), Array(after)) if corresponds(raw, before) => {
            diff_items(patch, path, raw, before, after);
        }
        _ => patch.push(Edit::Replace { path: path.to_owned(), value: after.clone() }),
    }
}

pub(super) fn diff_members(
    patch: &mut Vec<Edit>,
    path: &str,
    raw: &Map<String, Value>,
    before: &Map<String, Value>,
    after: &Map<String, Value>,
) {
    let dropped = before.keys().filter(|key| !after.contains_key(*key));
    for key in dropped.chain(after.keys()) {
        let [old, new] = [before, after].map(|map| map.get(key));
        if old == new {
            continue;
        }
        let path = member_path(path, key);
        match (raw.get(key), new) {
            (raw, new) if raw == new => {}
            (_, None) => patch.push(Edit::Remove { path }),
            (None, Some(new)) => patch.push(Edit::Add { path, value: new.clone() }),
            (Some(_), Some(Value::Null)) => patch.push(Edit::Replace { path, value: Value::Null }),
            (Some(raw), Some(new)) => diff_value(patch, &path, raw, old.unwrap_or_default(), new),
        }
    }
}

fn diff_items(patch: &mut Vec<Edit>, path: &str, raw: &[Value], before: &[Value], after: &[Value]) {
    let origins = align::follow(Editor::Mutator, raw, before, after);
    let mut survivors = Survivors::of(patch, path, before.len(), &origins);
    for (index, (item, origin)) in after.iter().zip(origins).enumerate() {
        let item_path = format!("{path}/{index}");
        let Some(origin) = origin else {
            patch.push(Edit::Add { path: item_path, value: item.clone() });
            continue;
        };
        patch.extend(survivors.bring(path, origin, index));
        diff_value(patch, &item_path, &raw[origin], &before[origin], item);
    }
}

/// The old items of a list that have yet to reach their place, in their present order.
pub(crate) struct Survivors(VecDeque<usize>);

impl Survivors {
    /// Removes those of the list's `count` items that are no new item's origin.
    pub fn of(patch: &mut Vec<Edit>, path: &str, count: usize, origins: &[Option<usize>]) -> Self {
        let mut waiting: Vec<usize> = origins.iter().flatten().copied().collect();
        waiting.sort_unstable();
        let gone = (0..count).rev().filter(|index| waiting.binary_search(index).is_err());
        patch.extend(gone.map(|index| Edit::Remove { path: format!("{path}/{index}") }));
        Self(waiting.into())
    }

    /// The move, if it takes one, of the item from `origin` to `index`. All before that are in place.
    pub fn bring(&mut self, path: &str, origin: usize, index: usize) -> Option<Edit> {
        let behind = self.0.partition_point(|&other| other < origin);
        self.0.remove(behind);
        let at = |index: usize| format!("{path}/{index}");
        (behind > 0).then(|| Edit::Move { from: at(index + behind), path: at(index) })
    }
}

/// Whether each item of `before` is the typed view of the one at its index in `raw`. A set type
/// sorts and drops items, and then the list can only be replaced whole.
fn corresponds(raw: &[Value], before: &[Value]) -> bool {
    let same = |(raw, seen): (&Value, &Value)| match (raw, seen) {
        (Value::Object(_), Value::Object(_)) => align::may_be_one_item(raw, seen),
        (Value::Array(_), Value::Array(_)) => true,
        _ => raw == seen,
    };
    raw.len() == before.len() && raw.iter().zip(before).all(same)
}
