//! YAML as kubectl reads it, with line numbers and within limits.

use std::collections::BTreeMap;
use std::fmt;

use serde::de::{Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};
use serde_saphyr::budget::BudgetBreach;
use serde_saphyr::{
    DuplicateKeyPolicy, Error, Location, MergeKeyPolicy, MessageFormatter, NonFiniteFloatPolicy,
    Options, Spanned, UserMessageFormatter,
};

use crate::object::{BadInput, Object};

/// The deepest CRD schemas nest about 50 levels.
const MAX_DEPTH: usize = 200;

/// How much text one file may come to, once its aliases are expanded.
pub(super) const MAX_TEXT: usize = 192 << 20;

pub(super) const TOO_MANY_ALIASES: &str =
    "its aliases expand past the limit: write out what they stand for";

/// The keys and values in one file. What kubectl prints has fewer in the largest file that is read.
pub(super) const MAX_NODES: usize = 8_000_000;

pub(super) const TOO_MANY_NODES: &str =
    "it is over the limit of 8,000,000 keys and values: split it";

/// The items in one list, the members of one map, or the documents in one file.
pub(super) const MAX_ITEMS: usize = 500_000;

pub(super) const TOO_MANY_ITEMS: &str =
    "this is over the limit of 500,000 items in one list, map or file: split it";

/// Lines are kept this deep: enough for a webhook's `caBundle` inside a `List`.
const LINE_DEPTH: usize = 7;

pub(super) const BOM: char = '\u{feff}';

/// A line, and what is wrong there.
pub(super) struct Problem {
    pub line: usize,
    pub cause: String,
}

impl Problem {
    pub fn in_file(self, file: &str) -> BadInput {
        BadInput { place: file.to_owned(), line: Some(self.line), cause: self.cause }
    }
}

pub(super) fn parse(text: &str) -> Result<Vec<Object>, Problem> {
    if let Some(line) = unmarked_document(text) {
        let cause = "kubectl reads nothing from here to the next ---, since ... does not start a \
                     document: put --- before this line";
        return Err(Problem { line, cause: cause.into() });
    }
    let documents: Vec<Spanned<Node>> = serde_saphyr::from_multiple_with_options(text, options())
        .map_err(|error| explain(&error))?;
    let object = |document: Spanned<Node>| {
        let mut reader =
            Reader { text, lines: BTreeMap::from([(String::new(), line_of(&document))]) };
        let value = reader.value(document, "", LINE_DEPTH);
        Object { value, lines: reader.lines, ..Object::default() }
    };
    Ok(documents.into_iter().map(object).collect())
}

/// Fails on a key that a map has twice. Any other fault is for [`parse`] to name.
pub(super) fn check_unique_keys(text: &str) -> Result<(), Problem> {
    let mut strict = options();
    strict.duplicate_keys = DuplicateKeyPolicy::Error;
    match serde_saphyr::from_multiple_with_options::<Value>(text, strict) {
        Err(error @ Error::DuplicateMappingKey { .. }) => {
            Err(Problem { cause: "this key stands twice: keep one".into(), ..explain(&error) })
        }
        _ => Ok(()),
    }
}

/// Splits a file into its documents. A marker at the start of a line is always one, even in a block
/// of text.
pub(super) fn parts(text: &str) -> Vec<&str> {
    let mut parts = Vec::new();
    let mut start = 0;
    let mut at = 0;
    // Directives belong to the marker that follows them.
    let mut in_directives = false;
    for line in text.split_inclusive('\n') {
        if (is_start(line) || is_directive(line)) && !in_directives {
            parts.push(&text[start..at]);
            start = at;
        }
        in_directives = is_directive(line) || (in_directives && !is_start(line));
        at += line.len();
    }
    parts.push(&text[start..]);
    parts
}

/// Whether `line` starts a document. kubectl needs no space before a comment there.
pub(super) fn is_start(line: &str) -> bool {
    is_marker(line.trim_start_matches(BOM), "---")
}

