//! `migrate --drop` must leave each manager with what it would own had it applied in the new version.

use std::collections::BTreeMap;

use evenkeel_e2e::cases::Authority;
use evenkeel_e2e::gadgets::{self, TARGET, apply, gadget};
use evenkeel_testkit::lab::{Cluster, ControlPlane, until};
use serde_json::{Map, Value, json};

use crate::{evenkeel, planted};

/// v1alpha1 has a list where v1 has a map and the reverse, and is atomic where v1 is not.
fn crd(stored: &str, conversion: &Value) -> Value {
    let text = json!({"type": "string"});
    let item = json!({"type": "object", "required": ["name"], "properties": {"name": text, "value": text, "note": text}});
    let list = json!({"type": "array", "items": item, "x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["name"]});
    let map = json!({"type": "object", "additionalProperties": {"type": "object", "properties": {"value": text, "note": text}}});
    let labels = |kind| json!({"type": "object", "additionalProperties": text, "x-kubernetes-map-type": kind});
    let old = json!({"vars": list, "byName": map, "ports": {"type": "array", "items": item}, "selector": labels("atomic"), "port": text});
    let new = json!({"env": map, "named": list, "ports": list, "selector": labels("granular"), "port": {"type": "integer"}});
    let versions = [("v1alpha1", old), ("v1", new)].map(|(name, fields)| {
        let schema = json!({"type": "object", "properties": {"spec": {"type": "object", "properties": fields}}});
        json!({"name": name, "served": true, "storage": name == stored, "schema": {"openAPIV3Schema": schema}})
    });
    let names = json!({"kind": "Gadget", "plural": "gadgets"});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": "gadgets.example.com"},
        "spec": {"group": "example.com", "names": names, "scope": "Namespaced", "versions": versions, "conversion": conversion},
    })
}

fn convert(object: &mut Value) {
    let is_up = object["apiVersion"] == "example.com/v1alpha1";
    object["apiVersion"] = if is_up { "example.com/v1" } else { "example.com/v1alpha1" }.into();
    let Some(spec) = object.get_mut("spec").and_then(Value::as_object_mut) else { return };
    for (old, new) in [("vars", "env"), ("byName", "named")] {
        let (from, to) = if is_up { (old, new) } else { (new, old) };
        let other_shape = spec.remove(from).map(|value| match value {
            Value::Array(items) => Value::from_iter(items.into_iter().map(|mut item| {
                let name = item.as_object_mut().unwrap().remove("name").unwrap();
                (name.as_str().unwrap().to_owned(), item)
            })),
            Value::Object(entries) => {
                Value::from_iter(entries.into_iter().map(|(name, mut item)| {
                    item["name"] = name.into();
                    item
                }))
            }
            other => other,
        });
        spec.extend(Map::from_iter(other_shape.map(|value| (to.to_owned(), value))));
    }
}

async fn owners(cluster: &Cluster, name: &str) -> BTreeMap<String, Value> {
    let object = cluster.get(&format!("{}/{name}", gadgets::path("v1"))).await.unwrap();
    let entries = object["metadata"]["managedFields"].as_array().unwrap();
    entries
        .iter()
        .map(|it| (it["manager"].to_string(), json!([it["apiVersion"], it["fieldsV1"]])))
        .collect()
}

#[tokio::test]
async fn ownership_follows_a_change_of_shape_and_an_object_of_the_wrong_type_is_left_alone() {
    let (plane, authority) =
        (ControlPlane::start().await.unwrap(), Authority::until(2100).unwrap());
    let server =
        planted::start_with(&authority.sound().unwrap(), None, |_, object| convert(object)).await;
    let config = json!({"url": format!("https://{server}"), "caBundle": authority.bundle()});
    let conversion = json!({"strategy": "Webhook", "webhook": {"conversionReviewVersions": ["v1"], "clientConfig": config}});
    plane.apply(crd("v1alpha1", &conversion)).await.unwrap();
    let first = json!({
        "vars": [{"name": "K", "value": "1"}, {"name": "L", "value": "2"}],
        "byName": {"M": {"value": "3"}},
        "ports": [{"name": "web", "value": "80"}],
        "selector": {"app": "a"},
    });
    let second = json!({"vars": [{"name": "K", "note": "n"}], "byName": {"M": {"note": "m"}}});
    for (manager, spec) in [("first", first), ("second", second)] {
        let (old, mut native) =
            (gadget("v1alpha1", "old", spec.clone()), gadget("v1alpha1", "native", spec));
        until("it is served", || apply(&plane, manager, &old)).await.unwrap();
        convert(&mut native);
        apply(&plane, manager, &native).await.unwrap();
    }
    apply(&plane, "first", &gadget("v1alpha1", "misfit", json!({"port": "http"}))).await.unwrap();
    let of_the_misfit = owners(&plane, "misfit").await;
    plane.apply(crd("v1", &conversion)).await.unwrap();

    let (code, report) = evenkeel(&plane, &["migrate", TARGET, "--drop=v1alpha1", "--yes"]).await;
    let blocked =
        json!([{"object": "default/misfit", "cause": "its spec.port has the wrong type for v1"}]);
    assert_eq!((code, &report["outcome"]["blocked"]["first"]), (1, &blocked), "{report:#}");
    assert_eq!(owners(&plane, "misfit").await, of_the_misfit);
    assert_eq!(owners(&plane, "old").await, owners(&plane, "native").await);
}
