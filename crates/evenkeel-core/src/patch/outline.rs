//! Where each value is in a JSON text.
//!
//! serde can skip a value or build it. The first would read the text again at each level, and the
//! second costs more than all the rest of a call. This reads it once, and allocates one list.

use std::borrow::Cow;
use std::collections::BTreeMap;

/// Every value of a text, each followed by those inside it.
pub(super) struct Outline<'a>(Vec<Entry<'a>>);

struct Entry<'a> {
    /// With its quotes, if it is a member.
    key: &'a str,
    text: &'a str,
    /// How many entries it takes, with its own.
    size: usize,
}

/// One value, and those inside it.
#[derive(Clone, Copy)]
pub(super) struct Node<'a>(&'a [Entry<'a>]);

impl<'a> Outline<'a> {
    /// `json` must be valid, or the outline means nothing.
    pub fn of(json: &'a str) -> Self {
        let (bytes, mut entries) = (json.as_bytes(), Vec::with_capacity(json.len() / 16));
        let (mut at, mut key, mut open) = (0, "", Vec::<(usize, usize)>::new());
        while let Some(&byte) = bytes.get(at) {
            let start = at;
            at += 1;
            match byte {
                b'{' | b'[' => open.push((entries.len(), start)),
                b'}' | b']' => {
                    if let Some((index, start)) = open.pop() {
                        let size = entries.len() - index;
                        entries[index] = Entry { text: &json[start..at], size, ..entries[index] };
                    }
                    continue;
                }
                // What came before a colon was no value.
                b':' => {
                    key = entries.pop().map_or("", |entry: Entry<'_>| entry.text);
                    continue;
                }
                b',' | b' ' | b'\t' | b'\r' | b'\n' => continue,
                b'"' => {
                    while let Some(&byte) = bytes.get(at).filter(|&&byte| byte != b'"') {
                        at += 1 + usize::from(byte == b'\\');
                    }
                    at += 1;
                }
                _ => {
                    at +=
                        bytes[at..].iter().take_while(|byte| !b",]} \t\r\n".contains(byte)).count()
                }
            }
            let text = json.get(start..at).unwrap_or_default();
            entries.push(Entry { key: std::mem::take(&mut key), text, size: 1 });
        }
        Self(entries)
    }

    pub fn root(&self) -> Option<Node<'_>> {
        (!self.0.is_empty()).then_some(Node(&self.0))
    }
}

impl<'a> Node<'a> {
    pub fn text(self) -> &'a str {
        self.0[0].text
    }

    /// Its items, or its members' values.
    pub fn children(self) -> impl Iterator<Item = Self> {
        let mut rest = &self.0[1..];
        std::iter::from_fn(move || {
            let child;
            (child, rest) = rest.split_at_checked(rest.first()?.size)?;
            Some(Node(child))
        })
    }

    pub fn members(self) -> BTreeMap<Cow<'a, str>, Self> {
        self.children().map(|child| (child.key(), child)).collect()
    }

    pub fn get(self, key: &str) -> Option<Self> {
        self.children().filter(|child| child.key() == key).last()
    }

    pub fn key(self) -> Cow<'a, str> {
        match self.0[0].key {
            key if key.contains('\\') => serde_json::from_str(key).map_or("".into(), Cow::Owned),
            key => key.trim_matches('"').into(),
        }
    }
}
