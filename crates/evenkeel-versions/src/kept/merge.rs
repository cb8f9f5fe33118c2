//! Puts a record back into an object that a client may have edited. The edit wins.

use std::collections::{BTreeSet, HashSet};

use evenkeel_core::patch::{Editor, follow};
use serde_json::{Map, Value};

use super::items::sources;
use super::record::{Record, is_same};
use crate::schema::Schema;

/// A three-way merge of an object as it is `now`, with what a record says was `left` of the `whole`.
///
/// It makes a row of changes, which are the same on each run. So a caller can run it again with fewer
/// of them, and leave out just those that do harm.
pub(super) struct Merge<'a> {
    /// The values in the object that the client sent.
    pub saw: &'a HashSet<&'a Value>,
    /// Whether server-side apply has cut fields out, and the caller knows which parts of the record it
    /// still wants. Those come back also in an item of which all that showed has gone.
    pub is_cut: bool,
    /// Whether to make the change with this index.
    pub admits: &'a dyn Fn(usize) -> bool,
    /// Those that it has come to, made or not.
    pub changes: Vec<Change>,
}

/// One thing that a merge can put back.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Change {
    /// A value that no client has touched.
    Value,
    /// An item or an order that no client saw, in a list that one has edited.
    InEditedList,
    /// A field that no client saw, in an object of which a client has removed all that it did see. That
    /// may mean the whole object, so it is no fault if this cannot come back.
    Orphan,
}

impl Merge<'_> {
    pub fn run(&mut self, schema: &Schema, now: &mut Value, record: &Record) {
        if let Some(members) = now.as_object_mut() {
            self.members(Some(schema), members, &record.left, &record.whole);
        }
    }

    fn members(
        &mut self,
        schema: Option<&Schema>,
        now: &mut Map<String, Value>,
        left: &Map<String, Value>,
        whole: &Map<String, Value>,
    ) {
        for key in BTreeSet::from_iter(left.keys().chain(whole.keys())) {
            let schema = schema.and_then(|it| it.member(key));
            let merged = self.value(schema, now.remove(key), left.get(key), whole.get(key));
            now.extend(merged.map(|value| (key.clone(), value)));
        }
    }

    fn value(
        &mut self,
        schema: Option<&Schema>,
        now: Option<Value>,
        left: Option<&Value>,
        whole: Option<&Value>,
    ) -> Option<Value> {
        use Value::{Array, Object};
        let are_same = |one: Option<&Value>, other: Option<&Value>| match one.zip(other) {
            Some((one, other)) => is_same(one, other),
            None => one == other,
        };
        let (no_members, no_items) = (Map::new(), Vec::new());
        let is_untouched = are_same(now.as_ref(), left);
        match (now, left, whole) {
            (now, ..) if are_same(left, whole) => now,
            (Some(Object(mut now)), Some(Object(_)) | None, Some(Object(whole))) => {
                let left = left.and_then(Value::as_object).unwrap_or(&no_members);
                self.members(schema, &mut now, left, whole);
                Some(now.into())
            }
            (now, ..) if is_untouched => {
                if self.admit(Change::Value) {
                    whole.cloned()
                } else {
                    now
                }
            }
            (None, Some(Object(left)), Some(Object(whole))) => {
                let (mut now, first) = (Map::new(), self.changes.len());
                self.members(schema, &mut now, left, whole);
                if !self.is_cut {
                    self.changes[first..].fill(Change::Orphan);
                }
                (!now.is_empty()).then(|| now.into())
            }
            (Some(Array(now)), Some(Array(_)) | None, Some(Array(whole))) => {
                let left = left.and_then(Value::as_array).unwrap_or(&no_items);
                Some(self.items(schema, now, left, whole).into())
            }
            (None, Some(Array(left)), Some(Array(whole))) => {
                let now = self.items(schema, Vec::new(), left, whole);
                (!now.is_empty()).then(|| now.into())
            }
            (now, ..) => now,
        }
    }

    /// What was kept of an item follows it, and goes when it does. An item that the client never saw
    /// stays in front of the next one that it did.
    fn items(
        &mut self,
        schema: Option<&Schema>,
        now: Vec<Value>,
        left: &[Value],
        whole: &[Value],
    ) -> Vec<Value> {
        let sources = sources(whole, left);
        let wholes =
            sources.iter().zip(left).map(|(source, left)| source.map_or(left, |at| &whole[at]));
        let keys = schema.map_or(&[][..], |list| &list.list_keys);
        let editor = Editor::Client { keys, saw: self.saw };
        let origins = follow(editor, &Vec::from_iter(wholes.cloned()), left, &now);

        let (each, mut items) = (schema.and_then(|it| it.items.as_deref()), Vec::new());
        for (item, origin) in now.into_iter().zip(&origins) {
            let source = origin.and_then(|at| sources[at]);
            let (left, whole) = (origin.map(|at| &left[at]), source.map(|at| &whole[at]));
            let merged = self.value(each, Some(item), left.filter(|_| whole.is_some()), whole);
            items.extend(merged.map(|item| (source, item)));
        }
        // The other version may have a map, or a sorted list.
        let has_lost_its_order = !sources.iter().flatten().is_sorted();
        if has_lost_its_order
            && origins.iter().flatten().is_sorted()
            && self.admit(Change::InEditedList)
        {
            items.sort_by_key(|(source, _)| source.unwrap_or(usize::MAX));
        }

        let was_seen = HashSet::<usize>::from_iter(sources.into_iter().flatten());
        let stays = HashSet::<usize>::from_iter(items.iter().filter_map(|(source, _)| *source));
        // A client that adds what was there unseen means it to be there once.
        let added = HashSet::<&Value>::from_iter(
            items.iter().filter(|(source, _)| source.is_none()).map(|(_, item)| item),
        );
        let may_be_cut = self.is_cut && !keys.is_empty();
        let (mut in_front_of, mut unseen) = (vec![Vec::new(); whole.len()], Vec::new());
        for (at, item) in whole.iter().enumerate() {
            if stays.contains(&at) {
                in_front_of[at] = std::mem::take(&mut unseen);
            } else if (may_be_cut || !was_seen.contains(&at))
                && !added.contains(item)
                && self.admit(Change::InEditedList)
            {
                unseen.push(item.clone());
            }
        }
        let mut merged = Vec::new();
        for (source, item) in items {
            merged.extend(source.into_iter().flat_map(|at| std::mem::take(&mut in_front_of[at])));
            merged.push(item);
        }
        merged.extend(unseen);
        merged
    }

    fn admit(&mut self, change: Change) -> bool {
        self.changes.push(change);
        (self.admits)(self.changes.len() - 1)
    }
}

/// Every number, flag and text in `value`, and in the keys of its maps.
pub(crate) fn values_in(value: &Value, found: &mut Vec<Value>) {
    match value {
        Value::Object(members) => members.iter().for_each(|(key, member)| {
            found.push(key.as_str().into());
            values_in(member, found);
        }),
        Value::Array(items) => items.iter().for_each(|item| values_in(item, found)),
        scalar => found.push(scalar.clone()),
    }
}
