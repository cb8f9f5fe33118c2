//! What a `Hub` keeps, under careless and hostile clients of a real API server.

use std::path::Path;

use evenkeel_e2e::gadgets::{self, apply, gadget};
use evenkeel_e2e::programs::gadget::Release;
use evenkeel_e2e::stage::{self, Stage};
use evenkeel_e2e::traffic::{widget, widgets};
use evenkeel_model::Version;
use serde_json::{Value, json};

use crate::sequences::{routes, serving_routes};
use crate::{PROGRAM, evenkeel, serving};

const CRD: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/routes.example.com";

fn route(version: Version, name: &str, spec: Value) -> Value {
    let api_version = format!("example.com/{}", version.name());
    json!({"apiVersion": api_version, "kind": "Route", "metadata": {"name": name}, "spec": spec})
}

async fn apply_route(stage: &Stage, spec: Value) -> Value {
    apply_in(stage, Version::V1, spec).await
}

async fn apply_in(stage: &Stage, version: Version, spec: Value) -> Value {
    let request = http::Request::patch(routes(version) + "/a?fieldManager=helm&force=true")
        .header("content-type", "application/apply-patch+yaml")
        .body(route(version, "a", spec).to_string().into_bytes());
    stage.client().request::<Value>(request.unwrap()).await.unwrap()["spec"].take()
}

#[tokio::test]
async fn a_creator_can_neither_forge_fields_nor_break_the_kind_with_an_annotation() {
    let stage = serving().await;
    let whole = json!({"spec": {"replicas": 9, "color": "red"}, "status": {"summary": "forged"}});
    let record = json!({"v1": {"left": {"spec": {"replicas": 1}}, "whole": whole}});
    let mut forged = widget("v1alpha1", "forged", json!({"size": 1}));
    forged["metadata"]["annotations"] = json!({"evenkeel.dev/kept-unknown": record.to_string()});
    stage.send("POST", &widgets("v1alpha1"), &forged).await.unwrap();
    let stored = stage.get(&(widgets("v1") + "/forged")).await.unwrap();
    assert_eq!(stored["spec"], json!({"replicas": 1, "color": "blue"}));
    assert_ne!(stored["status"]["summary"], "forged");

    for key in ["kept", "kept-unknown"] {
        let mut damaged = widget("v1", key, json!({"replicas": 1}));
        damaged["metadata"]["annotations"] = json!({format!("evenkeel.dev/{key}"): "x"});
        stage.send("POST", &widgets("v1"), &damaged).await.unwrap();
    }
    let list = stage.get(&(widgets("v1alpha1") + "?limit=9")).await.unwrap();
    assert_eq!(list["items"].as_array().unwrap().len(), 3);
}

#[tokio::test]
async fn an_apply_still_removes_fields_once_a_label_was_set_in_an_old_version() {
    let stage = serving_routes(Version::V1).await;
    let listener = json!({"name": "web", "number": 80});
    let mut spec =
        json!({"replicas": 1, "color": "red", "weight": 5, "tags": ["x"], "listeners": [listener]});
    spec["listeners"][0]["protocol"] = "http".into();
    apply_route(&stage, spec).await;
    let label = json!({"metadata": {"labels": {"a": "b"}}});
    stage.send("PATCH", &(routes(Version::Alpha) + "/a"), &label).await.unwrap();

    let left =
        apply_route(&stage, json!({"replicas": 1, "weight": 5, "listeners": [listener]})).await;
    assert_eq!(left, json!({"replicas": 1, "weight": 5, "tags": [], "listeners": [listener]}));
}

