//! What a `Hub` keeps, under clients that edit lists, and clients that write the annotations.

use evenkeel::testing::{RoundTrips, convert};
use evenkeel::{Conversion, Hub};
use kube::api::DynamicObject;
use kube::{CustomResource, CustomResourceExt};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

#[derive(CustomResource, Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[kube(group = "demo.test", version = "v2", kind = "Gate", root = "Current", status = "Status")]
struct NewSpec {
    #[schemars(range(max = 3))]
    replicas: u32,
    team: Option<String>,
    #[schemars(range(max = 100))]
    weight: Option<u8>,
    depth: Option<u32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "free_form")]
    values: Option<Value>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    targets: Vec<Target>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
enum Target {
    Service { name: String, paths: Vec<String> },
    Internet { domain: String },
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
struct Status {
    phase: String,
    detail: Option<String>,
}

#[derive(CustomResource, Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[kube(group = "demo.test", version = "v1", kind = "Gate", root = "Old", status = "OldStatus")]
struct OldSpec {
    #[schemars(range(max = 3))]
    size: u32,
    team: Option<String>,
    servers: Vec<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
struct OldStatus {
    phase: String,
}

fn free_form(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"type": "object", "x-kubernetes-preserve-unknown-fields": true})
}

impl From<Old> for Current {
    fn from(Old { metadata, spec, status }: Old) -> Self {
        let service = |name| Target::Service { name, paths: Vec::new() };
        let targets = spec.servers.into_iter().map(service).collect();
        let spec = NewSpec { replicas: spec.size, team: spec.team, targets, ..NewSpec::default() };
        Self { metadata, spec, status: status.map(|it| Status { phase: it.phase, detail: None }) }
    }
}

impl From<Current> for Old {
    fn from(Current { metadata, spec, status }: Current) -> Self {
        assert_ne!(spec.depth, Some(13), "the author's code has a bug");
        let name = |target| match target {
            Target::Service { name, .. } => Some(name),
            Target::Internet { .. } => None,
        };
        let servers = spec.targets.into_iter().filter_map(name).collect();
        let spec = OldSpec { size: spec.replicas, team: spec.team, servers };
        Self { metadata, spec, status: status.map(|it| OldStatus { phase: it.phase }) }
    }
}

fn hub() -> Hub<Current> {
    Hub::new().spoke::<Old>()
}

fn gate(version: &str, spec: Value) -> Value {
    let api_version = format!("demo.test/{version}");
    json!({"apiVersion": api_version, "kind": "Gate", "metadata": {"name": "g"}, "spec": spec})
}

/// From words such as `a/x`, which is the service `a` with the path `/x`, and `internet`.
fn targets(words: &str) -> Value {
    let target = |word: &str| match word.split_once('/') {
        _ if word == "internet" => json!({"internet": {"domain": "example.com"}}),
        Some((name, path)) => json!({"service": {"name": name, "paths": [format!("/{path}")]}}),
        None => json!({"service": {"name": word, "paths": []}}),
    };
    words.split_whitespace().map(target).collect()
}

/// An old object with one replica, in the hub's version, after a client has put `record` on it.
async fn forged(key: &str, record: Value) -> Value {
    let text = if key.ends_with("unknown") { json!({"v2": record}) } else { record };
    let mut old = gate("v1", json!({"size": 1, "servers": ["a"]}));
    old["metadata"]["annotations"] = json!({key: text.to_string()});
    convert(hub(), &old, "v2").await
}

const KEYS: [&str; 2] = ["evenkeel.dev/kept", "evenkeel.dev/kept-unknown"];

