//! Finds the members and items of a JSON text, without reading them.
//!
//! serde checks every byte of a value that it skips, which costs half as much as decoding it. This looks
//! only for where a value ends. So it means nothing for a text that is not JSON, though it never panics.

mod ends;

use std::borrow::Cow;
use std::collections::BTreeMap;

/// How deep anything is followed, which bounds the stack. It is serde's limit too.
pub(crate) const MAX_DEPTH: usize = 128;

/// One value in a JSON text.
#[derive(Debug, Clone, Copy)]
pub struct Node<'a> {
    /// With its quotes, if it is a member.
    key: &'a str,
    text: &'a str,
}

impl<'a> Node<'a> {
    /// The value that is all of `json`.
    pub fn of(json: &'a str) -> Self {
        Self { key: "", text: json.trim_ascii() }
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
        (self.is_map() || self.is_list())
            && ends::extent_of_nested(self.text.as_bytes()).is_some_and(|it| it.depth > MAX_DEPTH)
    }

    /// Its items, or its members' values.
    pub fn children(self) -> impl Iterator<Item = Self> {
        let is_map = self.is_map();
        let mut rest = self.text.strip_prefix(['{', '[']).unwrap_or_default();
        std::iter::from_fn(move || {
            let key = if is_map { take_value(&mut rest)? } else { "" };
            Some(Self { key, text: take_value(&mut rest)? })
        })
    }

    /// Its members, by key.
    pub fn members(self) -> BTreeMap<Cow<'a, str>, Self> {
        self.children().map(|child| (child.key(), child)).collect()
    }

    /// The member `key`. Of two, that is the last, as for serde and for Go.
    pub fn get(self, key: &str) -> Option<Self> {
        self.children().filter(|child| self.is_map() && child.key() == key).last()
    }

    /// The value that `keys` lead to.
    pub fn at(self, keys: &[&str]) -> Option<Self> {
        keys.iter().try_fold(self, |node, key| node.get(key))
    }

    /// Its key as it is written, if it is a member.
    pub(crate) fn quoted_key(self) -> &'a str {
        self.key
    }

    /// Its key, if it is a member.
    pub fn key(self) -> Cow<'a, str> {
        match self.key.bytes().any(|byte| byte == b'\\') {
            true => serde_json::from_str(self.key).map_or("".into(), Cow::Owned),
            false => self.key.get(1..self.key.len().saturating_sub(1)).unwrap_or_default().into(),
        }
    }
}

/// Takes the next key or value off `rest`, which is inside a map or a list.
fn take_value<'a>(rest: &mut &'a str) -> Option<&'a str> {
    let is_between = |byte: u8| byte == b',' || byte == b':' || byte.is_ascii_whitespace();
    let from_start = rest.get(rest.bytes().position(|byte| !is_between(byte))?..)?;
    let value;
    (value, *rest) = from_start.split_at_checked(ends::length_of_value(from_start.as_bytes())?)?;
    Some(value)
}
