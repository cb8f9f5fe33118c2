//! Explicit nulls. The rules and the planner never see them, but to an apply one means "delete this
//! field", and in a free-form field it is data.

use evenkeel_core::patch::{origins, without_nulls};
use serde_json::{Map, Value};

/// Takes out every null member, at any depth.
pub(super) fn remove(value: &mut Value) {
    match value {
        Value::Object(members) => {
            members.retain(|_, member| !member.is_null());
            members.values_mut().for_each(remove);
        }
        Value::Array(items) => items.iter_mut().for_each(remove),
        _ => {}
    }
}

/// Gives `edited` the null members of the `original` that it was made from.
pub(super) fn restore(original: &Value, edited: &mut Value) {
    match (original, edited) {
        (Value::Object(original), Value::Object(edited)) => {
            for (key, old) in original {
                if let Some(new) = edited.get_mut(key) {
                    restore(old, new);
                } else if let Some(nulls) = nulls_of(old) {
                    edited.insert(key.clone(), nulls);
                }
            }
        }
        (Value::Array(original), Value::Array(edited)) => {
            let origins = origins(&Vec::from_iter(original.iter().map(without_nulls)), edited);
            for (new, origin) in edited.iter_mut().zip(origins) {
                if let Some(old) = origin.and_then(|origin| original.get(origin)) {
                    restore(old, new);
                }
            }
        }
        _ => {}
    }
}

/// What is left of a member that the edit lacks. A map is removed when it seems to be empty.
fn nulls_of(member: &Value) -> Option<Value> {
    let Value::Object(members) = member else { return member.is_null().then_some(Value::Null) };
    let nulls = members.iter().filter(|(_, value)| value.is_null());
    let nulls = Map::from_iter(nulls.map(|(key, _)| (key.clone(), Value::Null)));
    (!nulls.is_empty()).then(|| nulls.into())
}
