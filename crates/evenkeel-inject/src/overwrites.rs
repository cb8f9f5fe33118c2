//! Refuses to write over a field of the wrong type, such as a map with a stray dash before it.
//!
//! The cluster would have refused such an object. Written over, it would be valid, and lack what the
//! user put there.

use std::sync::Arc;

use evenkeel_objects::manifest::Edits;
use evenkeel_objects::{Object, dotted};
use serde_json::Value;

use crate::draft::{Refusals, refusal};

/// A field whose content an edit would lose.
struct Overwrite {
    pointer: String,
    expected: &'static str,
}

/// Checks the `edits` against the `objects` that they are for.
pub(crate) fn refuse(objects: &[Arc<Object>], edits: &Edits) -> Result<(), Refusals> {
    Refusals::unless_empty(objects.iter().enumerate().filter_map(|(at, object)| {
        let Overwrite { pointer, expected } = first(&object.value, edits.changed.get(&at)?)?;
        let field = dotted(&pointer);
        let cause = format!("{field} must be {expected}: check its dashes and indentation");
        Some(refusal(object, &pointer, cause))
    }))
}

fn first(old: &Value, new: &Value) -> Option<Overwrite> {
    let here =
        |expected| holds_something(old).then(|| Overwrite { pointer: String::new(), expected });
    match (old, new) {
        (Value::Object(old), Value::Object(new)) => {
            old.iter().find_map(|(key, old)| first_under(key, old, new.get(key)?))
        }
        (Value::Array(old), Value::Array(new)) => {
            let mut pairs = old.iter().zip(new).enumerate();
            pairs.find_map(|(at, (old, new))| first_under(&at.to_string(), old, new))
        }
        (_, Value::Object(_)) => here("a map"),
        (_, Value::Array(_)) => here("a list"),
        _ => None,
    }
}

fn first_under(step: &str, old: &Value, new: &Value) -> Option<Overwrite> {
    first(old, new).map(|it| Overwrite { pointer: format!("/{step}{}", it.pointer), ..it })
}

/// A chart's template often leaves `{}` where `[]` belongs, and the other way round.
fn holds_something(value: &Value) -> bool {
    match value {
        Value::Null => false,
        Value::String(text) => !text.is_empty(),
        Value::Array(items) => !items.is_empty(),
        Value::Object(members) => !members.is_empty(),
        Value::Bool(_) | Value::Number(_) => true,
    }
}
