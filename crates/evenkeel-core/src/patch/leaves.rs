//! A list item as a flat set of values, by which it is compared with others.

use std::collections::BTreeMap;

use serde_json::Value;

/// The fields by which Kubernetes tells list items apart. The first that an item has counts, so
/// the mounts of one volume go by path, and ports by number before their optional name.
pub(super) const MERGE_KEYS: [&str; 10] =
    ["mountPath", "devicePath", "containerPort", "uid", "name", "id", "key", "type", "ip", "port"];

/// The keys that lead to a value in an item.
pub type Path<'a> = Vec<&'a str>;

/// The values in an item, through any depth of objects. A list is one value. Zeros are left out,
/// since types fill those in, and so they say nothing about which item this is.
pub struct Leaves<'a>(pub BTreeMap<Path<'a>, &'a Value>);

impl<'a> Leaves<'a> {
    /// Those of `item`.
    pub fn of(item: &'a Value) -> Self {
        let mut leaves = Self(BTreeMap::new());
        leaves.add(&mut Vec::new(), item);
        leaves
    }

    /// The outermost merge key, as in `name` or `secretRef.name`, with its value. One that lies deeper than
    /// some text names something that the item refers to, and not the item.
    pub(super) fn merge_key(&self) -> Option<(&Path<'a>, &'a Value)> {
        let texts = self.0.iter().filter(|(_, value)| value.is_string());
        let depth = texts.map(|(path, _)| path.len()).min().unwrap_or(usize::MAX);
        let ranked =
            self.0.iter().filter(|(path, _)| path.len() <= depth).filter_map(|(path, value)| {
                let rank = MERGE_KEYS.iter().position(|key| Some(key) == path.last())?;
                Some(((path.len(), rank), (path, *value)))
            });
        ranked.min_by_key(|(rank, _)| *rank).map(|(_, key)| key)
    }

    fn add(&mut self, path: &mut Path<'a>, value: &'a Value) {
        if let Some(members) = value.as_object() {
            for (key, member) in members {
                path.push(key);
                self.add(path, member);
                path.pop();
            }
        } else if !is_zero(value) {
            self.0.insert(path.clone(), value);
        }
    }
}

/// Whether it is what a type has for a field that was not set.
pub fn is_zero(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::Bool(it) => !it,
        Value::Number(number) => number.as_f64() == Some(0.0),
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(members) => members.is_empty(),
    }
}
