//! The barrier under OLM: a CEL rule that refuses a CRD's objects until its webhooks are registered.
//!
//! OLM creates a CRD seconds before the webhook configurations, and a bundle can hold nothing that
//! comes earlier. So the bundle's CRD refuses every create by itself, and a replica lifts that. It lets
//! updates through: a new CRD has no objects, and a barrier that is left must hold up no finalizer.

use serde_json::{Value, json};

use crate::registration::Entry;
use crate::text::comma_separated;

/// On a CRD whose barrier stands, the names of the webhooks that it waits for, separated by commas.
pub const AWAITS: &str = "evenkeel.dev/awaits-webhooks";

const RULES: &str = "x-kubernetes-validations";

/// A rule is ours if its message starts so. Replicas lift the barriers of other releases too.
const MARK: &str = "evenkeel barrier:";

/// Puts up the barrier in `crd`, if one of the admission `webhooks` must see its new objects.
pub fn put_up(crd: &mut Value, webhooks: &[&Entry]) {
    let awaited = webhooks.iter().filter(|it| !it.fails_open() && it.sees_new_objects_of(crd));
    let awaited = Vec::from_iter(awaited.map(|webhook| webhook.name.as_str()));
    if awaited.is_empty() {
        return;
    }
    let message = format!(
        "{MARK} the operator is being installed, so try again soon. If this lasts, see why its \
         pods are not Ready"
    );
    let rule = json!({"rule": "oldSelf.hasValue()", "optionalOldSelf": true, "message": message});
    for schema in schemas(crd) {
        match &mut schema[RULES] {
            Value::Array(rules) => rules.push(rule.clone()),
            none => *none = json!([rule]),
        }
    }
    if let Some(metadata) = crd.get_mut("metadata").and_then(Value::as_object_mut) {
        let annotations = metadata.entry("annotations").or_insert(json!({}));
        if let Some(annotations) = annotations.as_object_mut() {
            annotations.insert(AWAITS.into(), awaited.join(",").into());
        }
    }
}

/// Whether `crd` says that it has a barrier, which is what the replicas go by.
pub fn stands(crd: &Value) -> bool {
    crd["metadata"]["annotations"][AWAITS].is_string()
}

/// Whether each version of `crd` has the barrier's rule.
pub fn is_whole(crd: &Value) -> bool {
    stands(crd) && versions(crd).iter().all(|version| place_in(version).is_some())
}

/// Whether any has.
pub fn refuses(crd: &Value) -> bool {
    versions(crd).iter().any(|version| place_in(version).is_some())
}

/// The schema of a CRD's `version` with nothing but the barrier's rule, if it has that.
pub fn schema_alone(version: &Value) -> Option<Value> {
    let rule = &version["schema"]["openAPIV3Schema"][RULES][place_in(version)?];
    Some(json!({"openAPIV3Schema": {RULES: [rule]}}))
}

/// Takes the barrier out of `crd`, and leaves its other rules.
pub fn take_down(crd: &mut Value) {
    for schema in schemas(crd).filter_map(Value::as_object_mut) {
        let Some(rules) = schema.get_mut(RULES).and_then(Value::as_array_mut) else { continue };
        rules.retain(|rule| !is_ours(rule));
        if rules.is_empty() {
            schema.remove(RULES);
        }
    }
    let annotations = crd.pointer_mut("/metadata/annotations").and_then(Value::as_object_mut);
    annotations.map(|annotations| annotations.remove(AWAITS));
}

/// The JSON patch that takes the barrier down, provided that `crd` is still as it was read.
pub fn lifting(crd: &Value) -> Value {
    let revision = &crd["metadata"]["resourceVersion"];
    let annotation = format!("/metadata/annotations/{}", AWAITS.replace('/', "~1"));
    let mut patch = vec![
        json!({"op": "test", "path": "/metadata/resourceVersion", "value": revision}),
        json!({"op": "remove", "path": annotation}),
    ];
    for (at, version) in versions(crd).iter().enumerate() {
        if let Some(index) = place_in(version) {
            let path = format!("/spec/versions/{at}/schema/openAPIV3Schema/{RULES}/{index}");
            patch.push(json!({"op": "remove", "path": path}));
        }
    }
    patch.into()
}

/// The names of the webhooks that the barrier of `crd` waits for, and that none of the `registered`
/// ones has. A namesake that calls another namespace belongs to another install.
pub fn still_awaited(crd: &Value, registered: &[Entry], namespace: &str) -> Vec<String> {
    awaited(crd).into_iter().filter(|name| count(name, registered, namespace) == 0).collect()
}

/// Whether each of those that it waits for is registered twice. One is then of the CSV that is being
/// replaced, and every API server has long known of it.
pub fn is_of_an_upgrade(crd: &Value, registered: &[Entry], namespace: &str) -> bool {
    awaited(crd).iter().all(|name| count(name, registered, namespace) > 1)
}

fn awaited(crd: &Value) -> Vec<String> {
    comma_separated(crd["metadata"]["annotations"][AWAITS].as_str().unwrap_or_default())
}

fn count(name: &str, registered: &[Entry], namespace: &str) -> usize {
    let namesakes = registered.iter().filter(|entry| entry.name == name);
    let services = namesakes.filter_map(|entry| entry.client_config.service.as_ref());
    services.filter(|service| service.namespace == namespace).count()
}

fn versions(crd: &Value) -> &[Value] {
    crd["spec"]["versions"].as_array().map_or(&[], Vec::as_slice)
}

/// Where the barrier's rule is among those of a CRD's `version`.
fn place_in(version: &Value) -> Option<usize> {
    version["schema"]["openAPIV3Schema"][RULES].as_array()?.iter().position(is_ours)
}

fn is_ours(rule: &Value) -> bool {
    rule["message"].as_str().is_some_and(|message| message.starts_with(MARK))
}

fn schemas(crd: &mut Value) -> impl Iterator<Item = &mut Value> {
    let versions = crd.pointer_mut("/spec/versions").and_then(Value::as_array_mut);
    let schemas =
        versions.into_iter().flatten().filter_map(|it| it.pointer_mut("/schema/openAPIV3Schema"));
    schemas.filter(|schema| schema.is_object())
}
