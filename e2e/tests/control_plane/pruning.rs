//! Our pruning and defaulting, with the real API server's as the judge.

use evenkeel_e2e::generated;
use serde_json::{Value, json};

use crate::shared::SharedPlane;
use crate::{evenkeel, objects};

/// A CRD whose versions have these fields in their spec, and no conversion.
fn crd(plural: &str, fields: &[Value]) -> Value {
    let version = |(at, fields): (usize, &Value)| {
        let schema = json!({"type": "object", "properties": {"spec": {"type": "object", "properties": fields}}});
        json!({"name": format!("v{}", at + 1), "served": true, "storage": at == 0, "schema": {"openAPIV3Schema": schema}})
    };
    let versions = Value::from_iter(fields.iter().enumerate().map(version));
    let names = json!({"plural": plural, "kind": plural.to_uppercase() + "Kind"});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.example.com")},
        "spec": {"group": "example.com", "scope": "Namespaced", "names": names, "versions": versions},
    })
}

#[tokio::test]
async fn unknown_fields_and_nulls_fare_here_as_in_the_api_server() {
    let plane = SharedPlane::join().await;
    let (text, open) = (json!({"type": "string"}), "x-kubernetes-preserve-unknown-fields");
    let closed = json!({"type": "object", "properties": {"a": text}});
    let defaulted = json!({"type": "string", "default": "d"});
    let fields = json!({
        "anyValues": {"type": "object", "additionalProperties": true},
        "openItems": {"type": "array", open: true, "items": {"type": "object", "properties": {"closed": closed}}},
        "openRows": {"type": "array", open: true, "items": {"type": "array", "items": {"type": "object"}}},
        "halfOpen": {"type": "object", open: true, "properties": {"closed": closed, "given": defaulted}},
        "anything": {open: true},
        "nullable": {"type": "string", "nullable": true, "default": "d"},
        "defaults": {"type": "object", "default": {}, "properties": {"inner": defaulted}},
        "defaultItems": {"type": "array", "items": defaulted},
        "defaultValues": {"type": "object", "additionalProperties": defaulted},
        "nullValues": {"type": "object", "additionalProperties": {"type": "string", "nullable": true}},
        "embedded": {"type": "object", "x-kubernetes-embedded-resource": true, "properties": {"spec": closed}},
    });
    let parts = objects(include_str!("parts.yaml")).remove(0);
    for crd in [crd("odds", &[fields]), parts] {
        for version in generated::judge(&plane, crd, 60).await.unwrap() {
            assert_eq!(version.mispruned, [""; 0], "{}", version.name);
            assert!(version.roughened > 40, "{} of {}", version.roughened, version.name);
        }
    }
}

#[tokio::test]
async fn roundtrip_reports_what_pruning_loses_and_nothing_that_it_keeps() {
    let plane = SharedPlane::join().await;
    let open = "x-kubernetes-preserve-unknown-fields";
    let row = json!({"type": "object", "properties": {"a": {"type": "string"}}});
    let crates = [
        json!({"rows": {"type": "array", "items": row}}),
        json!({"rows": {"type": "array", open: true, "items": {"type": "object"}}}),
    ];
    let bags = [
        json!({"config": {"type": "object", open: true}}),
        json!({"config": {"type": "object", "additionalProperties": true}}),
    ];
    for (plural, fields, lost) in
        [("crates", crates, vec![]), ("bags", bags, vec!["spec.config.*.*"])]
    {
        plane.apply(crd(plural, &fields)).await.unwrap();
        let target = format!("crd/{plural}.example.com");
        let (_, report) = evenkeel(&plane, &["roundtrip", &target, "--seed=1", "--real=0"]).await;
        let of_v1 = report["findings"].as_array().unwrap().iter().filter(|it| it["from"] == "v1");
        let found =
            Vec::from_iter(of_v1.map(|it| (it["path"].as_str().unwrap(), it["minor"] == true)));
        assert_eq!(found, Vec::from_iter(lost.into_iter().map(|path| (path, false))), "{report:#}");
    }
}
