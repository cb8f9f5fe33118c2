//! What `kubectl apply` would make of an object that exists.

use evenkeel_objects::{LAST_APPLIED, Object, items};
use serde_json::Value;

/// What an exported object has, and a client does not choose.
pub(super) const SERVER_FIELDS: [&str; 6] =
    ["creationTimestamp", "generation", "managedFields", "resourceVersion", "selfLink", "uid"];

/// The lists of built-in kinds whose items are merged one by one, each with its key. Any other is replaced.
const MERGED_LISTS: [(&str, &str); 10] = [
    ("containers", "name"),
    ("env", "name"),
    ("imagePullSecrets", "name"),
    ("initContainers", "name"),
    ("ownerReferences", "uid"),
    ("ports", "containerPort"),
    ("ports", "port"),
    ("secrets", "name"),
    ("volumeMounts", "mountPath"),
    ("volumes", "name"),
];

/// These hold one of several choices, so they keep only the members that the file has.
const CHOICES: [&str; 2] = ["strategy", "volumes"];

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
    let apply = Apply { is_built_in: live.row().is_some_and(|kind| kind.is_built_in()) };
    apply.merged("", &live.value, &without_server_fields(last), file)
}

struct Apply {
    is_built_in: bool,
}

impl Apply {
    /// For the member `field`, or an item of it.
    fn merged(&self, field: &str, live: &Value, last: &Value, file: &Value) -> Value {
        match (live, file) {
            (Value::Object(old), Value::Object(new)) => {
                let is_a_choice = self.is_built_in && CHOICES.contains(&field) && !new.is_empty();
                let mut members = old.clone();
                // kubectl writes an empty map of annotations where the file has none.
                members.retain(|key, _| {
                    new.contains_key(key)
                        || key == "annotations"
                        || (last[key].is_null() && !is_a_choice)
                });
                for (key, value) in new {
                    members.insert(key.clone(), self.merged(key, &live[key], &last[key], value));
                }
                members.into()
            }
            (Value::Array(old), Value::Array(new)) if self.is_built_in => {
                let fits = |(list, key): &(&str, &str)| {
                    *list == field && old.iter().chain(new).all(|it| !it[key].is_null())
                };
                let Some((_, key)) = MERGED_LISTS.into_iter().find(fits) else {
                    return file.clone();
                };
                let like = |item: &Value, list: &[Value]| {
                    list.iter().find(|it| it[key] == item[key]).cloned().unwrap_or_default()
                };
                let own = new
                    .iter()
                    .map(|it| self.merged(field, &like(it, old), &like(it, items(last)), it));
                let is_anothers =
                    |it: &&Value| like(it, new).is_null() && like(it, items(last)).is_null();
                own.chain(old.iter().filter(is_anothers).cloned()).collect()
            }
            _ => file.clone(),
        }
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