#[tokio::test]
async fn an_edit_of_a_list_stands_and_nothing_that_was_kept_moves() {
    for (stored, servers, expected) in [
        ("a/a internet b/b", "b", "internet b/b"),
        ("a/a b/b", "b c", "b/b c"),
        ("a/a internet", "a c", "a/a c internet"),
        ("a internet", "", "internet"),
        ("internet", "c", "c internet"),
        ("a/a internet b/b", "b a", "internet b/b a/a"),
        ("a/a b/b", "c b", "c b/b"),
        // Which of two that look the same has gone shows only by their neighbours.
        ("a/1 b/b a/2", "b a", "b/b a/2"),
        ("a/1 a/2", "a", "a"),
        ("a/1 a/1", "a", "a/1"),
        ("a/1 a/2 b", "a a", "a/1 a/2"),
    ] {
        let new = gate("v2", json!({"replicas": 1, "targets": targets(stored)}));
        let mut old: Value = convert(hub(), &new, "v1").await;
        old["spec"]["servers"] = servers.split_whitespace().collect();
        let new: Value = convert(hub(), &old, "v2").await;
        assert_eq!(new["spec"]["targets"], targets(expected), "{stored} to {servers}");
    }
}

#[tokio::test]
async fn a_hub_keeps_fields_unless_it_is_told_to_lose_them() {
    let weight_after_a_trip = async |hub: fn() -> Hub<Current>| {
        let old: Value =
            convert(hub(), &gate("v2", json!({"replicas": 1, "weight": 5})), "v1").await;
        convert::<Value>(hub(), &old, "v2").await["spec"]["weight"].take()
    };
    assert_eq!(weight_after_a_trip(|| Hub::new().spoke::<Old>()).await, 5);
    assert_eq!(
        weight_after_a_trip(|| Hub::new().spoke::<Old>().losing_fields()).await,
        Value::Null
    );
}

#[tokio::test]
async fn a_long_list_keeps_what_each_item_had() {
    let words = Vec::from_iter((0..1500).map(|n| format!("s{n}/{n}")));
    let new = gate("v2", json!({"replicas": 1, "targets": targets(&words.join(" "))}));
    let mut old: Value = convert(hub(), &new, "v1").await;
    old["spec"]["servers"].as_array_mut().unwrap().remove(0);
    let new: Value = convert(hub(), &old, "v2").await;
    assert_eq!(new["spec"]["targets"], targets(&words[1..].join(" ")));
}

#[tokio::test]
async fn only_what_the_old_version_cannot_say_and_the_hub_allows_comes_back() {
    let honest = json!({"replicas": 1, "targets": targets("a")});
    for key in KEYS {
        for (left, whole) in [
            (json!({"replicas": 1}), json!({"replicas": 9})),
            (json!({"replicas": 1}), json!({"replicas": 2})),
            (json!({"replicas": 1}), json!({})),
            (json!({}), json!({"team": "theirs"})),
            (json!({"targets": targets("a")}), json!({"targets": targets("a b")})),
            (json!({}), json!({"weight": 101})),
            (json!({}), json!({"weight": "heavy"})),
            // The schema allows these, and every later conversion would fail on them.
            (json!({}), json!({"depth": 5_000_000_000_u64})),
            (json!({}), json!({"depth": 13})),
        ] {
            let new = forged(key, json!({"left": {"spec": left}, "whole": {"spec": whole}})).await;
            assert_eq!(new["spec"], honest, "{key}: {whole}");
        }
        let whole =
            json!({"spec": {"replicas": 9, "weight": 5}, "kind": "Pod", "metadata": {"name": "h"}});
        let new = forged(key, json!({"left": {"spec": {"replicas": 1}}, "whole": whole})).await;
        assert_eq!((&new["spec"]["replicas"], &new["spec"]["weight"]), (&json!(1), &json!(5)));
        assert_eq!((&new["kind"], &new["metadata"]["name"]), (&json!("Gate"), &json!("g")));
    }
}

#[tokio::test]
async fn a_kept_status_comes_back_only_with_its_seal() {
    for key in KEYS {
        let new = forged(key, json!({"left": {}, "whole": {"status": {"phase": "Done"}}})).await;
        assert_eq!(new.get("status"), None, "{key}");
    }
    let mut new = gate("v2", json!({"replicas": 1}));
    new["status"] = json!({"phase": "Done", "detail": "true"});
    let mut old: Value = convert(hub(), &new, "v1").await;
    assert_eq!(convert::<Value>(hub(), &old, "v2").await["status"], new["status"]);

    let kept = &mut old["metadata"]["annotations"][KEYS[0]];
    *kept = kept.as_str().unwrap().replace("true", "forged").into();
    assert_eq!(convert::<Value>(hub(), &old, "v2").await["status"], json!({"phase": "Done"}));
}

