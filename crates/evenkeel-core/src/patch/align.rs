//! Follows list items through an edit, so that what the editor could not see stays with its own item.
//!
//! An edit leaves no trace of which item became which, so this goes by the evidence, strongest first:
//! equal items, an equal name, a text that only one item has, another key, and likeness in the same place. An item
//! for which the evidence is ambiguous counts as new.

use std::collections::{HashMap, HashSet};
use std::hash::Hash;
use std::ops::Range;

use serde_json::Value;

use super::item::{Editor, Item, Key, items};
use super::leaves::Leaves;

/// Between two items that have been followed, at most this many pairs of others are compared.
const MAX_COMPARISONS: usize = 4096;

/// For each item of `after`, the index in `before` that it came from, if any.
pub fn origins(before: &[Value], after: &[Value]) -> Vec<Option<usize>> {
    follow(Editor::Mutator, before, before, after)
}

/// As [`origins`], where each item of `before` is what the editor saw of the one in `whole`.
pub fn follow(
    editor: Editor<'_>,
    whole: &[Value],
    before: &[Value],
    after: &[Value],
) -> Vec<Option<usize>> {
    let mut pairs = Pairs::new(editor, before, after);
    if pairs.is_counted_up_in_place() {
        return (0..after.len()).map(Some).collect();
    }
    let twins = pairs.by_equality();
    pairs.by_key(true);
    pairs.by_all_but_lists();
    pairs.by_own_text();
    pairs.by_key(false);
    for gap in pairs.gaps() {
        pairs.by_likeness(&gap);
    }
    for gap in pairs.gaps() {
        pairs.by_place(&gap);
    }
    pairs.twins_by_neighbours();
    for Group { olds, news } in twins {
        let olds = Vec::from_iter(olds.into_iter().filter(|&old| !pairs.taken[old]));
        let news = Vec::from_iter(news.into_iter().filter(|&new| pairs.origins[new].is_none()));
        let are_the_same = olds.windows(2).all(|two| whole.get(two[0]) == whole.get(two[1]));
        if are_the_same || olds.len() == news.len() {
            pairs.in_order(&olds, &news);
        }
    }
    pairs.origins
}

/// Whether `seen` can be the typed view of `raw`.
pub(super) fn may_be_one_item(raw: &Value, seen: &Value) -> bool {
    let leaves = Leaves::of(seen);
    let Some((path, seen)) = leaves.merge_key() else { return true };
    // A type may read a number as text, or the reverse, and then nothing can be told.
    match path.iter().fold(raw, |value, key| &value[key]) {
        raw if raw.is_string() && seen.is_string() => raw == seen,
        raw => raw.as_f64().zip(seen.as_f64()).is_none_or(|(raw, seen)| raw == seen),
    }
}

/// Indexes into the list before the edit, and into the one after it.
#[derive(Default)]
struct Group {
    olds: Vec<usize>,
    news: Vec<usize>,
}

/// How an old item's values fare in a new one.
#[derive(Default)]
struct Likeness {
    equal: usize,
    changed: usize,
    has_other_text: bool,
    /// Whether one of the equal values sets it apart in its list.
    has_own_text: bool,
}

struct Pairs<'a> {
    editor: Editor<'a>,
    before: Vec<Item<'a>>,
    after: Vec<Item<'a>>,
    origins: Vec<Option<usize>>,
    taken: Vec<bool>,
    /// For each new item, whether it is equal to several old ones, of which some have gone.
    is_twin: Vec<bool>,
}

impl<'a> Pairs<'a> {
    fn new(editor: Editor<'a>, before: &'a [Value], after: &'a [Value]) -> Self {
        Self {
            editor,
            before: items(editor, before),
            after: items(editor, after),
            origins: vec![None; after.len()],
            taken: vec![false; before.len()],
            is_twin: vec![false; after.len()],
        }
    }

