//! Finds the bools and numbers that a type leaves out at some value, as `skip_serializing_if` does.
//!
//! The type is decoded twice from a source that has every field which it asks for: once with `false` and 0
//! everywhere, and once with `true` and 1. What only one of the two encodes is hidden.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};

use serde::de::value::{Error, MapDeserializer, SeqDeserializer, StrDeserializer};
use serde::de::{DeserializeOwned, Error as _, IntoDeserializer, Visitor};
use serde::{Deserializer, Serialize, forward_to_deserialize_any};
use serde_json::Value;

use super::filled_in::filled_in;

/// A field that refuses its value is tried with the next of these, and after the last is left out.
const TEXTS: [&str; 5] = ["a", "2000-01-01T00:00:00Z", "1", "1s", "192.0.2.1"];

const MOST_REFUSALS: usize = 5000;
const MOST_DEPTH: usize = 64;

/// By path, how often a field has been refused.
type Refusals = BTreeMap<String, usize>;

/// The paths of the fields that `T` hides. A struct with `#[serde(flatten)]` does not tell its fields, and
/// nor does an untagged enum.
pub fn hidden<T: DeserializeOwned + Serialize>() -> Vec<String> {
    let mut refusals = Refusals::new();
    for _ in 0..MOST_REFUSALS {
        let both =
            filled::<T>(false, &refusals).and_then(|it| Ok((it, filled::<T>(true, &refusals)?)));
        match both {
            Ok((zeros, ones)) => {
                return [filled_in(&zeros, &ones), filled_in(&ones, &zeros)].concat();
            }
            Err(path) if path.is_empty() => break,
            Err(path) => *refusals.entry(path).or_default() += 1,
        }
    }
    Vec::new()
}

/// A `T` with made-up values, or the path of the last one that it was offered before it failed.
fn filled<T: DeserializeOwned + Serialize>(
    is_set: bool,
    refusals: &Refusals,
) -> Result<Value, String> {
    let last = RefCell::default();
    let (path, within) = (String::new(), Vec::new());
    let source = Source { path, text: TEXTS[0], depth: 0, within, is_set, refusals, last: &last };
    // The type is the user's, and may count on what only real objects have.
    let decode = AssertUnwindSafe(|| serde_json::to_value(T::deserialize(source).ok()?).ok());
    catch_unwind(decode).ok().flatten().ok_or_else(|| last.take())
}

/// Makes up whatever a type asks for.
#[derive(Clone)]
struct Source<'a> {
    path: String,
    text: &'static str,
    depth: usize,
    /// The structs that it is inside, so that a recursive type ends soon.
    within: Vec<(&'static str, &'static [&'static str])>,
    is_set: bool,
    refusals: &'a Refusals,
    last: &'a RefCell<String>,
}

impl Source<'_> {
    /// The value of a field or an item, unless that is left out.
    fn child(&self, step: &str) -> Option<Self> {
        let path = format!("{}{step}", self.path);
        let text = TEXTS.get(self.refusals.get(&path).copied().unwrap_or(0))?;
        let child = Self { path, text, ..self.clone().deeper().ok()? };
        self.last.replace(child.path.clone());
        Some(child)
    }

    fn deeper(self) -> Result<Self, Error> {
        if self.depth == MOST_DEPTH {
            return Err(Error::custom("it is too deep"));
        }
        Ok(Self { depth: self.depth + 1, ..self })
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
        visitor.visit_str(self.text)
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_str(self.text)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_some(self.deeper()?)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &str,
        visitor: V,
    ) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self.deeper()?)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_seq(SeqDeserializer::new(self.child("[0]").into_iter()))
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_map(MapDeserializer::new(self.child(".*").map(|it| ("*", it)).into_iter()))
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
