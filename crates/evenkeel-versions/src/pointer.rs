//! JSON pointers.

use serde_json::Value;

/// `key` as one step of a pointer.
pub(crate) fn escaped(key: &str) -> String {
    key.replace('~', "~0").replace('/', "~1")
}

/// The pointers to the members or items of `value`, which is at `pointer`.
pub(crate) fn within(value: &Value, pointer: &str) -> Vec<String> {
    match value {
        Value::Object(members) => {
            members.keys().map(|key| format!("{pointer}/{}", escaped(key))).collect()
        }
        Value::Array(items) => (0..items.len()).map(|at| format!("{pointer}/{at}")).collect(),
        _ => Vec::new(),
    }
}

/// Takes the member or item at `pointer` out of `object`, if it is there.
pub(crate) fn remove(object: &mut Value, pointer: &str) {
    let (parent, step) = pointer.rsplit_once('/').unwrap_or_default();
    match object.pointer_mut(parent) {
        Some(Value::Object(members)) => {
            members.remove(&step.replace("~1", "/").replace("~0", "~"));
        }
        Some(Value::Array(items)) => {
            if let Some(at) = step.parse().ok().filter(|at| *at < items.len()) {
                items.remove(at);
            }
        }
        _ => {}
    }
}
