//! Finds the values that a type makes up for fields that an object lacks.

use serde_json::Value;

/// The paths of the values that are in `seen`, which is `object` as a type decodes and encodes it, and
/// are not in `object`. Empty strings are left out, since Kubernetes takes them for absent too.
pub fn filled_in(object: &Value, seen: &Value) -> Vec<String> {
    let mut paths = Vec::new();
    collect(&mut paths, "", object, seen);
    paths
}

fn collect(paths: &mut Vec<String>, path: &str, object: &Value, seen: &Value) {
    match seen {
        Value::Object(members) => {
            for (key, member) in members {
                collect(paths, &format!("{path}.{key}"), &object[key], member);
            }
        }
        Value::Array(items) => {
            for (index, item) in items.iter().enumerate() {
                collect(paths, &format!("{path}[{index}]"), &object[index], item);
            }
        }
        _ if object.is_null() && !seen.is_null() && seen != "" => {
            paths.push(path.trim_start_matches('.').into());
        }
        _ => {}
    }
}
