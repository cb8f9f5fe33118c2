//! A JSON patch that fails when its object has changed where it matters.
//!
//! A patch outlives the manifests that it was made from, and goes by positions. Without its tests, a
//! chart's next version could get the sidecar's hook on the wrong container, or lose a new volume.

use evenkeel_core::patch::{self, Edit};
use serde_json::value::to_raw_value;
use serde_json::{Value, json};

/// What tells the items of a list apart, best first.
const ITEM_KEYS: [&str; 4] = ["containerPort", "port", "mountPath", "name"];

/// A new item in one of these may have the sidecar's port, or need its hook.
const CLOSED_LISTS: [&str; 2] = ["/containers", "/ports"];

/// kustomize mends this reference only after the patches, so its old value is not what we saw.
const RENAMED_LATER: &str = "/serviceAccountName";

/// The operations that make `after` of `before`.
pub(super) fn diff(before: &Value, after: &Value) -> serde_json::Result<Vec<Value>> {
    let [mut current, after] = [before, after].map(with_annotations);
    let (old, new) = (to_raw_value(&current)?, to_raw_value(&after)?);
    let mut operations = Vec::new();
    for edit in patch::diff(old.get(), &[], &old, &new)? {
        let tests = paths_to_test(&current, &edit)
            .into_iter()
            .map(|path| test(&path, current.pointer(&path)));
        for test in tests.chain(last_item_tests(&current, path_of(&edit))) {
            if !operations.contains(&test) {
                operations.push(test);
            }
        }
        let operation: json_patch::PatchOperation = serde_json::from_value(json!(edit))?;
        json_patch::patch(&mut current, &[operation]).map_err(serde::de::Error::custom)?;
        operations.push(json!(edit));
    }
    Ok(operations)
}

/// kustomize keeps annotations of its own on each object, so the map is never added or removed whole.
fn with_annotations(object: &Value) -> Value {
    let mut object = object.clone();
    if let Some(metadata) = object["metadata"].as_object_mut() {
        metadata.entry("annotations").or_insert(json!({}));
    }
    object
}

/// The key of each list item on the way to the edit, and the field that it overwrites.
fn paths_to_test(current: &Value, edit: &Edit) -> Vec<String> {
    let path = path_of(edit);
    let mut paths = Vec::new();
    for (end, _) in path.match_indices('/') {
        paths.extend(key_of_item(current, &path[..end]));
    }
    match edit {
        Edit::Add { .. } if is_item(current, path) => {}
        Edit::Add { .. } | Edit::Replace { .. } => {
            paths.extend(Some(path.to_owned()).filter(|path| !path.ends_with(RENAMED_LATER)));
        }
        // A port's name passes to the sidecar, and the Service is told it.
        Edit::Remove { .. } if path.ends_with("/name") => paths.push(path.to_owned()),
        Edit::Remove { .. } | Edit::Move { .. } => paths.extend(key_of_item(current, path)),
    }
    paths
}

/// The key of the last item in each of the [`CLOSED_LISTS`] on the way to `path`.
fn last_item_tests(current: &Value, path: &str) -> Vec<Value> {
    let lists = path.match_indices('/').map(|(end, _)| &path[..end]);
    let closed = lists.filter(|list| CLOSED_LISTS.iter().any(|name| list.ends_with(name)));
    let test_last = |list: &str| {
        let last = current.pointer(list)?.as_array()?.last()?;
        let key = key_of(last)?;
        Some(test(&format!("{list}/-1/{key}"), last.get(key)))
    };
    closed.filter_map(test_last).collect()
}

/// With no `value`, it tests that the field is absent.
fn test(path: &str, value: Option<&Value>) -> Value {
    json!({"op": "test", "path": path, "value": value})
}

fn path_of(edit: &Edit) -> &str {
    match edit {
        Edit::Add { path, .. } | Edit::Replace { path, .. } | Edit::Remove { path } => path,
        Edit::Move { from, .. } => from,
    }
}

fn is_item(object: &Value, path: &str) -> bool {
    path.rsplit_once('/').and_then(|(list, _)| object.pointer(list)).is_some_and(Value::is_array)
}

fn key_of_item(object: &Value, path: &str) -> Option<String> {
    let item = object.pointer(path).filter(|_| is_item(object, path))?;
    key_of(item).map(|key| format!("{path}/{key}"))
}

fn key_of(item: &Value) -> Option<&'static str> {
    ITEM_KEYS.into_iter().find(|key| item.get(key).is_some())
}
