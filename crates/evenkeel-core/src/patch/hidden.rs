//! Finds the bools and numbers that a type leaves out at some value, as `skip_serializing_if` does.
//!
//! The type is decoded twice from a source that has every field which it asks for: once with `false` and 0
//! everywhere, and once with `true` and 1. What only one of the two encodes is hidden.

use std::collections::BTreeSet;

use serde::de::value::{Error, MapDeserializer, SeqDeserializer, StrDeserializer};
use serde::de::{DeserializeOwned, Error as _, IntoDeserializer, Visitor};
use serde::{Deserializer, Serialize, forward_to_deserialize_any};
use serde_json::Value;

use super::filled_in::filled_in;

/// The most fields that may refuse their made-up value, as a time refuses an empty string.
const MOST_REFUSALS: usize = 500;

/// The paths of the fields that `T` hides. A struct with `#[serde(flatten)]` does not tell its fields.
pub fn hidden<T: DeserializeOwned + Serialize>() -> Vec<String> {
    let mut refused = BTreeSet::new();
    while refused.len() < MOST_REFUSALS {
        match [false, true].map(|is_set| filled::<T>(is_set, &refused)) {
            [Ok(zeros), Ok(ones)] => {
                return [filled_in(&zeros, &ones), filled_in(&ones, &zeros)].concat();
            }
            [Err(path), _] | [_, Err(path)] => {
                if !refused.insert(path) {
                    break;
                }
            }
        }
    }
    Vec::new()
}

/// A `T` with all but the `refused` fields, or the path of one more that it refuses.
fn filled<T: DeserializeOwned + Serialize>(
    is_set: bool,
    refused: &BTreeSet<String>,
) -> Result<Value, String> {
    let source = Source { path: String::new(), is_set, refused, within: Vec::new() };
    let value: T = serde_path_to_error::deserialize(source).map_err(|it| it.path().to_string())?;
    serde_json::to_value(value).map_err(|_| String::new())
}

/// Makes up whatever a type asks for.
#[derive(Clone)]
struct Source<'a> {
    path: String,
    is_set: bool,
    refused: &'a BTreeSet<String>,
    /// The structs that it is inside, so that a recursive type ends.
    within: Vec<(&'static str, &'static [&'static str])>,
}

impl Source<'_> {
    fn child(&self, step: &str) -> Option<Self> {
        let path = format!("{}{step}", self.path).trim_start_matches('.').to_owned();
        (!self.refused.contains(&path)).then(|| Self { path, ..self.clone() })
    }
}

impl<'de> IntoDeserializer<'de, Error> for Source<'_> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

impl<'de> Deserializer<'de> for Source<'_> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_u64(self.is_set.into())
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_bool(self.is_set)
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_str("")
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_str("")
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_some(self)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &str,
        visitor: V,
    ) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_seq(SeqDeserializer::new(self.child("[0]").into_iter()))
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_map(MapDeserializer::new(std::iter::empty::<(&str, Self)>()))
    }

    fn deserialize_struct<V: Visitor<'de>>(
        mut self,
        name: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        if self.within.contains(&(name, fields)) {
            return Err(Error::custom("it holds itself"));
        }
        self.within.push((name, fields));
        let members = fields.iter().filter_map(|key| Some((*key, self.child(&format!(".{key}"))?)));
        visitor.visit_map(MapDeserializer::new(members))
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        visitor.visit_enum(StrDeserializer::new(variants.first().copied().unwrap_or_default()))
    }

    forward_to_deserialize_any! {
        i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char bytes byte_buf unit unit_struct tuple
        tuple_struct identifier ignored_any
    }
}
