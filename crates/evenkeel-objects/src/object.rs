//! A Kubernetes object, and where it came from.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use evenkeel_core::registration::Labels;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use crate::kinds::Kind;

/// The annotation in which a client-side apply keeps a copy of what it applied.
pub const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// An object from a file or a cluster. It has no null members.
#[derive(Debug, Clone, Default)]
pub struct Object {
    /// The object.
    pub value: Value,
    /// Its file, if it came from one.
    pub file: Option<Arc<str>>,
    /// The lines of its outer fields, by JSON pointer.
    pub lines: BTreeMap<String, usize>,
    /// Where it is in its document, which may be a list, as a JSON pointer.
    pub place: String,
    /// Its pods' spec without the fields of the wrong type, once it has been found to have any.
    pub(crate) readable_pod: OnceLock<Value>,
}

/// Input that cannot be read.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{place}{}: {cause}", line.map(|line| format!(":{line}")).unwrap_or_default())]
pub struct BadInput {
    /// The file, or the object.
    pub place: String,
    /// The line in the file.
    pub line: Option<usize>,
    /// What is wrong, and the way out.
    pub cause: String,
}

impl Object {
    /// An object that was read from a cluster.
    pub fn live(value: Value) -> Self {
        Self { value, ..Self::default() }
    }

    /// The same object, in a file where `count` lines come before its text.
    pub(crate) fn after_lines(mut self, count: usize) -> Self {
        self.lines.values_mut().for_each(|line| *line += count);
        self
    }

    /// Whether `other` is this very object, and not just one like it.
    pub fn is(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
    }

    /// Its kind.
    pub fn kind(&self) -> &str {
        self.text("/kind")
    }

    /// Its row in the table of kinds.
    pub fn row(&self) -> Option<&'static Kind> {
        Kind::of(self.group(), self.kind())
    }

    /// Its API group, which is empty for the core one.
    pub fn group(&self) -> &str {
        self.text("/apiVersion").split_once('/').map_or("", |(group, _)| group)
    }

    /// Its name.
    pub fn name(&self) -> &str {
        self.text("/metadata/name")
    }

    /// Its namespace, or nothing if it names none.
    pub fn namespace(&self) -> &str {
        self.text("/metadata/namespace")
    }

    /// The value at a JSON pointer, or null.
    pub fn at(&self, pointer: &str) -> &Value {
        self.value.pointer(pointer).unwrap_or(&Value::Null)
    }

    /// The string at a JSON pointer, or nothing.
    pub fn text(&self, pointer: &str) -> &str {
        self.at(pointer).as_str().unwrap_or_default()
    }

    /// The items of the list at a JSON pointer.
    pub fn items(&self, pointer: &str) -> &[Value] {
        items(self.at(pointer))
    }

    /// The annotation with this key, if it is a string.
    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.at("/metadata/annotations")[key].as_str()
    }

    /// The string map at a JSON pointer.
    pub fn labels(&self, pointer: &str) -> Labels {
        let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        let members = self.at(pointer).as_object().into_iter().flatten();
        members.map(|(key, value)| (key.clone(), text(value))).collect()
    }

    /// What would make it again: itself, without what the API server has added.
    pub fn as_new(&self) -> Value {
        let kept = ["name", "namespace", "labels", "annotations"]
            .into_iter()
            .filter_map(|key| Some((key, self.at("/metadata").get(key)?.clone())));
        let mut members = self.value.as_object().cloned().unwrap_or_default();
        members.remove("status");
        members.insert("metadata".into(), kept.collect());
        members.into()
    }

    /// Its condition of this type, or null.
    pub fn condition(&self, kind: &str) -> &Value {
        let mut conditions = self.items("/status/conditions").iter();
        conditions.find(|condition| condition["type"] == kind).unwrap_or(&Value::Null)
    }

    /// As kubectl takes it: `kind/name`.
    pub fn reference(&self) -> String {
        format!("{}/{}", self.kind().to_lowercase(), self.name())
    }

    /// The line of the field at `pointer`, or of the nearest field around it.
    pub fn line_of(&self, mut pointer: &str) -> Option<usize> {
        loop {
            if let Some(&line) = self.lines.get(pointer) {
                return Some(line);
            }
            pointer = pointer.rsplit_once('/')?.0;
        }
    }

    /// Reads the field at `pointer` as a `T`, or names the part of it that has the wrong type.
    pub fn parse<'a, T: Deserialize<'a> + Default>(&'a self, pointer: &str) -> Result<T, BadInput> {
        let value = self.at(pointer);
        if value.is_null() {
            return Ok(T::default());
        }
        // serde would take a list for a struct's fields, in their order.
        if let Some(within) = list_in_a_list(value) {
            let pointer = format!("{pointer}{within}");
            let field = dotted(&pointer);
            return Err(self.refuse(
                &pointer,
                format!("{field} in {}: a list cannot be an item here", self.reference()),
            ));
        }
        serde_path_to_error::deserialize(value).map_err(|error| {
            let pointer = format!("{pointer}{}", pointer_of(error.path()));
            let field = dotted(&pointer);
            let cause = error.inner().to_string().replace("u16", "a port's number, with no quotes");
            let cause = cause.replace("u64", "a whole number, with no quotes");
            let cause =
                cause.replace("i64", "a whole number, with no quotes").replace("borrowed ", "");
            self.refuse(&pointer, format!("{field} in {}: {cause}", self.reference()))
        })
    }

    /// An error about the field at `pointer`.
    pub fn refuse(&self, pointer: &str, cause: impl Into<String>) -> BadInput {
        let place = self.file.as_deref().map_or_else(|| self.reference(), str::to_owned);
        BadInput { place, line: self.line_of(pointer), cause: cause.into() }
    }
}

pub(crate) fn pointer_of(path: &serde_path_to_error::Path) -> String {
    path.iter().map(|step| format!("/{step}").replace(['[', ']'], "")).collect()
}

/// Reads a list as the API server does, to which a null item, such as a bare `-`, is an empty one.
pub(crate) fn with_nulls<'a, D: Deserializer<'a>, T: Deserialize<'a> + Default>(
    list: D,
) -> Result<Vec<T>, D::Error> {
    Ok(Vec::<Option<T>>::deserialize(list)?.into_iter().map(Option::unwrap_or_default).collect())
}

/// The JSON pointer of the first list in `value` that is an item of another.
fn list_in_a_list(value: &Value) -> Option<String> {
    let in_items = items(value).iter().enumerate().find_map(|(at, item)| {
        let within = if item.is_array() { String::new() } else { list_in_a_list(item)? };
        Some(format!("/{at}{within}"))
    });
    let mut members = value.as_object().into_iter().flatten();
    in_items.or_else(|| {
        members.find_map(|(key, it)| list_in_a_list(it).map(|within| format!("/{key}{within}")))
    })
}

/// The field at a JSON pointer, as messages name it.
pub fn dotted(pointer: &str) -> String {
    pointer.trim_start_matches('/').replace('/', ".")
}

/// The items of a list. Anything else has none.
pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// The text of a string. Anything else has none.
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