#[tokio::test]
async fn no_annotation_fails_a_conversion() {
    let deep = format!(
        r#"{{"left": {{}}, "whole": {{"spec": {}1{}}}}}"#,
        "[".repeat(200),
        "]".repeat(200)
    );
    for text in ["x", "", "{", "[]", "null", r#"{"whole": 5, "left": 6}"#, r#"{"v2": 1}"#, &deep] {
        for (key, hub) in
            KEYS.into_iter().flat_map(|key| [(key, hub()), (key, hub().losing_fields())])
        {
            let conversion = Conversion::from(hub);
            for (mut object, to, field) in [
                (gate("v1", json!({"size": 2, "servers": []})), "v2", "replicas"),
                (gate("v2", json!({"replicas": 2})), "v1", "size"),
            ] {
                object["metadata"]["annotations"] = json!({key: text});
                let converted: Value = convert(conversion.clone(), &object, to).await;
                assert_eq!(converted["spec"][field], 2, "{key}: {text}");
            }
        }
    }
}

#[tokio::test]
async fn a_null_in_a_free_form_field_is_kept_and_a_none_is_no_member() {
    let spec = json!({"replicas": 1, "values": {"unset": null, "list": [{"none": null}]}});
    let old: Value = convert(hub(), &gate("v2", spec.clone()), "v1").await;
    assert_eq!(old["spec"], json!({"size": 1, "servers": []}));
    assert_eq!(convert::<Value>(hub(), &old, "v2").await["spec"], spec);
}

#[tokio::test]
#[should_panic(expected = "it did not convert back when it was read")]
async fn what_does_not_convert_back_can_be_read_and_is_not_written_with_a_loss() {
    let picky = || {
        let up = async |old: Old| {
            if old.spec.size == 0 { Err("no size") } else { Ok(Current::from(old)) }
        };
        Hub::<Current>::new().spoke_with(up, async |new| Ok(Old::from(new)))
    };
    let mut old: Value =
        convert(picky(), &gate("v2", json!({"replicas": 0, "weight": 5})), "v1").await;
    old["spec"]["size"] = 1.into();
    convert::<Value>(picky(), &old, "v2").await;
}

#[tokio::test]
async fn edits_read_back_for_any_object() {
    RoundTrips::of(hub()).count(300).assert().await;
}

/// Keeps the whole spec in an annotation, and puts it back in the way that `restore` has.
fn by_hand(restore: fn(&mut Value, Value)) -> Conversion {
    let crd = kube::core::crd::merge_crds(vec![Old::crd(), Current::crd()], "v2").unwrap();
    Conversion::untyped(crd, move |object: DynamicObject, to| async move {
        let mut object = json!(object);
        let mut converted: Value = convert(hub().losing_fields(), &object, &to).await;
        let annotations = &mut converted["metadata"]["annotations"];
        if to == "v1" {
            annotations["kept"] = object["spec"].take().to_string().into();
        } else if let Some(kept) = annotations.as_object_mut().and_then(|all| all.remove("kept")) {
            restore(&mut converted["spec"], kept.as_str().unwrap().parse().unwrap());
        }
        serde_json::from_value(converted)
    })
}

#[tokio::test]
#[should_panic(expected = "it does not read back as it was written")]
async fn round_trips_find_an_edit_that_is_undone() {
    RoundTrips::of(by_hand(|spec, kept| *spec = kept)).count(20).waive("status").assert().await;
}

#[tokio::test]
#[should_panic(expected = "in v1, it is on another item")]
async fn round_trips_find_a_kept_value_that_moves() {
    let by_place = by_hand(|spec, kept| {
        let paths =
            kept["targets"].as_array().into_iter().flatten().filter_map(|it| it.get("service"));
        let targets = spec.get_mut("targets").and_then(Value::as_array_mut).into_iter().flatten();
        targets
            .zip(paths)
            .for_each(|(target, kept)| target["service"]["paths"] = kept["paths"].clone());
    });
    RoundTrips::of(by_place).count(100).assert().await;
}
