//! Follows list items through an edit.
//!
//! An edit leaves no trace of which item became which, so this goes by the evidence, strongest
//! first: equal items, an equal merge key, mostly equal fields, and the same place.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet, VecDeque};
use std::hash::Hash;

use serde_json::Value;

/// The fields by which Kubernetes tells list items apart. The first that an item has counts, so
/// the mounts of one volume go by path, and ports by number before their optional name.
pub(super) const MERGE_KEYS: [&str; 9] =
    ["mountPath", "devicePath", "containerPort", "uid", "name", "key", "type", "ip", "port"];

/// Comparing every leftover item with every other stops here, to keep huge lists linear.
const MAX_COMPARISONS: usize = 65_536;

/// For each item of `after`, the index in `before` that it came from, if any.
pub fn origins(before: &[Value], after: &[Value]) -> Vec<Option<usize>> {
    let mut pairs =
        Pairs { before, after, origins: vec![None; after.len()], taken: vec![false; before.len()] };
    if is_edited_in_place(before, after) {
        return (0..after.len()).map(Some).collect();
    }
    if before.len() == after.len() {
        // Of equal items, the one that has not moved is the same one.
        pairs.by_place(|old, new| old == new);
    }
    pairs.by_key(Some);
    pairs.by_likeness(|old, new| merge_key(old).is_some() && merge_key(old) == merge_key(new));
    pairs.by_key(merge_key);
    pairs.by_likeness(|old, new| {
        let (equal, fields) = likeness(old, new);
        // One shared image does not make a container with another name the same container.
        let renamed = merge_key(old).is_some();
        equal > 0 && 2 * equal >= fields + usize::from(renamed)
    });
    if before.len() == after.len() {
        pairs.by_place(|old, new| {
            let (equal, fields) = likeness(old, new);
            let keyless = merge_key(old).is_none() && merge_key(new).is_none();
            keyless || (equal > 0 && equal + 1 == fields)
        });
    }
    pairs.origins
}

/// Whether items with no merge key each look edited where they stand. An edit can make one item
/// equal to what its neighbour was, and that must not be taken for a move.
fn is_edited_in_place(before: &[Value], after: &[Value]) -> bool {
    let edited = |(old, new): (&Value, &Value)| {
        let (equal, fields) = likeness(old, new);
        let keyless = old.is_object() && merge_key(old).is_none() && merge_key(new).is_none();
        keyless && (fields <= 1 || 2 * equal >= fields)
    };
    before.len() == after.len()
        && before.iter().zip(after).all(edited)
        && HashSet::<&Value>::from_iter(before) != HashSet::from_iter(after)
}

/// Whether `seen` can be the typed view of `raw`.
pub(super) fn may_be_one_item(raw: &Value, seen: &Value) -> bool {
    // A type may read a number as text, or the reverse, and then nothing can be told.
    let differ = |raw: &Value, seen: &Value| match (raw, seen) {
        (Value::String(_), Value::String(_)) => raw != seen,
        _ => raw.as_f64().zip(seen.as_f64()).is_some_and(|(raw, seen)| raw != seen),
    };
    merge_key(seen).is_none_or(|(key, value)| !differ(&raw[key], value))
}

struct Pairs<'a> {
    before: &'a [Value],
    after: &'a [Value],
    origins: Vec<Option<usize>>,
    taken: Vec<bool>,
}

impl<'a> Pairs<'a> {
    fn by_place(&mut self, same: impl Fn(&Value, &Value) -> bool) {
        for index in self.unpaired_after() {
            if same(&self.before[index], &self.after[index]) {
                self.pair(index, index);
            }
        }
    }

    fn by_key<K: Hash + Eq>(&mut self, key: impl Fn(&'a Value) -> Option<K>) {
        let mut candidates: HashMap<K, VecDeque<usize>> = HashMap::new();
        for old in self.unpaired_before() {
            if let Some(key) = key(&self.before[old]) {
                candidates.entry(key).or_default().push_back(old);
            }
        }
        for new in self.unpaired_after() {
            let queue = key(&self.after[new]).and_then(|key| candidates.get_mut(&key));
            if let Some(old) = queue.and_then(VecDeque::pop_front) {
                self.pair(old, new);
            }
        }
    }

    fn by_likeness(&mut self, eligible: impl Fn(&Value, &Value) -> bool) {
        let (olds, news) = (self.unpaired_before(), self.unpaired_after());
        if olds.len().saturating_mul(news.len()) > MAX_COMPARISONS {
            return;
        }
        let mut candidates: Vec<_> = (olds.iter())
            .flat_map(|&old| news.iter().map(move |&new| (old, new)))
            .filter(|&(old, new)| eligible(&self.before[old], &self.after[new]))
            .collect();
        candidates.sort_by_cached_key(|&(old, new)| {
            let (equal, _) = likeness(&self.before[old], &self.after[new]);
            (Reverse(equal), old.abs_diff(new))
        });
        for (old, new) in candidates {
            self.pair(old, new);
        }
    }

    fn pair(&mut self, old: usize, new: usize) {
        if !self.taken[old] && self.origins[new].is_none() {
            self.taken[old] = true;
            self.origins[new] = Some(old);
        }
    }

    fn unpaired_before(&self) -> Vec<usize> {
        (0..self.before.len()).filter(|&old| !self.taken[old]).collect()
    }

    fn unpaired_after(&self) -> Vec<usize> {
        (0..self.after.len()).filter(|&new| self.origins[new].is_none()).collect()
    }
}

fn merge_key(item: &Value) -> Option<(&'static str, &Value)> {
    let present = |key| Some((key, item.get(key).filter(|value| !value.is_null())?));
    MERGE_KEYS.into_iter().find_map(present)
}

/// How many of `old`'s fields `new` has unchanged, and how many `old` has.
fn likeness(old: &Value, new: &Value) -> (usize, usize) {
    let fields = || (old.as_object().into_iter().flatten()).filter(|(_, value)| !value.is_null());
    let equal = fields().filter(|(key, value)| new.get(key) == Some(value));
    (equal.count(), fields().count())
}
