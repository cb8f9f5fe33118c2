//! JSON values one after another, as kubectl prints them. That is not YAML.

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;
use serde_json::value::RawValue;

use super::yaml;
use super::yaml::{MAX_ITEMS, MAX_NODES, Problem, TOO_MANY_ITEMS, TOO_MANY_NODES};
use crate::object::Object;

/// A list whose items are still text.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct List<'a> {
    kind: String,
    #[serde(default)]
    api_version: Value,
    #[serde(borrow)]
    items: Vec<&'a RawValue>,
}

/// The text of each value in such a stream, and then what follows the last.
pub(super) fn parts(text: &str) -> Option<Vec<&str>> {
    text.trim_start().starts_with(['{', '[']).then_some(())?;
    let mut stream = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
    let mut parts = Vec::new();
    let mut start = 0;
    while let Some(value) = stream.next() {
        value.ok()?;
        parts.push(&text[start..stream.byte_offset()]);
        start = stream.byte_offset();
    }
    parts.push(&text[start..]);
    Some(parts)
}

/// Holds valid JSON to the limits of YAML, before any of it is in memory as values.
pub(super) fn check_limits(text: &str) -> Result<(), Problem> {
    // The items so far in each list or map that is open.
    let mut open = Vec::new();
    let mut nodes = 0;
    let mut line = 1;
    let mut is_in_string = false;
    let mut bytes = text.bytes();
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' => _ = bytes.next(),
            b'"' => is_in_string = !is_in_string,
            _ if is_in_string => {}
            b'\n' => line += 1,
            b']' | b'}' => _ = open.pop(),
            // A key or a value follows each of these, unless a list or a map is empty.
            b'[' | b'{' | b',' | b':' => {
                nodes += 1;
                match (byte, open.last_mut()) {
                    (b',', Some(&mut MAX_ITEMS)) => {
                        return Err(Problem { line, cause: TOO_MANY_ITEMS.into() });
                    }
                    (b',', Some(items)) => *items += 1,
                    (b'[' | b'{', _) => open.push(1),
                    _ => {}
                }
                if nodes > MAX_NODES {
                    return Err(Problem { line, cause: TOO_MANY_NODES.into() });
                }
            }
            _ => {}
        }
    }
    Ok(())
}

/// The values in the `parts` of `text`, and for a list its items, each parsed only when asked for.
pub(super) fn objects<'a>(
    text: &'a str,
    parts: Vec<&'a str>,
) -> impl Iterator<Item = Result<Object, Problem>> {
    let sources = parts.into_iter().filter(|part| !part.trim().is_empty()).flat_map(|part| {
        let List { kind, api_version, items } = list_in(part).unwrap_or_default();
        let mut sources = Vec::from_iter(items.into_iter().map(RawValue::get));
        sources.extend(sources.is_empty().then_some(part));
        sources.into_iter().map(move |source| (source, kind.clone(), api_version.clone()))
    });
    let (mut counted_to, mut lines_before) = (0, 0);
    sources.map(move |(source, kind, api_version)| {
        let start = source.as_ptr().addr() - text.as_ptr().addr();
        lines_before += text[counted_to..start].matches('\n').count();
        counted_to = start;
        let mut object = parse(source)
            .map_err(|Problem { line, cause }| Problem { line: lines_before + line, cause })?;
        inherit(&mut object.value, &kind, &api_version);
        Ok(object.after_lines(lines_before))
    })
}

/// One value.
pub(super) fn parse(source: &str) -> Result<Object, Problem> {
    // The YAML parser knows lines, but refuses a few things that JSON allows.
    let problem = match yaml::parse(source) {
        Ok(mut parsed) => return Ok(parsed.pop().unwrap_or_default()),
        Err(problem) => problem,
    };
    let value = serde_json::from_str(source).map_err(|_| problem)?;
    Ok(Object { value, lines: [(String::new(), 1)].into(), ..Object::default() })
}

/// The items of a typed list leave out what the list has already said.
pub(super) fn inherit(item: &mut Value, list_kind: &str, api_version: &Value) {
    let kind = list_kind.strip_suffix("List").unwrap_or_default();
    if item.is_object() && item["kind"].is_null() && !kind.is_empty() {
        (item["kind"], item["apiVersion"]) = (kind.into(), api_version.clone());
    }
}

fn list_in(part: &str) -> Option<List<'_>> {
    if part.trim_start().starts_with('[') {
        return Some(List { items: serde_json::from_str(part).ok()?, ..List::default() });
    }
    serde_json::from_str::<List<'_>>(part).ok().filter(|list| list.kind.ends_with("List"))
}
