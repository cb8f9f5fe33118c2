//! Carries a change of a value over to its YAML, so that comments, order and quoting survive.
//!
//! This goes by indentation, and knows only block style. The caller reads the result back, and
//! prints the document afresh if it says anything else.

use evenkeel_core::patch::origins;
use serde_json::{Map, Value, json};

use super::yaml::is_start;

type Lines = Vec<String>;

/// One member or item: its own lines, and the comments and blank lines after them.
struct Entry<'a> {
    body: &'a [String],
    after: &'a [String],
}

pub(super) fn document(text: &str, old: &Value, new: &Value) -> Option<String> {
    let lines: Lines = text.lines().map(str::to_owned).collect();
    Some(block(&lines, old, new)?.join("\n") + "\n")
}

fn block(lines: &[String], old: &Value, new: &Value) -> Option<Lines> {
    let first = lines.iter().position(|line| is_content(line))?;
    let indent = indent_of(&lines[first]);
    // A list may stand at the same indent as the key that it belongs to.
    let opens = |line: &str| {
        is_content(line) && indent_of(line) == indent && is_item(line) == old.is_array()
    };
    let entries = lines[first..].chunk_by(|_, next| !opens(next)).map(|chunk| {
        let is_inside = |line: &String| is_content(line) || indent_of(line) > indent;
        let (body, after) = chunk.split_at(chunk.iter().rposition(is_inside).unwrap_or(0) + 1);
        Entry { body, after }
    });
    let entries: Vec<Entry<'_>> = entries.collect();
    let edited = match (old, new) {
        (Value::Object(old), Value::Object(new)) if !new.is_empty() => {
            members(&entries, indent, old, new)?
        }
        (Value::Array(old), Value::Array(new)) if !new.is_empty() && entries.len() == old.len() => {
            items(&entries, indent, old, new)?
        }
        _ => return None,
    };
    Some([&lines[..first], &edited, entries.last()?.after].concat())
}

/// Like [`items`], this leaves out what follows the last entry.
fn members(
    entries: &[Entry<'_>],
    indent: usize,
    old: &Map<String, Value>,
    new: &Map<String, Value>,
) -> Option<Lines> {
    let (mut lines, mut unwritten) = (Lines::new(), new.clone());
    for (index, entry) in entries.iter().enumerate() {
        let head = entry.body[0].trim();
        let (key, rest) = head.split_once(": ").or(head.strip_suffix(':').zip(Some("")))?;
        let key = key.trim_matches(['"', '\'']);
        match (old.get(key), unwritten.remove(key)) {
            (old, new) if old == new.as_ref() => lines.extend_from_slice(entry.body),
            (_, None) => {}
            (old, Some(new)) => {
                let nested = old.filter(|_| !is_content(rest));
                match nested.and_then(|old| block(&entry.body[1..], old, &new)) {
                    Some(nested) => lines.extend([&entry.body[..1], &nested].concat()),
                    None => lines.extend(print(&json!({key: new}), indent)?),
                }
            }
        }
        if index + 1 < entries.len() {
            lines.extend_from_slice(entry.after);
        }
    }
    if !unwritten.is_empty() {
        lines.extend(print(&unwritten.into(), indent)?);
    }
    Some(lines)
}

fn items(entries: &[Entry<'_>], indent: usize, old: &[Value], new: &[Value]) -> Option<Lines> {
    let mut lines = Lines::new();
    for (item, origin) in new.iter().zip(origins(old, new)) {
        let kept = origin.and_then(|origin| {
            let body = entries[origin].body;
            if old[origin] == *item {
                Some(body.to_vec())
            } else {
                edit_item(body, indent, &old[origin], item)
            }
        });
        lines.extend(kept.or_else(|| print(&json!([item]), indent))?);
        if let Some(origin) = origin.filter(|origin| origin + 1 < entries.len()) {
            lines.extend_from_slice(entries[origin].after);
        }
    }
    Some(lines)
}

/// With its dash taken off, an item is a block like any other.
fn edit_item(body: &[String], indent: usize, old: &Value, new: &Value) -> Option<Lines> {
    let mut lines = body.to_vec();
    lines[0] = lines[0].replacen('-', " ", 1);
    let mut lines = block(&lines, old, new)?;
    let first = lines.iter_mut().find(|line| is_content(line) && indent_of(line) > indent + 1)?;
    first.replace_range(indent..=indent, "-");
    Some(lines)
}

fn print(value: &Value, indent: usize) -> Option<Lines> {
    let text = serde_saphyr::to_string(value).ok()?;
    Some(text.lines().map(|line| format!("{:indent$}{line}", "")).collect())
}

fn indent_of(line: &str) -> usize {
    line.len() - line.trim_start_matches(' ').len()
}

fn is_content(line: &str) -> bool {
    let is_marker = is_start(line) || line.trim_end() == "..." || line.starts_with('%');
    !is_marker && !line.trim().is_empty() && !line.trim_start().starts_with('#')
}

fn is_item(line: &str) -> bool {
    line.trim() == "-" || line.trim_start().starts_with("- ")
}
