//! What `kubectl apply` would make of an object that exists.

use evenkeel_objects::{LAST_APPLIED, Object, items};
use serde_json::Value;

/// What an exported object has, and a client does not choose.
pub(super) const SERVER_FIELDS: [&str; 6] =
    ["creationTimestamp", "generation", "managedFields", "resourceVersion", "selfLink", "uid"];

/// By which the items of Kubernetes' own lists are merged. Mounts and ports have names too.
const MERGE_KEYS: [&str; 4] = ["mountPath", "containerPort", "port", "name"];

/// `object` without its status, and without the metadata that the API server sets.
pub fn without_server_fields(mut object: Value) -> Value {
    object.as_object_mut().map(|members| members.remove("status"));
    if let Some(metadata) = object.get_mut("metadata").and_then(Value::as_object_mut) {
        metadata.retain(|key, _| !SERVER_FIELDS.contains(&key.as_str()));
    }
    object
}

/// `live` with the fields of `file`, and without those that only the last apply had.
pub fn applied_to(live: &Object, file: &Value) -> Value {
    let last = live.annotation(LAST_APPLIED).and_then(|it| it.parse().ok()).unwrap_or_default();
    let merges_lists = live.row().is_some_and(|kind| kind.is_built_in());
    merged(&live.value, &without_server_fields(last), file, merges_lists)
}

fn merged(live: &Value, last: &Value, file: &Value, merges_lists: bool) -> Value {
    match (live, file) {
        (Value::Object(old), Value::Object(new)) => {
            let mut members = old.clone();
            // kubectl writes an empty map of annotations where the file has none.
            members.retain(|key, _| {
                new.contains_key(key) || last[key].is_null() || key == "annotations"
            });
            for (key, value) in new {
                members.insert(key.clone(), merged(&live[key], &last[key], value, merges_lists));
            }
            members.into()
        }
        (Value::Array(old), Value::Array(new)) if merges_lists => {
            let is_in_all = |key: &&str| old.iter().chain(new).all(|item| !item[key].is_null());
            let Some(key) = MERGE_KEYS.into_iter().find(is_in_all) else { return file.clone() };
            let like = |item: &Value, list: &[Value]| {
                list.iter().find(|it| it[key] == item[key]).cloned().unwrap_or_default()
            };
            let own = new.iter().map(|it| merged(&like(it, old), &like(it, items(last)), it, true));
            let is_anothers =
                |it: &&Value| like(it, new).is_null() && like(it, items(last)).is_null();
            own.chain(old.iter().filter(is_anothers).cloned()).collect()
        }
        _ => file.clone(),
    }
}

#[test]
fn what_others_added_stays_and_what_the_file_dropped_goes() {
    use serde_json::json;

    let last = json!({"spec": {"hostname": "a", "containers": [{"name": "app"}, {"name": "old"}]}});
    let live = Object::live(json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"annotations": {LAST_APPLIED: last.to_string()}},
        "spec": {
            "hostname": "a",
            "containers": [{"name": "app", "tty": true}, {"name": "old"}, {"name": "injected"}],
        },
    }));
    let file = json!({"spec": {"containers": [{"name": "app", "image": "2"}]}});
    assert_eq!(
        applied_to(&live, &file)["spec"],
        json!({"containers": [{"name": "app", "image": "2", "tty": true}, {"name": "injected"}]})
    );
}
