//! Where a value is in a JSON text.

use std::ops::Range;
use std::sync::Arc;

use crate::scan::{Node, place_in};
use crate::text::one_line;

/// In characters.
const LONGEST_PATH: usize = 500;

/// One JSON value, in a text that it shares with others.
#[derive(Clone)]
pub(super) struct Text {
    json: Arc<String>,
    pub place: Range<usize>,
    /// The map or list that it is in, and where.
    within: Option<(Arc<Text>, Step)>,
}

#[derive(Clone)]
enum Step {
    Item(usize),
    /// The place of its key.
    Member(Range<usize>),
}

impl Text {
    pub fn at(json: Arc<String>, place: Range<usize>) -> Self {
        Self { json, place, within: None }
    }

    pub fn of(json: String) -> Self {
        let whole = 0..json.len();
        Self::at(Arc::new(json), whole)
    }

    pub fn as_str(&self) -> &str {
        &self.json[self.place.clone()]
    }

    pub fn node(&self) -> Node<'_> {
        Node::of(self.as_str())
    }

    /// Its items, or its members' values.
    pub fn children(&self) -> impl Iterator<Item = (Node<'_>, Self)> {
        let (outer, node) = (Arc::new(self.clone()), self.node());
        node.children().enumerate().map(move |(index, child)| {
            let step = match node.is_map() {
                true => Step::Member(place_in(&self.json, child.quoted_key())),
                false => Step::Item(index),
            };
            let place = place_in(&self.json, child.text());
            (child, Self { json: self.json.clone(), place, within: Some((outer.clone(), step)) })
        })
    }

    /// Whether it is the value at `place` in the text that `other` is in.
    pub fn is_at(&self, place: &Range<usize>, other: &Self) -> bool {
        Arc::ptr_eq(&self.json, &other.json) && self.place == *place
    }

    /// Whether it is the outermost value that was read from `json`.
    pub fn is_root_of(&self, json: &Arc<String>) -> bool {
        Arc::ptr_eq(&self.json, json) && self.within.is_none()
    }

    /// As in `spec.containers[0].name`.
    pub fn path(&self) -> String {
        let (mut steps, mut inner) = (Vec::new(), self);
        while let Some((outer, step)) = &inner.within {
            steps.push(match step {
                Step::Item(index) => format!("[{index}]"),
                Step::Member(key) => {
                    format!(".{:.LONGEST_PATH$}", self.json[key.clone()].trim_matches('"'))
                }
            });
            inner = outer;
        }
        steps.reverse();
        one_line(steps.concat().trim_start_matches('.'), LONGEST_PATH)
    }
}
