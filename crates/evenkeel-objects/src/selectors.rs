//! Finds the selectors that may match some labels, without trying every selector.

use std::collections::BTreeMap;

use evenkeel_core::registration::Labels;

/// Items that each have a label selector.
#[derive(Debug, Clone)]
pub struct Selectors<T> {
    items: Vec<T>,
    /// Each item's place, under one label that it requires, or under `None` if it requires none.
    by_label: BTreeMap<Option<(String, String)>, Vec<usize>>,
}

impl<T> Default for Selectors<T> {
    fn default() -> Self {
        Self { items: Vec::new(), by_label: BTreeMap::new() }
    }
}

impl<T> Selectors<T> {
    /// Adds an item that selects only what has all the `required` labels.
    pub fn add(&mut self, required: Labels, item: T) {
        let keys = required.into_iter().map(Some);
        let rarest = keys.min_by_key(|key| self.by_label.get(key).map_or(0, Vec::len)).flatten();
        self.by_label.entry(rarest).or_default().push(self.items.len());
        self.items.push(item);
    }

    /// Every item that selects `labels`, and perhaps others, in the order in which they came.
    pub fn candidates<'a>(&'a self, labels: &Labels) -> impl Iterator<Item = &'a T> + use<'a, T> {
        let keys = labels.clone().into_iter().map(Some).chain([None]);
        let mut places = Vec::from_iter(keys.filter_map(|key| self.by_label.get(&key)).flatten());
        places.sort();
        places.into_iter().map(|place| &self.items[*place])
    }
}
