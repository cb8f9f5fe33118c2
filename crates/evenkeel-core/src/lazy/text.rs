//! Where a value is in a JSON text.

use std::ops::Range;
use std::sync::Arc;

use crate::scan::Node;
use crate::text::one_line;

/// One JSON value, in a text that it shares with others.
#[derive(Clone)]
pub(super) struct Text {
    source: Arc<Source>,
    pub place: Range<usize>,
}

struct Source {
    json: Arc<String>,
    /// The place of the outermost value, which paths start from.
    root: Range<usize>,
}

impl Text {
    pub fn at(json: Arc<String>, root: Range<usize>) -> Self {
        Self { place: root.clone(), source: Arc::new(Source { json, root }) }
    }

    pub fn of(json: String) -> Self {
        let whole = 0..json.len();
        Self::at(Arc::new(json), whole)
    }

    pub fn as_str(&self) -> &str {
        &self.source.json[self.place.clone()]
    }

    /// The value that `part`, which is a slice of this one, holds.
    pub fn inner(&self, part: Node<'_>) -> Self {
        Self { source: self.source.clone(), place: place_in(&self.source.json, part.text()) }
    }

    /// Whether it is the value at `place` in the text that `other` is in.
    pub fn is_at(&self, place: &Range<usize>, other: &Self) -> bool {
        Arc::ptr_eq(&self.source, &other.source) && self.place == *place
    }

    /// Whether it is the outermost value that was read from `json`.
    pub fn is_root_of(&self, json: &Arc<String>) -> bool {
        Arc::ptr_eq(&self.source.json, json) && self.place == self.source.root
    }

    pub fn node(&self) -> Node<'_> {
        Node::of(self.as_str())
    }

    /// As in `spec.containers[0].name`. It is looked for only once there is an error to explain.
    pub fn path(&self) -> String {
        let mut outer = Self { source: self.source.clone(), place: self.source.root.clone() };
        let mut path = String::new();
        while let Some((step, inner)) = outer.step_towards(self.place.start) {
            path += &step;
            outer = inner;
        }
        one_line(path.trim_start_matches('.'), 500)
    }

    fn step_towards(&self, offset: usize) -> Option<(String, Self)> {
        let holds = |child: Node<'_>| self.inner(child).place.contains(&offset);
        let (index, child) = self.node().children().enumerate().find(|&(_, child)| holds(child))?;
        let step = match self.node().is_map() {
            true => format!(".{}", child.key()),
            false => format!("[{index}]"),
        };
        Some((step, self.inner(child)))
    }
}

/// Where `part`, which is a slice of `whole`, is in it.
pub(super) fn place_in(whole: &str, part: &str) -> Range<usize> {
    let start = part.as_ptr().addr() - whole.as_ptr().addr();
    start..start + part.len()
}