#[tokio::test]
async fn an_applier_that_changes_its_version_takes_nothing_of_others_with_it() {
    let stage = serving_routes(Version::V1).await;
    let theirs = json!({"name": "log", "number": 514, "protocol": "udp"});
    let targets = json!([{"internet": {"domain": "example.com"}}]);
    let mut whole = json!({"replicas": 1, "color": "red", "tags": [], "targets": targets, "listeners": [theirs]});
    stage
        .send("POST", &routes(Version::V1), &route(Version::V1, "a", whole.clone()))
        .await
        .unwrap();
    whole["listeners"] = json!([theirs, {"name": "web", "number": 80}]);
    let specs = [
        json!({"replicas": 1, "listeners": [{"name": "web", "number": 80}]}),
        json!({"size": 1, "ports": [{"name": "web", "port": 80}]}),
        json!({"count": 1, "sockets": {"web": {"number": 80}}}),
    ];
    let (v1, alpha, beta) = (Version::V1, Version::Alpha, Version::Beta);
    for version in [alpha, v1, beta, alpha, beta, v1, alpha] {
        apply_in(&stage, version, specs[version as usize].clone()).await;
        let stored = stage.get(&(routes(v1) + "/a")).await.unwrap();
        assert_eq!(
            (&stored["spec"], stored["metadata"].get("annotations")),
            (&whole, None),
            "{version:?}"
        );
    }
}

#[tokio::test]
async fn a_client_that_hides_its_write_from_managed_fields_gains_nothing() {
    let stage = serving_routes(Version::V1).await;
    apply_route(&stage, json!({"replicas": 1})).await;
    let status = json!({"status": {"phase": "Ready", "detail": "true"}});
    stage.send("PATCH", &(routes(Version::V1) + "/a/status"), &status).await.unwrap();
    let (old, new) = (routes(Version::Alpha) + "/a", routes(Version::V1) + "/a");
    // The first resets them. With the second the API server cannot work them out.
    let unknown = json!({
        "manager": "x", "operation": "Update", "apiVersion": "example.com/v9",
        "fieldsType": "FieldsV1", "fieldsV1": {"f:spec": {"f:x": {}}},
    });
    for entries in [json!([unknown]), json!([{}])] {
        let forge = async |whole: Value| {
            let record = json!({"left": {"spec": {}, "status": {}}, "whole": whole});
            let annotations = json!({"evenkeel.dev/kept": record.to_string()});
            let patch = json!({"metadata": {"annotations": annotations, "managedFields": entries}});
            stage.send("PATCH", &old, &patch).await
        };
        let refusal = forge(json!({"spec": {"weight": 9999}, "status": {}})).await.unwrap_err();
        assert!(refusal.to_string().contains("is over its maximum of 1000"), "{refusal}");
        forge(json!({"spec": {}, "status": {"detail": "forged"}})).await.unwrap();
        assert_eq!(stage.get(&new).await.unwrap()["status"], json!({"phase": "Ready"}));
    }
}

#[tokio::test]
async fn a_typed_controller_of_an_old_version_leaves_the_rest_of_the_status() {
    let stage = serving_routes(Version::V1).await;
    apply_route(&stage, json!({"replicas": 1})).await;
    let (old, new) = (routes(Version::Alpha) + "/a", routes(Version::V1) + "/a");
    let status = json!({"status": {"phase": "Starting", "detail": "id-42"}});
    stage.send("PATCH", &format!("{new}/status"), &status).await.unwrap();
    let mut object = stage.get(&old).await.unwrap();
    object["status"] = json!({"phase": "Ready"});
    // The API server takes no annotation from a write of the status.
    let kept = &mut object["metadata"]["annotations"]["evenkeel.dev/kept"];
    *kept = kept.as_str().unwrap().replace("id-42", "forged").into();
    stage.send("PUT", &format!("{old}/status"), &object).await.unwrap();
    assert_eq!(
        stage.get(&new).await.unwrap()["status"],
        json!({"phase": "Ready", "detail": "id-42"})
    );
}

