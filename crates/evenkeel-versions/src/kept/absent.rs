//! Keeps what is absent from an object absent through types that must have a value for it.
//!
//! Server-side apply converts objects with fields cut out, and takes any field that comes back for one
//! that is still wanted. So such an object is converted twice, with other values for what it lacks.
//! What then differs has come from those, and is left out.

use evenkeel_core::patch::is_zero;
use serde_json::{Map, Value};

use crate::placeholder::placeholder;
use crate::schema::Schema;

/// How many levels of absent objects are made up. Some schemas have tens of thousands of fields.
const DEPTH: usize = 3;

/// Makes up values for the optional fields that an object lacks.
pub(super) struct Filler {
    pub which: Fill,
    /// The defaults of those that it has filled.
    pub defaults: Vec<Value>,
}

/// Which of them.
#[derive(Clone, Copy)]
pub(super) enum Fill {
    All,
    /// Those that serde does not read as `None`. A conversion may refuse a made-up value in the others.
    NotNullable,
    ListsWithDefaults,
}

impl Filler {
    pub fn filled(&mut self, schema: &Schema, object: &Value) -> Value {
        let mut filled = object.clone();
        self.fill_to(DEPTH, schema, &mut filled);
        filled
    }

    fn fill_to(&mut self, depth: usize, schema: &Schema, value: &mut Value) {
        for (each, items) in schema.items.iter().zip(value.as_array_mut()) {
            items.iter_mut().for_each(|item| self.fill_to(depth, each, item));
        }
        let Some(members) = value.as_object_mut() else { return };
        for (key, member) in members.iter_mut() {
            schema.member(key).into_iter().for_each(|field| self.fill_to(depth, field, member));
        }
        if depth == 0 || !schema.one_of.is_empty() {
            return;
        }
        for (key, field) in &schema.properties {
            let is_wanted = match self.which {
                Fill::All => true,
                Fill::NotNullable => !field.nullable,
                Fill::ListsWithDefaults => field.items.is_some() && field.default.is_some(),
            };
            if is_wanted && !members.contains_key(key) && schema.member(key).is_some() {
                self.defaults.extend(field.default.clone());
                members.extend(self.make(depth - 1, field).map(|value| (key.clone(), value)));
            }
        }
    }

    /// A value that is neither a zero nor the default.
    fn make(&mut self, depth: usize, schema: &Schema) -> Option<Value> {
        if let Some(each) = &schema.items {
            return Some(vec![self.make(depth, each)?].into());
        }
        if let Some(each) = &schema.values {
            return Some(Map::from_iter([("a".into(), self.make(depth, each)?)]).into());
        }
        let variants = [true, false].map(|variant| {
            let mut value = Value::Null;
            placeholder(schema, &mut value, variant);
            value
        });
        let mut value = variants.into_iter().find(|it| Some(it) != schema.default.as_ref())?;
        if let Some(members) = value.as_object_mut() {
            for key in schema.one_of.first().into_iter().flat_map(|branch| &branch.required) {
                members.insert(key.clone(), self.make(depth, schema.member(key)?)?);
            }
        }
        self.fill_to(depth, schema, &mut value);
        Some(value)
    }
}

/// Takes out of `value` what is different in `other` and `is_made_up`, and then what that leaves empty.
pub(super) fn keep_common(value: &mut Value, other: &Value, is_made_up: &impl Fn(&Value) -> bool) {
    match value {
        Value::Object(members) => members.retain(|key, member| {
            if *member == other[key] {
                return true;
            }
            let is_whole = is_zero(member) || !(member.is_object() || member.is_array());
            if is_whole || (member.is_array() && is_made_up(member)) {
                return !is_made_up(member);
            }
            keep_common(member, &other[key], is_made_up);
            !is_zero(member)
        }),
        Value::Array(items) if other.as_array().is_some_and(|it| it.len() == items.len()) => {
            items
                .iter_mut()
                .enumerate()
                .for_each(|(at, it)| keep_common(it, &other[at], is_made_up));
        }
        _ => {}
    }
}