fn is_marker(line: &str, marker: &str) -> bool {
    let ends_it = |next: char| next.is_ascii_whitespace() || next == '#';
    line.strip_prefix(marker).is_some_and(|rest| rest.chars().next().is_none_or(ends_it))
}

fn is_directive(line: &str) -> bool {
    line.starts_with("%YAML") || line.starts_with("%TAG")
}

/// The first line of a document that only `...` sets apart from the one before.
fn unmarked_document(text: &str) -> Option<usize> {
    let mut has_ended = false;
    for (number, line) in (1..).zip(text.lines()) {
        if is_start(line) || is_marker(line, "...") {
            has_ended = !is_start(line);
        } else if has_ended && !is_directive(line) {
            let line = line.trim_start();
            if !line.is_empty() && !line.starts_with('#') {
                return Some(number);
            }
        }
    }
    None
}

/// kubectl follows YAML 1.1, where `no` is false and `0644` is octal, and lets the last of two equal
/// keys win.
fn options() -> Options {
    serde_saphyr::options! {
        legacy_octal_numbers: true,
        duplicate_keys: DuplicateKeyPolicy::PassThrough,
        merge_keys: MergeKeyPolicy::AsOrdinary,
        non_finite_float_policy: NonFiniteFloatPolicy::PassThrough,
        ignore_binary_tag_for_string: true,
        with_snippet: false,
        emit_comments: false,
        budget: serde_saphyr::budget! {
            max_depth: MAX_DEPTH,
            max_total_scalar_bytes: MAX_TEXT,
            max_events: usize::MAX,
            max_nodes: MAX_NODES,
            max_aliases: usize::MAX,
            max_anchors: usize::MAX,
            max_documents: usize::MAX,
            max_merge_keys: usize::MAX,
            enforce_alias_anchor_ratio: false,
        },
    }
}

fn explain(error: &Error) -> Problem {
    let line = error.location().map_or(1, |location| location.line() as usize);
    Problem { line, cause: cause_of(error) }
}

fn cause_of(error: &Error) -> String {
    match error {
        Error::AliasError { error, .. } => cause_of(error),
        Error::Budget { breach: BudgetBreach::Depth { .. }, .. } => {
            format!("this nests deeper than the limit of {MAX_DEPTH} levels")
        }
        Error::Budget { breach: BudgetBreach::Nodes { .. }, .. } => TOO_MANY_NODES.into(),
        Error::Message { msg, .. } if msg == TOO_MANY_ITEMS => msg.clone(),
        Error::Budget { .. } | Error::AliasReplayLimitExceeded { .. } => TOO_MANY_ALIASES.into(),
        Error::UnknownAnchor { .. } | Error::RecursiveReferencesRequireWeakTypes { .. } => {
            "this alias has no finished anchor before it".into()
        }
        _ => format!("this is not valid YAML: {}", UserMessageFormatter.format_message(error)),
    }
}

fn line_of<T>(spanned: &Spanned<T>) -> usize {
    spanned.referenced.line() as usize
}

/// A value whose every part knows where it was written.
enum Node {
    Scalar(Value),
    /// A number that JSON cannot hold, such as the commit `5e81234`. kubectl takes it as text.
    TooLarge,
    List(Vec<Spanned<Node>>),
    Map(Vec<Member>),
}

type Member = (Spanned<String>, Spanned<Node>);

/// Puts what `<<` merges in its place. So it overrides the keys before it, as in kubectl and against
/// the YAML standard. Of a list of maps, the first wins.
fn merged(members: Vec<Member>, text: &str) -> Vec<Member> {
    let mut all = Vec::with_capacity(members.len());
    for (key, child) in members {
        let merges = key.value == "<<" && written_at(text, key.defined) == "<<";
        let is_map = |node: &Spanned<Node>| matches!(node.value, Node::Map(_));
        let sources = match child.value {
            Node::Map(_) if merges => vec![child],
            Node::List(maps) if merges && maps.iter().all(is_map) => maps,
            _ => {
                all.push((key, child));
                continue;
            }
        };
        for source in sources.into_iter().rev() {
            if let Node::Map(members) = source.value {
                all.extend(merged(members, text));
            }
        }
    }
    all
}

