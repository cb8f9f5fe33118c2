//! From the bytes of a file to its objects.

use std::borrow::Cow;
use std::sync::Arc;

use serde_json::Value;

use super::yaml::{BOM, Problem};
use super::{json, nulls, yaml};
use crate::object::{BadInput, Object, items};

/// The largest file. The largest install manifests are a few megabytes.
pub const MAX_BYTES: usize = 64 << 20;

pub(crate) const TEMPLATE: &str =
    "this is an unrendered template: render it first, with helm template or the like";

/// The objects in a file of YAML or JSON, in UTF-8 or UTF-16. Lists are unpacked, and documents
/// that are no Kubernetes objects are skipped.
pub fn read(file: &str, bytes: &[u8]) -> Result<Vec<Object>, BadInput> {
    read_with(file, bytes, |object| object)
}

/// As [`read`], but keeps only what `reduce` leaves of each object. An object in memory is many times
/// the size of its text, so only one document, or one item of a JSON list, is held whole at a time.
pub fn read_with<T>(file: &str, bytes: &[u8], reduce: fn(Object) -> T) -> Result<Vec<T>, BadInput> {
    check_size(file, bytes)?;
    let text = decode(bytes).map_err(|problem| problem.in_file(file))?;
    let text = plain_lines(&text);
    let name = Arc::<str>::from(file);
    let mut objects = Vec::new();
    let mut keep = |mut document: Object| {
        nulls::remove(&mut document.value);
        let mut within = Vec::new();
        unpack(Object { file: Some(name.clone()), ..document }, &mut within)?;
        objects.extend(within.into_iter().map(reduce));
        Ok::<_, BadInput>(())
    };
    let json = json::parts(&text);
    let is_json = json.is_some();
    let parts = json.unwrap_or_else(|| yaml::parts(&text));
    // One part more may stand before the first document, or after the last.
    if parts.len() > yaml::MAX_ITEMS + 1 {
        return Err(BadInput {
            place: file.to_owned(),
            line: None,
            cause: yaml::TOO_MANY_ITEMS.into(),
        });
    }
    if is_json {
        json::check_limits(&text).map_err(|problem| problem.in_file(file))?;
        for document in json::objects(&text, parts) {
            keep(document.map_err(|problem| problem.in_file(file))?)?;
        }
        return Ok(objects);
    }
    let mut lines_before = 0;
    let mut size = Size::default();
    for part in parts {
        let refuse =
            |Problem { line, cause }| Problem { line: lines_before + line, cause }.in_file(file);
        for document in yaml_documents(part).map_err(refuse)? {
            size.add(&document.value);
            size.check().map_err(|cause| refuse(Problem { line: 1, cause: cause.into() }))?;
            keep(document.after_lines(lines_before))?;
        }
        lines_before += part.matches('\n').count();
    }
    Ok(objects)
}

/// The one map in a file of settings, which need be no Kubernetes object. Unlike kubectl, it refuses a
/// key that stands twice, and keeps nulls.
pub fn read_settings(file: &str, bytes: &[u8]) -> Result<Object, BadInput> {
    check_size(file, bytes)?;
    let text = decode(bytes).map_err(|problem| problem.in_file(file))?;
    let mut found = documents(&text).map_err(|problem| problem.in_file(file))?;
    found.retain(|document| !document.value.is_null());
    let Some(document) = found.pop().filter(|it| found.is_empty() && it.value.is_object()) else {
        let cause = "it must hold one YAML document, with keys and their values".into();
        return Err(BadInput { place: file.to_owned(), line: None, cause });
    };
    yaml::check_unique_keys(&plain_lines(&text)).map_err(|problem| problem.in_file(file))?;
    Ok(Object { file: Some(file.into()), ..document })
}

fn check_size(file: &str, bytes: &[u8]) -> Result<(), BadInput> {
    if bytes.len() > MAX_BYTES {
        let cause = format!("it is over the limit of {} MiB: split it", MAX_BYTES >> 20);
        return Err(BadInput { place: file.to_owned(), line: None, cause });
    }
    Ok(())
}

/// A field by which a kustomization changes or adds to the resources that it lists.
pub fn transformer_in(kustomization: &[u8]) -> Option<String> {
    let documents = documents(&decode(kustomization).ok()?).ok()?;
    let fields = documents.first()?.value.as_object()?.iter();
    let mut set = fields.filter(|(_, value)| !value.is_null()).map(|(key, _)| key);
    set.find(|key| !["apiVersion", "kind", "metadata", "resources"].contains(&key.as_str()))
        .cloned()
}

/// The documents in `text`, with their lists still packed and their nulls still in.
pub(super) fn documents(text: &str) -> Result<Vec<Object>, Problem> {
    let text = plain_lines(text);
    match json::parts(&text) {
        Some(parts) => {
            parts.into_iter().filter(|part| !part.trim().is_empty()).map(json::parse).collect()
        }
        None => yaml_documents(&text),
    }
}

fn yaml_documents(text: &str) -> Result<Vec<Object>, Problem> {
    yaml::parse(text).map_err(|problem| match template_near(text, problem.line) {
        Some(line) => Problem { line, cause: TEMPLATE.into() },
        None => problem,
    })
}

/// What a file's documents come to, with their aliases expanded.
#[derive(Default)]
struct Size {
    /// About how long they are as text.
    bytes: usize,
    nodes: usize,
}

impl Size {
    fn add(&mut self, value: &Value) {
        self.bytes += 1 + value.as_str().map_or(0, str::len);
        self.nodes += 1;
        items(value).iter().for_each(|item| self.add(item));
        for (key, member) in value.as_object().into_iter().flatten() {
            self.bytes += key.len();
            self.nodes += 1;
            self.add(member);
        }
    }

    fn check(&self) -> Result<(), &'static str> {
        if self.bytes > yaml::MAX_TEXT {
            return Err(yaml::TOO_MANY_ALIASES);
        }
        if self.nodes > yaml::MAX_NODES { Err(yaml::TOO_MANY_NODES) } else { Ok(()) }
    }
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

/// Files that were joined have a byte-order mark at the start of each. The parser wants a space
/// between a marker and its comment, and kubectl does not.
fn plain_lines(text: &str) -> Cow<'_, str> {
    if !text.contains(['\r', BOM]) && !text.contains("---#") {
        return text.into();
    }
    let text = format!("\n{text}").replace("\r\n", "\n").replace('\r', "\n");
    text.replace("\n\u{feff}", "\n").replace("\n---#", "\n--- #").split_off(1).into()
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
    let (kind, api_version) = (document.kind().to_owned(), document.at("/apiVersion").clone());
    let Some(Value::Array(items)) = document.value.pointer_mut(list).map(Value::take) else {
        return Ok(());
    };
    for (index, mut value) in items.into_iter().enumerate().filter(|(_, item)| item.is_object()) {
        json::inherit(&mut value, &kind, &api_version);
        let place = format!("{list}/{index}");
        let within = document.lines.range(place.clone()..format!("{place}0"));
        let lines = within.map(|(pointer, &line)| (pointer[place.len()..].to_owned(), line));
        let mut lines: std::collections::BTreeMap<_, _> = lines.collect();
        lines.extend(document.line_of(&place).map(|line| (String::new(), line)));
        let place = format!("{}{place}", document.place);
        unpack(
            Object { file: document.file.clone(), lines, place, ..Object::live(value) },
            objects,
        )?;
    }
    Ok(())
}
