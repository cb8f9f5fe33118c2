//! From the bytes of a file to its objects.

use std::borrow::Cow;
use std::sync::Arc;

use serde::de::IgnoredAny;
use serde_json::Value;

use super::yaml;
use super::yaml::Problem;
use crate::object::{BadInput, Object};

/// The largest file. The largest install manifests are a few megabytes.
pub const MAX_BYTES: usize = 64 << 20;

pub(crate) const TEMPLATE: &str =
    "this is an unrendered template: render it first, with helm template or the like";

/// The objects in a file of YAML or JSON, in UTF-8 or UTF-16. Lists are unpacked, and documents
/// that are no Kubernetes objects are skipped.
pub fn read(file: &str, bytes: &[u8]) -> Result<Vec<Object>, BadInput> {
    if bytes.len() > MAX_BYTES {
        let cause = format!("it is over the limit of {} MiB: split it", MAX_BYTES >> 20);
        return Err(BadInput { place: file.to_owned(), line: None, cause });
    }
    let text = decode(bytes).map_err(|problem| problem.in_file(file))?;
    let documents = documents(&text).map_err(|problem| problem.in_file(file))?;
    let (file, mut objects) = (Arc::<str>::from(file), Vec::new());
    for document in documents {
        unpack(Object { file: Some(file.clone()), ..document }, &mut objects)?;
    }
    Ok(objects)
}

pub(super) fn documents(text: &str) -> Result<Vec<Object>, Problem> {
    let text = plain_lines(text);
    let documents = json_stream(&text).map_or_else(|| yaml::parse(&text), Ok);
    documents.map_err(|problem| match template_near(&text, problem.line) {
        Some(line) => Problem { line, cause: TEMPLATE.into() },
        None => problem,
    })
}

/// UTF-8, unless a byte-order mark says UTF-16. The mark is left out.
pub(super) fn decode(bytes: &[u8]) -> Result<Cow<'_, str>, Problem> {
    let (text, _, is_damaged) = encoding_rs::UTF_8.decode(bytes);
    // No manifest holds a NUL, and the YAML parser would take one for the end.
    match text.find(|c| c == '\0' || (is_damaged && c == char::REPLACEMENT_CHARACTER)) {
        Some(at) => Err(Problem {
            line: text[..at].matches('\n').count() + 1,
            cause: "this is not UTF-8, or UTF-16 with a byte-order mark: save it as UTF-8".into(),
        }),
        None => Ok(text),
    }
}

/// Files that were joined have a byte-order mark at the start of each.
fn plain_lines(text: &str) -> Cow<'_, str> {
    match text.contains(['\r', '\u{feff}']) {
        true => {
            let text =
                text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
            text.replace("\n\u{feff}", "\n").into()
        }
        false => text.into(),
    }
}

/// JSON values one after another, as kubectl prints them. That is not YAML.
fn json_stream(text: &str) -> Option<Vec<Object>> {
    let (mut documents, mut lines_before) = (Vec::new(), 0);
    for source in json_parts(text)?.into_iter().filter(|part| !part.trim().is_empty()) {
        // The YAML parser knows lines, but refuses a few things that JSON allows.
        let mut document = match yaml::parse(source).ok().and_then(|mut parsed| parsed.pop()) {
            Some(document) => document,
            None => {
                let value =
                    evenkeel_core::patch::without_nulls(&serde_json::from_str(source).ok()?);
                Object { value, lines: [(String::new(), 1)].into(), ..Object::default() }
            }
        };
        document.lines.values_mut().for_each(|line| *line += lines_before);
        documents.push(document);
        lines_before += source.matches('\n').count();
    }
    Some(documents)
}

/// The text of each value in such a stream, and then what follows the last.
pub(super) fn json_parts(text: &str) -> Option<Vec<&str>> {
    text.trim_start().starts_with(['{', '[']).then_some(())?;
    let mut stream = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
    let (mut parts, mut start) = (Vec::new(), 0);
    while let Some(value) = stream.next() {
        value.ok()?;
        parts.push(&text[start..stream.byte_offset()]);
        start = stream.byte_offset();
    }
    parts.push(&text[start..]);
    Some(parts)
}

/// A parser trips over a template action on its line, or soon after it.
fn template_near(text: &str, line: usize) -> Option<usize> {
    let nearby = (1..).zip(text.lines()).take(line).skip(line.saturating_sub(3));
    let mut actions = nearby.filter(|(_, text)| text.contains("{{") && text.contains("}}"));
    actions.find(|(_, text)| !text.trim_start().starts_with('#')).map(|(line, _)| line)
}

pub(super) fn unpack(mut document: Object, objects: &mut Vec<Object>) -> Result<(), BadInput> {
    let list = match &document.value {
        Value::Array(_) => "",
        value if document.kind().ends_with("List") && value["items"].is_array() => "/items",
        _ if document.kind().is_empty() => return Ok(()),
        _ => {
            // In quotes, a template is valid YAML.
            let mut names = ["/metadata/name", "/metadata/namespace"].into_iter();
            if let Some(field) = names.find(|field| document.text(field).contains("{{")) {
                return Err(document.refuse(field, TEMPLATE));
            }
            objects.push(document);
            return Ok(());
        }
    };
    let item_kind = document.kind().strip_suffix("List").unwrap_or_default().to_owned();
    let Some(Value::Array(items)) = document.value.pointer_mut(list).map(Value::take) else {
        return Ok(());
    };
    for (index, mut value) in items.into_iter().enumerate().filter(|(_, item)| item.is_object()) {
        // The items of a typed list leave out what the list has already said.
        if value["kind"].is_null() && !item_kind.is_empty() {
            (value["kind"], value["apiVersion"]) =
                (item_kind.clone().into(), document.at("/apiVersion").clone());
        }
        let place = format!("{list}/{index}");
        let within = document.lines.range(place.clone()..format!("{place}0"));
        let lines = within.map(|(pointer, &line)| (pointer[place.len()..].to_owned(), line));
        let mut lines: std::collections::BTreeMap<_, _> = lines.collect();
        lines.extend(document.line_of(&place).map(|line| (String::new(), line)));
        let place = format!("{}{place}", document.place);
        unpack(Object { value, file: document.file.clone(), lines, place }, objects)?;
    }
    Ok(())
}
