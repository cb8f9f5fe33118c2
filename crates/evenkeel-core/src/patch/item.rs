//! What tells a list item from the others in its list.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use super::leaves::{Leaves, Path};

/// The merge keys that name an item. The others, such as `port` or `type`, do so only in some lists.
const NAMES: [&str; 5] = ["mountPath", "devicePath", "uid", "name", "id"];

/// Who has edited a list.
#[derive(Clone, Copy)]
pub enum Editor<'a> {
    /// Code, whose type may show only the fields that it changes. It mostly edits items where they stand.
    Mutator,
    /// A client of another version.
    Client {
        /// The list's `x-kubernetes-list-map-keys`, if it has any.
        keys: &'a [String],
        /// The values in the client's object. Any other was filled in by the conversion.
        saw: &'a HashSet<&'a Value>,
    },
}

pub(super) type Key<'a> = Vec<(Path<'a>, &'a Value)>;

pub(super) struct Item<'a> {
    pub value: &'a Value,
    pub leaves: Leaves<'a>,
    /// It has none if another item of its list has the same.
    pub key: Option<Key<'a>>,
    /// Whether that key is a name.
    pub is_named: bool,
    /// The texts that it shares with no other item of its list, if that has others.
    pub own_texts: HashSet<Path<'a>>,
}

pub(super) fn items<'a>(editor: Editor<'a>, list: &'a [Value]) -> Vec<Item<'a>> {
    let mut items = Vec::from_iter(list.iter().map(|value| item(editor, value)));
    let (mut keys, mut values) = (HashMap::<Key<'a>, usize>::new(), HashMap::<_, usize>::new());
    for item in &items {
        item.key.iter().for_each(|key| *keys.entry(key.clone()).or_default() += 1);
        for (path, value) in item.leaves.0.iter().filter(|(_, value)| value.is_string()) {
            *values.entry((path.clone(), *value)).or_default() += 1;
        }
    }
    for item in &mut items {
        item.key.take_if(|key| keys[&*key] > 1);
        item.is_named &= item.key.is_some();
        for (path, value) in item.leaves.0.iter().filter(|_| list.len() > 1) {
            if values.get(&(path.clone(), *value)) == Some(&1) {
                item.own_texts.insert(path.clone());
            }
        }
    }
    items
}

fn item<'a>(editor: Editor<'a>, value: &'a Value) -> Item<'a> {
    let leaves = Leaves::of(value);
    let merge_key = leaves.merge_key();
    let has_name = merge_key.is_some_and(|(path, _)| NAMES.iter().any(|it| path.ends_with(&[it])));
    let (key, is_named) = match editor {
        Editor::Client { keys, .. } if !keys.is_empty() => {
            (Some(keys.iter().map(|key| (vec![key.as_str()], &value[key])).collect()), true)
        }
        // The other keys are those of Kubernetes' own lists, and a CRD that means one says so.
        Editor::Client { .. } if !has_name => (None, false),
        _ => (merge_key.map(|(path, value)| vec![(path.clone(), value)]), has_name),
    };
    Item { value, leaves, key, is_named, own_texts: HashSet::new() }
}
