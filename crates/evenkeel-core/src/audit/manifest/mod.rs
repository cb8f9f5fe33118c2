//! Reads manifests as people have them.

mod editor;
mod splice;
mod yaml;

use std::borrow::Cow;
use std::sync::Arc;

use serde::de::IgnoredAny;
use serde_json::Value;

pub use self::editor::{Editor, Edits};
use super::{BadInput, Object};

/// The largest file. The largest install manifests are a few megabytes.
pub const MAX_BYTES: usize = 64 << 20;

pub(super) const TEMPLATE: &str =
    "this is an unrendered template: render it first, with helm template or the like";

/// The line, and what is wrong there.
type Problem = (usize, String);

/// The objects in a file of YAML or JSON, in UTF-8 or UTF-16. Lists are unpacked, and documents
/// that are no Kubernetes objects are skipped.
pub fn read(file: &str, bytes: &[u8]) -> Result<Vec<Object>, BadInput> {
    let refuse = |line, cause| BadInput { place: file.to_owned(), line, cause };
    if bytes.len() > MAX_BYTES {
        return Err(refuse(
            None,
            format!("it is over the limit of {} MiB: split it", MAX_BYTES >> 20),
        ));
    }
    let text = decode(bytes).map_err(|(line, cause)| refuse(Some(line), cause))?;
    let documents = documents(&text).map_err(|(line, cause)| refuse(Some(line), cause))?;
    let (file, mut objects) = (Arc::<str>::from(file), Vec::new());
    for document in documents {
        unpack(Object { file: Some(file.clone()), ..document }, &mut objects)?;
    }
    Ok(objects)
}

fn documents(text: &str) -> Result<Vec<Object>, Problem> {
    let text = plain_lines(text);
    let documents = json_stream(&text).map_or_else(|| yaml::parse(&text), Ok);
    documents.map_err(|(line, cause)| match template_near(&text, line) {
        Some(line) => (line, TEMPLATE.into()),
        None => (line, cause),
    })
}

fn decode(bytes: &[u8]) -> Result<Cow<'_, str>, Problem> {
    let unit: fn([u8; 2]) -> u16 = match bytes {
        [0xff, 0xfe, ..] | [1..=0x7f, 0, ..] => u16::from_le_bytes,
        [0xfe, 0xff, ..] | [0, 1..=0x7f, ..] => u16::from_be_bytes,
        _ => {
            return str::from_utf8(bytes).map(Cow::from).map_err(|error| {
                let breaks = bytes[..error.valid_up_to()].iter().filter(|&&byte| byte == b'\n');
                (breaks.count() + 1, "this is not UTF-8 or UTF-16 text: save it as UTF-8".into())
            });
        }
    };
    let (units, odd) = bytes.as_chunks::<2>();
    let text = char::decode_utf16(units.iter().copied().map(unit)).collect::<Result<String, _>>();
    let whole = text.ok().filter(|_| odd.is_empty());
    whole.map(Cow::from).ok_or((1, "this is damaged UTF-16: save it as UTF-8".into()))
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
                let value = crate::patch::without_nulls(&serde_json::from_str(source).ok()?);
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
fn json_parts(text: &str) -> Option<Vec<&str>> {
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

fn unpack(mut document: Object, objects: &mut Vec<Object>) -> Result<(), BadInput> {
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
