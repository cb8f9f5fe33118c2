//! Stand-ins for the required fields that a part of an object lacks.

use fastrand::Rng;
use serde_json::{Value, json};

use crate::schema::Schema;
use crate::text;

/// Gives `value` each required field that it lacks. The two `variant`s differ wherever they can.
pub(crate) fn placeholder(schema: &Schema, value: &mut Value, variant: bool) {
    if value.is_null() {
        let mut rng = Rng::with_seed(variant.into());
        let number =
            schema.minimum.map_or(1, |least| least.ceil() as i64).saturating_add(variant.into());
        *value = match schema.kind.as_str() {
            _ if !schema.choices.is_empty() => {
                schema.choices[usize::from(variant) % schema.choices.len()].clone()
            }
            "object" => json!({}),
            "array" => json!([]),
            "boolean" => variant.into(),
            "integer" | "number" => number.into(),
            _ => text::text(schema, &mut rng, true).into(),
        };
    }
    if let Some(members) = value.as_object_mut() {
        schema.required.iter().for_each(|key| _ = members.entry(key).or_insert(Value::Null));
        for (key, member) in
            members.iter_mut().filter(|(key, it)| !it.is_null() || schema.required.contains(key))
        {
            let is_wanted = |it: &&Schema| !(it.nullable && member.is_null());
            schema
                .member(key)
                .filter(is_wanted)
                .into_iter()
                .for_each(|it| placeholder(it, member, variant));
        }
    }
    for (each, items) in schema.items.iter().zip(value.as_array_mut()) {
        items.iter_mut().for_each(|item| placeholder(each, item, variant));
    }
}