struct Reader<'a> {
    text: &'a str,
    /// By JSON pointer.
    lines: BTreeMap<String, usize>,
}

impl Reader<'_> {
    /// Notes the lines of the next `levels` below `pointer`.
    fn value(&mut self, node: Spanned<Node>, pointer: &str, levels: usize) -> Value {
        let text = self.text;
        let mut descend = |step: &str, line: usize, child| {
            if levels == 0 {
                return self.value(child, "", 0);
            }
            // No field that a finding points at has a long name, and each line's entry copies its path.
            let pointer = format!("{pointer}/{step:.40}");
            self.lines.entry(pointer.clone()).or_insert(line);
            self.value(child, &pointer, levels - 1)
        };
        match node.value {
            Node::TooLarge => written_at(text, node.defined).into(),
            Node::Scalar(value) => value,
            Node::List(items) => (items.into_iter().enumerate())
                .map(|(index, item)| descend(&index.to_string(), line_of(&item), item))
                .collect(),
            Node::Map(entries) => {
                let mut members = Map::new();
                for (key, child) in merged(entries, text) {
                    let value = descend(&key.value, line_of(&key), child);
                    members.insert(key.value, value);
                }
                members.into()
            }
        }
    }
}

fn written_at(text: &str, location: Location) -> &str {
    let span = location.span();
    let (start, length) = (span.byte_offset().unwrap_or(0), span.byte_len().unwrap_or(0));
    text.get(start as usize..(start + length) as usize).unwrap_or_default()
}

impl<'de> Deserialize<'de> for Node {
    fn deserialize<D: Deserializer<'de>>(yaml: D) -> Result<Self, D::Error> {
        yaml.deserialize_any(NodeVisitor)
    }
}

struct NodeVisitor;

impl<'de> Visitor<'de> for NodeVisitor {
    type Value = Node;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a value that JSON can hold")
    }

    fn visit_unit<E>(self) -> Result<Node, E> {
        Ok(Node::Scalar(Value::Null))
    }

    fn visit_bool<E>(self, value: bool) -> Result<Node, E> {
        Ok(Node::Scalar(value.into()))
    }

    fn visit_i64<E>(self, value: i64) -> Result<Node, E> {
        Ok(Node::Scalar(value.into()))
    }

    fn visit_u64<E>(self, value: u64) -> Result<Node, E> {
        Ok(Node::Scalar(value.into()))
    }

    /// kubectl sends 443.0 as 443.
    fn visit_f64<E>(self, value: f64) -> Result<Node, E> {
        if !value.is_finite() {
            return Ok(Node::TooLarge);
        }
        let is_whole = value.fract() == 0.0 && value.abs() < 1e15;
        Ok(Node::Scalar(if is_whole { (value as i64).into() } else { value.into() }))
    }

    fn visit_str<E>(self, value: &str) -> Result<Node, E> {
        Ok(Node::Scalar(value.into()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Node, A::Error> {
        within_limit(|| list.next_element()).map(Node::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Node, A::Error> {
        within_limit(|| map.next_entry()).map(Node::Map)
    }
}

/// Stops at the first item over the limit, before the rest has taken any memory.
///
/// The stack holds this once for each level of nesting, and iterator adapters would overflow it.
fn within_limit<T, E: serde::de::Error>(
    mut next: impl FnMut() -> Result<Option<T>, E>,
) -> Result<Vec<T>, E> {
    let mut items = Vec::new();
    while let Some(item) = next()? {
        if items.len() == MAX_ITEMS {
            return Err(E::custom(TOO_MANY_ITEMS));
        }
        items.push(item);
    }
    Ok(items)
}
