//! A stored object, as the client that created it could have sent it.

use evenkeel_objects::Object;
use serde_json::Value;

/// `object` without what the API server has allocated or generated for it. With that, a dry run of
/// its creation would end before the validators.
pub fn to_create_again(object: &Object) -> Value {
    let mut value = object.as_new();
    // A validator may take only what has an owner.
    if let Some(owners) = object.at("/metadata").get("ownerReferences") {
        value["metadata"]["ownerReferences"] = owners.clone();
    }
    match (object.group(), object.kind()) {
        ("", "Service") => {
            if object.text("/spec/clusterIP") != "None" {
                remove(&mut value, "/spec", &["clusterIP", "clusterIPs"]);
            }
            remove(&mut value, "/spec", &["healthCheckNodePort"]);
            for at in 0..object.items("/spec/ports").len() {
                remove(&mut value, &format!("/spec/ports/{at}"), &["nodePort"]);
            }
        }
        ("batch", "Job") if object.at("/spec/manualSelector") != true => {
            let labels = ["batch.kubernetes.io/controller-uid", "controller-uid"];
            remove(&mut value, "/spec", &["selector"]);
            remove(&mut value, "/spec/template/metadata/labels", &labels);
        }
        _ => {}
    }
    value
}

fn remove(value: &mut Value, pointer: &str, keys: &[&str]) {
    if let Some(members) = value.pointer_mut(pointer).and_then(Value::as_object_mut) {
        members.retain(|key, _| !keys.contains(&key.as_str()));
    }
}
