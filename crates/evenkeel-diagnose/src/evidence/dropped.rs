//! The fields that a mutator takes away.

use serde_json::Value;

/// The paths that hold something in `before`, and are gone from `after`. Go leaves out empty values,
/// so those are no loss.
pub fn dropped_fields(before: &Value, after: &Value) -> Vec<String> {
    let mut paths = Vec::new();
    compare(before, after, "", &mut paths);
    paths
}

fn compare(before: &Value, after: &Value, path: &str, paths: &mut Vec<String>) {
    match (before, after) {
        (_, Value::Null) if !is_empty(before) => paths.push(path.trim_start_matches('.').into()),
        (Value::Object(members), _) => {
            for (key, value) in members {
                compare(value, &after[key], &format!("{path}.{key}"), paths);
            }
        }
        // A mutator may put items in between, so only a name tells which is which.
        (Value::Array(items), Value::Array(others)) => {
            for item in items {
                let Some(name) = item["name"].as_str() else { continue };
                let same = others.iter().find(|other| other["name"] == name);
                compare(item, same.unwrap_or(&Value::Null), &format!("{path}[{name}]"), paths);
            }
        }
        _ => {}
    }
}

fn is_empty(value: &Value) -> bool {
    match value {
        Value::Object(members) => members.values().all(is_empty),
        Value::Array(items) => items.is_empty(),
        other => other.is_null() || *other == "" || *other == false || *other == 0,
    }
}
