//! A node of a schema, and how the API server prunes and defaults by it.

use std::collections::BTreeMap;
use std::sync::OnceLock;

use regex::Regex;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

/// What every resource has, whatever its schema says.
pub(crate) const RESOURCE_FIELDS: [&str; 3] = ["apiVersion", "kind", "metadata"];

/// One node of a schema.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Schema {
    #[serde(rename = "type")]
    pub(crate) kind: String,
    pub(crate) format: String,
    pub(crate) nullable: bool,
    pub(crate) default: Option<Value>,
    #[serde(rename = "enum")]
    pub(crate) choices: Vec<Value>,

    pub(crate) minimum: Option<f64>,
    pub(crate) maximum: Option<f64>,
    pub(crate) exclusive_minimum: bool,
    pub(crate) exclusive_maximum: bool,
    pub(crate) multiple_of: Option<f64>,
    /// Of characters, items or members, whichever it has.
    #[serde(rename = "minLength", alias = "minItems", alias = "minProperties")]
    pub(crate) fewest: usize,
    #[serde(rename = "maxLength", alias = "maxItems", alias = "maxProperties")]
    pub(crate) most: Option<usize>,
    pub(crate) pattern: Option<Pattern>,

    pub(crate) properties: BTreeMap<String, Schema>,
    pub(crate) required: Vec<String>,
    #[serde(rename = "additionalProperties", deserialize_with = "schema_or_bool")]
    pub(crate) values: Option<Box<Schema>>,
    pub(crate) items: Option<Box<Schema>>,

    pub(crate) all_of: Vec<Schema>,
    pub(crate) any_of: Vec<Schema>,
    pub(crate) one_of: Vec<Schema>,
    pub(crate) not: Option<Box<Schema>>,

    #[serde(rename = "x-kubernetes-int-or-string")]
    pub(crate) is_int_or_string: bool,
    #[serde(rename = "x-kubernetes-preserve-unknown-fields")]
    pub(crate) is_open: bool,
    #[serde(rename = "x-kubernetes-embedded-resource")]
    pub(crate) is_resource: bool,
    #[serde(rename = "x-kubernetes-list-type")]
    pub(crate) list_type: String,
    #[serde(rename = "x-kubernetes-list-map-keys")]
    pub(crate) list_keys: Vec<String>,
    #[serde(rename = "x-kubernetes-map-type")]
    pub(crate) map_type: String,
    #[cfg(feature = "cel")]
    #[serde(rename = "x-kubernetes-validations")]
    pub(crate) rules: Vec<super::rule::Rule>,
}

/// A regular expression, compiled when it is first needed.
#[derive(Debug, Deserialize)]
#[serde(from = "String")]
pub(crate) struct Pattern {
    pub source: String,
    compiled: OnceLock<Option<Regex>>,
}

impl Schema {
    /// One that takes anything, and prunes nothing.
    pub fn open() -> Self {
        Self { is_open: true, ..Self::default() }
    }

    /// Whether `value` is the default of any field within it.
    pub fn has_default(&self, value: &Value) -> bool {
        let parts = self.items.iter().chain(&self.values).map(Box::as_ref);
        self.default.as_ref() == Some(value)
            || parts.chain(self.properties.values()).any(|part| part.has_default(value))
    }

    /// Has each list that preserves unknown fields do so in its items too, as the API server does.
    pub(crate) fn open_items(&mut self) {
        if let Some(items) = &mut self.items {
            items.is_open |= self.is_open;
        }
        let parts = self.items.iter_mut().chain(&mut self.values).map(Box::as_mut);
        parts.chain(self.properties.values_mut()).for_each(Self::open_items);
    }

    /// The schema of the member `key`. A resource's own fields have none.
    pub(crate) fn member(&self, key: &str) -> Option<&Self> {
        let is_own = self.is_resource && RESOURCE_FIELDS.contains(&key);
        self.properties.get(key).or(self.values.as_deref()).filter(|_| !is_own)
    }

    /// The path of the member `key`. The keys of a map are data, so they are all `*`.
    pub(crate) fn path_to(&self, parent: &str, key: &str) -> String {
        let is_named = self.properties.contains_key(key)
            || (self.is_resource && RESOURCE_FIELDS.contains(&key));
        let step = if is_named { key } else { "*" };
        if parent.is_empty() { step.into() } else { format!("{parent}.{step}") }
    }

    /// The path of a field of `value` that has the wrong type.
    pub fn misfit(&self, value: &Value, path: &str) -> Option<String> {
        match value {
            Value::Null => None,
            _ if !self.has_type_of(value) => Some(path.into()),
            Value::Object(members) => members
                .iter()
                .find_map(|(key, it)| self.member(key)?.misfit(it, &self.path_to(path, key))),
            Value::Array(items) => {
                items.iter().find_map(|it| self.items.as_ref()?.misfit(it, &format!("{path}[*]")))
            }
            _ => None,
        }
    }

    pub(super) fn has_type_of(&self, value: &Value) -> bool {
        // Go reads any other number as a float.
        let is_whole = value.is_i64()
            || value.as_f64().is_some_and(|number| number.fract() == 0.0 && number.abs() < 9e15);
        match self.kind.as_str() {
            _ if self.is_int_or_string => is_whole || value.is_string(),
            "object" => value.is_object(),
            "array" => value.is_array(),
            "string" => value.is_string(),
            "boolean" => value.is_boolean(),
            "integer" => is_whole,
            "number" => value.is_number(),
            _ => true,
        }
    }

    /// What no other item of this list may share with `item`.
    pub(crate) fn identity_of(&self, item: &Value) -> Option<Value> {
        match self.list_type.as_str() {
            "set" => Some(item.clone()),
            "map" => Some(
                self.list_keys
                    .iter()
                    .filter_map(|key| Some((key, item.get(key)?.clone())))
                    .collect(),
            ),
            _ => None,
        }
    }

    /// Whether it is a `resource.Quantity`, as controller-gen writes those.
    pub(crate) fn is_quantity(&self) -> bool {
        self.pattern.as_ref().is_some_and(|pattern| pattern.source.contains("[KMGTPE]i"))
    }

    /// Whether `key` may be in an object although it has no schema.
    pub(crate) fn leaves_alone(&self, key: &str) -> bool {
        self.is_open || (self.is_resource && RESOURCE_FIELDS.contains(&key))
    }
}

impl Pattern {
    /// Nothing, if it is in a dialect that only Go reads.
    pub fn matches(&self, text: &str) -> Option<bool> {
        Some(self.compiled.get_or_init(|| Regex::new(&self.source).ok()).as_ref()?.is_match(text))
    }
}

impl From<String> for Pattern {
    fn from(source: String) -> Self {
        Self { source, compiled: OnceLock::new() }
    }
}

fn schema_or_bool<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Box<Schema>>, D::Error> {
    match Value::deserialize(from)? {
        // It takes any value, but has no fields, and so an object in it is emptied.
        Value::Bool(allows) => {
            Ok(allows.then(|| Box::new(Schema { nullable: true, ..Schema::default() })))
        }
        schema => Deserialize::deserialize(&schema).map_err(serde::de::Error::custom),
    }
}
