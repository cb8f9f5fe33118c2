//! Finds the members and items of a JSON text, without reading them.
//!
//! serde checks every byte of a value that it skips. This looks only for where a value ends. So it means
//! nothing for a text that is not JSON, though it never panics.

mod ends;

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ops::Range;

/// How deep anything is followed, which bounds the stack. It is serde's limit too.
pub(crate) const MAX_DEPTH: usize = 128;

/// One value in a JSON text.
#[derive(Debug, Clone, Copy)]
pub struct Node<'a> {
    /// With its quotes, if it is a member.
    key: &'a str,
    text: &'a str,
    /// Known once its end has had to be found.
    depth: Option<usize>,
}

impl<'a> Node<'a> {
    /// The value that is all of `json`.
    pub fn of(json: &'a str) -> Self {
        Self { key: "", text: json.trim_ascii(), depth: None }
    }

    /// The value that `keys` lead to in `json`. The maps on the way are read only as far as that, so of
    /// two members with one key this takes the first.
    pub fn find(json: &'a str, keys: &[&str]) -> Option<Self> {
        if keys.is_empty() {
            return Some(Self::of(json));
        }
        let mut rest = json;
        for key in keys {
            rest = next_value(rest)?.strip_prefix('{')?;
            while unquoted(take_value(&mut rest)?.text) != *key {
                take_value(&mut rest)?;
            }
        }
        take_value(&mut rest)
    }

    /// Its text, which is a slice of the whole.
    pub fn text(self) -> &'a str {
        self.text
    }

    /// Whether it has members.
    pub fn is_map(self) -> bool {
        self.text.starts_with('{')
    }

    /// Whether it has items.
    pub fn is_list(self) -> bool {
        self.text.starts_with('[')
    }

    /// Whether it has more than [`MAX_DEPTH`] maps and lists, one inside the other.
    pub(crate) fn is_too_deep(self) -> bool {
        let measured = || Some(ends::extent_of_value(self.text.as_bytes())?.depth);
        self.depth.or_else(measured).is_some_and(|depth| depth > MAX_DEPTH)
    }

    /// Its items, or its members' values.
    pub fn children(self) -> impl Iterator<Item = Self> {
        let is_map = self.is_map();
        let mut rest = self.text.strip_prefix(['{', '[']).unwrap_or_default();
        std::iter::from_fn(move || {
            let key = if is_map { take_value(&mut rest)?.text } else { "" };
            Some(Self { key, ..take_value(&mut rest)? })
        })
    }

    /// Its members, by key. Of two with one key, the last counts, as for serde and for Go.
    pub fn members(self) -> BTreeMap<Cow<'a, str>, Self> {
        self.children().map(|child| (child.key(), child)).collect()
    }

    /// Its key as it is written, if it is a member.
    pub(crate) fn quoted_key(self) -> &'a str {
        self.key
    }

    /// Its key, if it is a member.
    pub fn key(self) -> Cow<'a, str> {
        unquoted(self.key)
    }
}

/// Where `part`, which is a slice of `whole`, is in it.
pub(crate) fn place_in(whole: &str, part: &str) -> Range<usize> {
    let start = part.as_ptr().addr() - whole.as_ptr().addr();
    start..start + part.len()
}

fn unquoted(key: &str) -> Cow<'_, str> {
    match key.bytes().any(|byte| byte == b'\\') {
        true => serde_json::from_str(key).map_or("".into(), Cow::Owned),
        false => key.get(1..key.len().saturating_sub(1)).unwrap_or_default().into(),
    }
}

/// `rest` from where its next key or value starts.
fn next_value(rest: &str) -> Option<&str> {
    let is_between = |byte: u8| byte == b',' || byte == b':' || byte.is_ascii_whitespace();
    rest.get(rest.bytes().position(|byte| !is_between(byte))?..)
}

/// Takes the next key or value off `rest`, which is inside a map or a list.
fn take_value<'a>(rest: &mut &'a str) -> Option<Node<'a>> {
    let from_start = next_value(rest)?;
    let extent = ends::extent_of_value(from_start.as_bytes())?;
    let text;
    (text, *rest) = from_start.split_at_checked(extent.length)?;
    Some(Node { key: "", text, depth: Some(extent.depth) })
}