#[tokio::test]
async fn what_is_stored_in_a_spoke_fails_no_later_read_and_migrate_names_what_would_not_come_back()
{
    let stage = serving_routes(Version::Alpha).await;
    let mut labelled = route(Version::Alpha, "labelled", json!({"size": 1}));
    labelled["metadata"]["labels"] = json!({"evenkeel.dev/kept-incomplete": "true"});
    let heavy = route(Version::V1, "heavy", json!({"replicas": 1, "weight": 900, "color": "red"}));
    stage.send("POST", &routes(Version::Alpha), &labelled).await.unwrap();
    stage.send("POST", &routes(Version::V1), &heavy).await.unwrap();
    let unowned =
        json!([{"op": "remove", "path": "/metadata/managedFields/0/fieldsV1/f:metadata"}]);
    stage.send("PATCH", &(routes(Version::Alpha) + "/labelled"), &unowned).await.unwrap();

    let weight =
        "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/weight/maximum";
    let next = json!([
        {"op": "replace", "path": weight, "value": 100},
        {"op": "replace", "path": "/spec/versions/0/storage", "value": true},
        {"op": "replace", "path": "/spec/versions/1/storage", "value": false},
    ]);
    stage.send("PATCH", CRD, &next).await.unwrap();
    let (code, report) = evenkeel(&stage, &["migrate", "crd/routes.example.com", "--yes"]).await;
    let loss = json!([{"object": "default/heavy", "cause": "it would lose or change spec.weight of v1alpha1"}]);
    assert_eq!((code, &report["check"]["losses"]["first"]), (1, &loss), "{report:#}");
    assert_eq!(report["check"]["objects"], 2);
}

#[tokio::test]
async fn an_object_with_no_room_to_keep_anything_can_be_listed_and_is_not_written_with_a_loss() {
    let stage = serving_routes(Version::V1).await;
    let mut full = route(Version::V1, "full", json!({"replicas": 1, "color": "red"}));
    full["metadata"]["annotations"] = json!({"a": "b".repeat((256 << 10) - 1)});
    stage.send("POST", &routes(Version::V1), &full).await.unwrap();
    let list = stage.get(&(routes(Version::Alpha) + "?limit=9")).await.unwrap();
    assert_eq!(list["items"][0]["spec"]["size"], 1);

    let patch = json!({"spec": {"size": 2}});
    let refusal =
        stage.send("PATCH", &(routes(Version::Alpha) + "/full"), &patch).await.unwrap_err();
    assert!(refusal.to_string().contains("use a version that has these fields"), "{refusal}");
    assert_eq!(stage.get(&(routes(Version::V1) + "/full")).await.unwrap()["spec"]["color"], "red");
}

#[tokio::test]
async fn what_the_first_format_has_stored_comes_back_whole() {
    let stored: Vec<Value> = serde_json::from_str(include_str!("kept-e2dcc86.json")).unwrap();
    let stage = serving_routes(Version::Alpha).await;
    // A later release has added these two fields, which the replica does not know.
    let spec = "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties";
    let open = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    let later = json!([
        {"op": "add", "path": format!("{spec}/later"), "value": open},
        {"op": "add", "path": format!("{spec}/listeners/items/properties/later"), "value": {"type": "integer"}},
    ]);
    stage.send("PATCH", CRD, &later).await.unwrap();
    let sample = route(Version::V1, "sample", json!({"replicas": 1, "later": {}}));
    let path = routes(Version::V1) + "?dryRun=All&fieldValidation=Strict";
    evenkeel_testkit::until("it has the fields", || stage.send("POST", &path, &sample))
        .await
        .unwrap();

    for case in stored {
        let name = case["stored"]["metadata"]["name"].as_str().unwrap();
        let version = if name.starts_with("v1alpha1") { Version::Alpha } else { Version::Beta };
        stage.send("POST", &routes(version), &case["stored"]).await.unwrap();
        let read = stage.get(&format!("{}/{name}", routes(Version::V1))).await.unwrap();
        assert_eq!(read["spec"], case["whole"], "{name}");
    }
}

