//! Changes some objects of a file, and leaves the rest of its bytes alone.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::Value;

use super::json;
use super::read::{decode, documents, read, unpack};
use super::yaml::{BOM, Problem, is_start};
use super::{function, nulls, splice, yaml};
use crate::object::{BadInput, Object};

/// A file of manifests, open for editing.
#[derive(Debug)]
pub struct Editor {
    /// Its objects, in order.
    pub objects: Vec<Arc<Object>>,
    parts: Vec<Part>,
    is_json: bool,
    has_bom: bool,
}

/// The text of one document.
#[derive(Debug)]
struct Part {
    text: String,
    /// More than one only where a bare CR ends the lines.
    values: Vec<Value>,
    /// One for each of its objects.
    places: Vec<Place>,
}

/// Which of a part's values holds an object, and where in that it is.
#[derive(Debug)]
struct Place {
    document: usize,
    pointer: String,
}

/// What to do to a file, by the index of each object.
#[derive(Debug, Default)]
pub struct Edits {
    /// The objects that change.
    pub changed: BTreeMap<usize, Value>,
    /// New objects, to go before the document that holds that one.
    pub before: BTreeMap<usize, Vec<Value>>,
}

impl Editor {
    /// Reads a file as [`read`] does.
    pub fn open(file: &str, bytes: &[u8]) -> Result<Self, BadInput> {
        let mut objects: Vec<_> = read(file, bytes)?.into_iter().map(Arc::new).collect();
        let refuse = |problem: Problem| problem.in_file(file);
        let text = &*decode(bytes).map_err(refuse)?;
        let json = json::parts(text);
        let is_json = json.is_some();
        let mut parts = Vec::new();
        for text in json.unwrap_or_else(|| yaml::parts(text)) {
            let mut part = Part { text: text.to_owned(), values: Vec::new(), places: Vec::new() };
            for (index, document) in documents(text).map_err(refuse)?.into_iter().enumerate() {
                part.values.push(document.value.clone());
                let mut within = Vec::new();
                unpack(document, &mut within)?;
                part.places.extend(
                    within
                        .into_iter()
                        .map(|object| Place { document: index, pointer: object.place }),
                );
            }
            parts.push(part);
        }
        if parts.iter().any(Part::is_for_a_function) {
            objects = function::with_references_resolved(&objects);
        }
        Ok(Self {
            objects,
            parts,
            is_json,
            has_bom: encoding_rs::Encoding::for_bom(bytes).is_some(),
        })
    }

    /// Whether it is what kustomize gives a function.
    pub fn is_for_a_function(&self) -> bool {
        self.parts.iter().any(Part::is_for_a_function)
    }

    /// The file with `edits`, as UTF-8.
    pub fn render(&self, edits: &Edits) -> String {
        let mut output = String::from_iter(self.has_bom.then_some(BOM));
        let mut first = 0;
        for part in &self.parts {
            let own = first..first + part.places.len();
            let same_endings = |text: String| {
                if part.text.contains("\r\n") { text.replace('\n', "\r\n") } else { text }
            };
            let added = edits.before.range(own.clone()).flat_map(|(_, objects)| objects);
            let (within, ahead): (Vec<_>, Vec<_>) = added.partition(|_| part.is_for_a_function());
            let mut added: String = ahead.into_iter().map(|object| self.print(object)).collect();
            if !added.is_empty() && !self.is_json && !part.text.lines().any(is_start) {
                added += "---\n";
            } else if !added.is_empty() && part.text.starts_with('%') {
                added += "...\n";
            }
            output += &same_endings(added);
            let mut values = None;
            for (index, object) in edits.changed.range(own.clone()) {
                let Place { document, pointer } = &part.places[index - first];
                let values = values.get_or_insert_with(|| part.values.clone());
                if let Some(old) = values[*document].pointer_mut(pointer) {
                    let original = std::mem::replace(old, object.clone());
                    nulls::restore(&original, old);
                }
            }
            for object in within {
                let values = values.get_or_insert_with(|| part.values.clone());
                values[0]["items"]
                    .as_array_mut()
                    .into_iter()
                    .for_each(|it| it.push(object.clone()));
            }
            match values {
                Some(values) => output += &same_endings(self.rewrite(part, &values)),
                None => output += &part.text,
            }
            first = own.end;
        }
        output
    }

    fn rewrite(&self, part: &Part, values: &[Value]) -> String {
        let text = part.text.replace("\r\n", "\n").replace(BOM, "");
        if let ([old], [new], false) = (&part.values[..], values, self.is_json)
            && let Some(spliced) = splice::document(&text, old, new).filter(|text| says(text, new))
        {
            return spliced;
        }
        values.iter().filter(|value| !value.is_null()).map(|value| self.print(value)).collect()
    }

    fn print(&self, value: &Value) -> String {
        if self.is_json { format!("\n{value:#}\n") } else { format!("---\n{}", to_yaml(value)) }
    }
}

impl Part {
    /// A function must answer with one such list.
    fn is_for_a_function(&self) -> bool {
        matches!(&self.values[..], [only] if only["kind"] == "ResourceList")
    }
}

/// `value` as YAML that kubectl reads the same.
pub fn to_yaml(value: &Value) -> String {
    // JSON is YAML too, and quotes everything.
    let yaml = serde_saphyr::to_string(value).ok().filter(|text| says(text, value));
    yaml.unwrap_or_else(|| format!("{value:#}\n"))
}

/// Whether kubectl reads `text` as `value`.
fn says(text: &str, value: &Value) -> bool {
    documents(text).is_ok_and(|read| matches!(&read[..], [only] if only.value == *value))
}