    /// Whether a mutator has changed only numbers and flags. That can make one item equal to what its
    /// neighbour was, which must not be taken for a move.
    fn is_counted_up_in_place(&self) -> bool {
        let is_edited = |(old, new): (&Item<'_>, &Item<'_>)| {
            let likeness = self.likeness(old, new);
            old.value.is_object()
                && old.leaves.merge_key().is_none()
                && new.leaves.merge_key().is_none()
                && !likeness.has_other_text
                && likeness.changed <= likeness.equal.max(1)
        };
        let values =
            |items: &[Item<'a>]| HashSet::<&Value>::from_iter(items.iter().map(|it| it.value));
        matches!(self.editor, Editor::Mutator)
            && self.before.len() == self.after.len()
            && self.before.iter().zip(&self.after).all(is_edited)
            && values(&self.before) != values(&self.after)
    }

    /// Returns the groups of equal items that have become smaller, which it leaves unpaired.
    fn by_equality(&mut self) -> Vec<Group> {
        let mut twins = Vec::new();
        for group in self.groups(|item| Some(item.value)) {
            if group.news.len() >= group.olds.len() {
                // Of equal items, the one that has not moved is the same one.
                if self.before.len() == self.after.len() && group.news.len() > group.olds.len() {
                    for &old in
                        group.olds.iter().filter(|old| group.news.binary_search(old).is_ok())
                    {
                        self.pair(old, old);
                    }
                }
                self.in_order(&group.olds, &group.news);
            } else if !group.news.is_empty() {
                group.news.iter().for_each(|&new| self.is_twin[new] = true);
                twins.push(group);
            }
        }
        twins
    }

    fn by_key(&mut self, is_name: bool) {
        let was_seen = |key: &Key<'_>| match self.editor {
            Editor::Client { keys: [], saw } => key.iter().all(|(_, value)| saw.contains(value)),
            _ => true,
        };
        let key = |item: &Item<'a>| {
            item.key.clone().filter(|key| item.is_named == is_name && was_seen(key))
        };
        for Group { olds, news } in self.groups(key) {
            self.in_order(&olds, &news);
        }
    }

    /// Pairs items in which only lists have been edited.
    fn by_all_but_lists(&mut self) {
        let values = |item: &Item<'a>| {
            let values = item.leaves.0.iter().filter(|(_, value)| !value.is_array());
            Some(Vec::from_iter(values.map(|(path, value)| (path.clone(), *value))))
                .filter(|it| !it.is_empty())
        };
        for Group { olds, news } in self.groups(values) {
            if let (&[old], &[new]) = (&olds[..], &news[..])
                && self.likeness(&self.before[old], &self.after[new]).equal > 0
            {
                self.pair(old, new);
            }
        }
    }

    /// Pairs items with no name that share a text which no other has, and differ in no text.
    fn by_own_text(&mut self) {
        let texts = |item: &Item<'a>| {
            let texts = item.leaves.0.iter().filter(|(_, value)| value.is_string());
            Vec::from_iter(texts.map(|(path, value)| (path.clone(), *value)))
        };
        // Two large items, such as a CRD's versions, can share thousands of texts.
        let mut compared = HashSet::new();
        for Group { olds, news } in self.groups(texts) {
            let (&[old], &[new]) = (&olds[..], &news[..]) else { continue };
            if !compared.insert((old, new)) {
                continue;
            }
            let likeness = self.likeness(&self.before[old], &self.after[new]);
            let has_name = self.before[old].is_named && self.after[new].is_named;
            if !has_name && !self.is_twin[new] && likeness.equal > 0 && !likeness.has_other_text {
                self.pair(old, new);
            }
        }
    }

    /// Pairs the items of a gap that are more like each other than like any other.
    fn by_likeness(&mut self, gap: &Group) {
        if gap.olds.len().saturating_mul(gap.news.len()) > MAX_COMPARISONS {
            return;
        }
        let mut alike = Vec::new();
        for &old in &gap.olds {
            for &new in gap.news.iter().filter(|&&new| !self.is_twin[new]) {
                let (before, after) = (&self.before[old], &self.after[new]);
                if self.is_edit(before, after) {
                    alike.push((old, new, self.likeness(before, after).equal));
                }
            }
        }
        for &(old, new, equal) in &alike {
            let rivals = alike.iter().filter(|other| (other.0 == old) != (other.1 == new));
            if rivals.into_iter().all(|rival| rival.2 < equal) {
                self.pair(old, new);
            }
        }
    }

    /// Pairs the items of a gap that has kept its length, where each may be an edit of the other.
    fn by_place(&mut self, gap: &Group) {
        let has_moved = |(&old, &new): (&usize, &usize)| {
            self.is_twin[new] && self.before[old].value != self.after[new].value
        };
        if gap.olds.len() != gap.news.len() || gap.olds.iter().zip(&gap.news).any(has_moved) {
            return;
        }
        for (&old, &new) in gap.olds.iter().zip(&gap.news) {
            let (before, after) = (&self.before[old], &self.after[new]);
            let Likeness { equal, changed, .. } = self.likeness(before, after);
            let is_keyless = before.key.is_none() && after.key.is_none();
            let is_small_edit = is_keyless || changed <= equal.min(1);
            let is_mutator = matches!(self.editor, Editor::Mutator);
            if !self.is_twin[new] && ((is_mutator && is_small_edit) || self.is_edit(before, after))
            {
                self.pair(old, new);
            }
        }
    }

    /// Pairs the twins that have only one place to come from, between their neighbours.
    fn twins_by_neighbours(&mut self) {
        if !self.origins.iter().flatten().is_sorted() {
            return;
        }
        for gap in self.gaps() {
            let mut equal = HashMap::<&Value, Group>::new();
            for &old in &gap.olds {
                equal.entry(self.before[old].value).or_default().olds.push(old);
            }
            for &new in &gap.news {
                equal.entry(self.after[new].value).or_default().news.push(new);
            }
            for group in equal.into_values().filter(|it| it.olds.len() == it.news.len()) {
                self.in_order(&group.olds, &group.news);
            }
        }
    }

    /// Whether `new` is more likely to be an edit of `old` than another item.
    fn is_edit(&self, old: &Item<'_>, new: &Item<'_>) -> bool {
        let Likeness { equal, changed, has_other_text, has_own_text } = self.likeness(old, new);
        match (self.editor, old.key.as_ref().filter(|_| new.key.is_some())) {
            // One shared image does not make a container with another name the same container.
            (Editor::Mutator, Some(_)) => equal > changed,
            (Editor::Mutator, None) => equal > 0 && equal >= changed,
            // A client that gives an item another name means another item.
            (Editor::Client { .. }, Some(_)) => false,
            (Editor::Client { .. }, None) => {
                equal > changed
                    || (equal == changed && has_own_text)
                    || (equal > 0 && !has_other_text)
            }
        }
    }

    fn likeness(&self, old: &Item<'_>, new: &Item<'_>) -> Likeness {
        let mut likeness = Likeness::default();
        for (path, &value) in &old.leaves.0 {
            let now = new.leaves.0.get(path).copied();
            let was_seen = match self.editor {
                Editor::Client { saw, .. } => value.is_array() || saw.contains(value),
                Editor::Mutator => true,
            };
            if now != Some(value) && !now.is_some_and(|now| share_an_item(value, now)) {
                likeness.changed += 1;
                likeness.has_other_text |= value.is_string();
            } else if was_seen {
                likeness.equal += 1;
                likeness.has_own_text |= old.own_texts.contains(path);
            }
        }
        likeness
    }

    /// The items that share each of their `marks`, in the order in which the old list has those.
    fn groups<M: Hash + Eq, I: IntoIterator<Item = M>>(
        &self,
        marks: impl Fn(&Item<'a>) -> I,
    ) -> Vec<Group> {
        let (mut places, mut groups) = (HashMap::new(), Vec::<Group>::new());
        for (old, item) in self.before.iter().enumerate() {
            for mark in marks(item) {
                let place = *places.entry(mark).or_insert(groups.len());
                groups.resize_with(places.len(), Group::default);
                groups[place].olds.push(old);
            }
        }
        for (new, item) in self.after.iter().enumerate() {
            for place in marks(item).into_iter().filter_map(|mark| places.get(&mark)) {
                groups[*place].news.push(new);
            }
        }
        groups
    }

    /// The runs of unpaired items that have the same neighbours before and after the edit.
    fn gaps(&self) -> Vec<Group> {
        let paired = self.origins.iter().enumerate().filter_map(|(new, old)| Some(((*old)?, new)));
        let (mut gaps, mut first_old, mut first_new) = (Vec::new(), 0, 0);
        for (old, new) in paired.chain([(self.before.len(), self.after.len())]) {
            let olds: Range<usize> = first_old..old;
            if first_new < new && olds.clone().all(|old| !self.taken[old]) {
                gaps.push(Group { olds: olds.collect(), news: (first_new..new).collect() });
            }
            (first_old, first_new) = (old + 1, new + 1);
        }
        gaps
    }

    fn in_order(&mut self, olds: &[usize], news: &[usize]) {
        let olds = Vec::from_iter(olds.iter().filter(|&&old| !self.taken[old]));
        let news = Vec::from_iter(news.iter().filter(|&&new| self.origins[new].is_none()));
        olds.into_iter().zip(news).for_each(|(&old, &new)| self.pair(old, new));
    }

    fn pair(&mut self, old: usize, new: usize) {
        if !self.taken[old] && self.origins[new].is_none() {
            self.taken[old] = true;
            self.origins[new] = Some(old);
        }
    }
}

fn share_an_item(one: &Value, other: &Value) -> bool {
    let Some((one, other)) = one.as_array().zip(other.as_array()) else { return false };
    let one = HashSet::<&Value>::from_iter(one);
    other.iter().any(|item| one.contains(item))
}

/// One comparison for each text would take many minutes.
#[test]
fn an_item_with_very_many_texts_is_followed() {
    let mut item = Value::from_iter((0..50_000).map(|it| (it.to_string(), it.to_string())));
    let before = [item.clone()];
    item["added"] = true.into();
    assert_eq!(origins(&before, &[item]), [Some(0)]);
}