/// Nothing tells such a status from a forged one, so this is the changelog's upgrade step.
#[tokio::test]
async fn a_status_that_the_first_format_stored_is_not_lost_in_silence_and_is_whole_once_written() {
    let stage = serving_routes(Version::Alpha).await;
    let (old, new) = (routes(Version::Alpha) + "/a", routes(Version::V1) + "/a");
    let mut stored = route(Version::Alpha, "a", json!({"size": 1}));
    let kept = r#"{"whole":{"status":{"detail":"id-42"}},"left":{"status":{}}}"#;
    stored["metadata"]["annotations"] = json!({"evenkeel.dev/kept": kept});
    stage.send("POST", &routes(Version::Alpha), &stored).await.unwrap();
    let whole = json!({"phase": "Ready", "detail": "id-42"});
    stage
        .send("PATCH", &format!("{old}/status"), &json!({"status": {"phase": "Ready"}}))
        .await
        .unwrap();
    assert_eq!(stage.get(&new).await.unwrap()["status"], json!({"phase": "Ready"}));

    let store_the_hub = json!([
        {"op": "replace", "path": "/spec/versions/0/storage", "value": true},
        {"op": "replace", "path": "/spec/versions/1/storage", "value": false},
    ]);
    stage.send("PATCH", CRD, &store_the_hub).await.unwrap();
    let migrate = ["migrate", "crd/routes.example.com", "--yes"];
    let (code, report) = evenkeel(&stage, &migrate).await;
    assert!(code == 1 && report.to_string().contains("status.detail"), "{report:#}");

    stage.send("PATCH", &format!("{new}/status"), &json!({"status": whole})).await.unwrap();
    let (code, report) = evenkeel(&stage, &migrate).await;
    assert_eq!((code, &stage.get(&new).await.unwrap()["status"]), (0, &whole), "{report:#}");
}

/// `.ci/release` builds the last release's programs into the folder that `EVENKEEL_RELEASED` names.
#[tokio::test]
#[ignore = "needs the last release"]
async fn replicas_of_the_last_release_and_of_this_one_convert_side_by_side() {
    let released = std::env::var_os("EVENKEEL_RELEASED").expect("run this through .ci/release");
    let programs = [Path::new(&released).join("evenkeel-e2e"), PROGRAM.into()];
    // The replicas do not know `finish`, so both annotations are in use.
    let stage = gadgets::serving(Path::new(PROGRAM), Release::Third, 1).await.unwrap();
    let template = |side: usize| stage::template(&programs[side], &["gadget", "second"]);
    let whole = |number: usize| {
        let listeners = json!([
            {"name": "web", "number": number, "protocol": "http"},
            {"name": "log", "number": 514, "protocol": "udp"},
        ]);
        json!({"replicas": 1, "color": "red", "finish": "matt", "listeners": listeners})
    };
    // The last release writes a `None` as null.
    let spec_of = |object: &Value| evenkeel_core::patch::without_nulls(&object["spec"]);
    let round = async |name: String| {
        let [old, new] = ["v1alpha1", "v1"].map(|it| format!("{}/{name}", gadgets::path(it)));
        apply(&stage, "helm", &gadget("v1", &name, whole(80))).await.unwrap();
        let label = json!({"metadata": {"labels": {"a": "b"}}});
        stage.send("PATCH", &old, &label).await.unwrap();
        apply(&stage, "helm", &gadget("v1", &name, whole(81))).await.unwrap();
        assert_eq!(spec_of(&stage.get(&new).await.unwrap()), whole(81), "{name}");
    };
    // Each side reads what the other has stored.
    for side in [0, 1, 0] {
        stage.pods.roll(&template(side)).await.unwrap();
        round(format!("by-{}", stage.pods.pods()[0].name())).await;
        let list = stage.get(&(gadgets::path("v1") + "?limit=9")).await.unwrap();
        assert!(
            list["items"].as_array().unwrap().iter().all(|it| spec_of(it) == whole(81)),
            "{list}"
        );
    }
    // Then both serve, so that the conversions of one request go to either.
    stage.pods.start_ready(&template(1), 1).await.unwrap();
    futures::future::join_all((0..100).map(|n| round(format!("both-{n}")))).await;
    for pod in stage.pods.pods() {
        let metrics = pod.get("/metrics").await.unwrap();
        let is_busy = |line: &str| line.contains("converted") && !line.ends_with(" 0");
        assert!(metrics.lines().any(is_busy), "{} has converted nothing", pod.name());
    }
}
