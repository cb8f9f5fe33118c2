//! Faults from public reports, each rebuilt with its cause. The API server shows the fault first.

use anyhow::{Context, ensure};
use evenkeel_testkit::lab::{ControlPlane, until};
use serde_json::{Value, json};

use crate::dropping::trays;
use crate::evidence::{Server, glance};
use crate::preflight::preflight;
use crate::stored::{apply_on_the_server, case, tray};

const CONFIG_MAPS: &str = "/api/v1/namespaces/default/configmaps";

/// With the CRD of Trays, which stores v1 and also serves v2, and the Tray `a`.
pub async fn with_a_tray() -> (ControlPlane, Value) {
    let (plane, crd) = (ControlPlane::start().await.unwrap(), case("migrate-leaves-old-managers"));
    plane.apply(&crd).await.unwrap();
    let (path, object) = (trays("v1"), tray("v1", "a"));
    until("it is stored", || plane.send("POST", &path, &object)).await.unwrap();
    (plane, crd)
}

fn on_trays(server: &Server, name: &str, path: &str, version: &str) -> Value {
    let mut made = server.webhook(name, path, "trays", "Fail");
    let rule = &mut made["webhooks"][0]["rules"][0];
    (rule["apiGroups"], rule["apiVersions"]) = (json!(["example.com"]), json!([version]));
    rule["operations"] = json!(["UPDATE"]);
    made
}

async fn await_denial(plane: &ControlPlane) {
    let path = format!("{}/a", trays("v1"));
    let is_denied = || async {
        let answer = format!("{:?}", plane.send("PATCH", &path, &json!({})).await);
        ensure!(answer.contains("denied the request"), answer);
        Ok(())
    };
    until("a write is denied", is_denied).await.unwrap();
}

/// projectcalico/calico#12700
#[tokio::test]
async fn a_set_of_objects_fails_every_apply() {
    let (plane, mut crd) = with_a_tray().await;
    let item = json!({"type": "object", "x-kubernetes-map-type": "atomic"});
    for version in crd["spec"]["versions"].as_array_mut().unwrap() {
        version["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"]["ranges"] =
            json!({"type": "array", "x-kubernetes-list-type": "set", "items": item});
    }
    preflight(&plane, &crd.to_string(), &[])
        .await
        .find("error set-of-objects", &["spec.ranges"])
        .unwrap();
    plane.apply(&crd).await.unwrap();
    let mut object = tray("v1", "a");
    object["spec"]["ranges"] = json!([{}]);
    let fails = || async {
        let answer = format!("{:?}", apply_on_the_server(&plane, &object).await);
        ensure!(answer.contains("associative list without keys"), answer);
        Ok(())
    };
    until("an apply fails", fails).await.unwrap();
    glance(&plane).await.find("error set-of-objects", &["spec.ranges"]).unwrap();
}

/// elastic/cloud-on-k8s#4270
#[tokio::test]
async fn the_validator_of_one_version_judges_the_other_too() {
    let ((plane, _), server) = (with_a_tray().await, Server::start().await);
    let mut both = on_trays(&server, "first", "/allow", "v1");
    let second = on_trays(&server, "second", "/deny", "v2")["webhooks"][0].take();
    both["webhooks"].as_array_mut().unwrap().push(second);
    plane.apply(&both).await.unwrap();
    await_denial(&plane).await;
    glance(&plane).await.find("warning overlapping-versions", &["matchPolicy: Exact"]).unwrap();
    both["webhooks"]
        .as_array_mut()
        .unwrap()
        .iter_mut()
        .for_each(|it| it["matchPolicy"] = "Exact".into());
    plane.apply(&both).await.unwrap();
    let (path, nothing) = (format!("{}/a", trays("v1")), json!({}));
    until("the write passes", || plane.send("PATCH", &path, &nothing)).await.unwrap();
    assert!(!glance(&plane).await.has("overlapping-versions"));
}

/// hashicorp/vault-k8s#257
#[tokio::test]
async fn a_server_that_speaks_only_v1beta1_is_sent_that() {
    let (plane, server) = (ControlPlane::start().await.unwrap(), Server::start().await);
    let mut webhook = server.webhook("old", "/no-kind", "configmaps", "Fail");
    webhook["webhooks"][0]["admissionReviewVersions"] = json!(["v1", "v1beta1"]);
    plane.apply(webhook).await.unwrap();
    let object = json!({"metadata": {"generateName": "a"}});
    let write = || plane.send("POST", CONFIG_MAPS, &object);
    until("writes fail", || async { write().await.err().context("they pass") }).await.unwrap();
    let diagnosis = glance(&plane).await;
    let fix = &diagnosis.find("error bad-reply", &["v1beta1"]).unwrap()["fix"];
    plane.paste(fix["command"].as_str().unwrap()).await.unwrap();
    until("writes pass", write).await.unwrap();
}

/// kubernetes-sigs/cloud-provider-kind#374, and kubernetes/kubernetes#102641
#[tokio::test]
async fn a_version_that_is_not_served_is_named_by_a_release_or_by_a_dependent() {
    let (plane, mut crd) = with_a_tray().await;
    let diagnosis = preflight(&plane, &tray("v3", "b").to_string(), &[]).await;
    diagnosis.find("error version-not-served", &["Do not delete"]).unwrap();
    plane.apply(tray("v3", "b")).await.unwrap_err();

    let uid = plane.get(&format!("{}/a", trays("v1"))).await.unwrap()["metadata"]["uid"].take();
    let owner = json!({"apiVersion": "example.com/v2", "kind": "Tray", "name": "a", "uid": uid});
    let child = json!({"metadata": {"name": "child", "ownerReferences": [owner]}});
    plane.send("POST", CONFIG_MAPS, &child).await.unwrap();
    assert!(!glance(&plane).await.has("stale-owner-references"));
    crd["spec"]["versions"][1]["served"] = false.into();
    let words = ["configmaps such as default/child"];
    preflight(&plane, &crd.to_string(), &[]).await.find("error version-dropped", &words).unwrap();
    plane.apply(&crd).await.unwrap();
    glance(&plane).await.find("warning stale-owner-references", &words).unwrap();
}

/// ai-dynamo/grove#416
#[tokio::test]
async fn a_denial_holds_the_finalizer_of_an_object_that_is_being_deleted() {
    let ((plane, _), server) = (with_a_tray().await, Server::start().await);
    let mut held = tray("v1", "held");
    held["metadata"]["finalizers"] = json!(["example.com/hold"]);
    plane.send("POST", &trays("v1"), &held).await.unwrap();
    plane.apply(on_trays(&server, "strict", "/deny", "v1")).await.unwrap();
    await_denial(&plane).await;
    assert!(!glance(&plane).await.has("denies-finalizing"));
    plane.send("DELETE", &format!("{}/held", trays("v1")), &json!({})).await.unwrap();
    let diagnosis = glance(&plane).await;
    let finding = diagnosis.findings().iter().find(|it| it["code"] == "denies-finalizing");
    assert!(
        finding.is_some_and(|it| it["message"].to_string().contains("tray/held")),
        "{diagnosis}"
    );
}

/// kyverno/kyverno#365
#[tokio::test]
async fn a_patch_that_replaces_every_annotation_is_found() {
    let (plane, server) = (ControlPlane::start().await.unwrap(), Server::start().await);
    let mutator = |name, path| {
        let mut made = server.webhook(name, path, "configmaps", "Fail");
        made["kind"] = "MutatingWebhookConfiguration".into();
        made
    };
    plane.apply(mutator("careful", "/mark")).await.unwrap();
    assert!(!glance(&plane).await.has("drops-fields"));
    plane.apply(mutator("careless", "/overwrite")).await.unwrap();
    let object = json!({"metadata": {"generateName": "a", "annotations": {"keep": "me"}}});
    let is_lost = || async {
        ensure!(
            plane.send("POST", CONFIG_MAPS, &object).await?["metadata"]["annotations"]["keep"]
                .is_null()
        );
        Ok(())
    };
    until("the annotation is lost", is_lost).await.unwrap();
    glance(&plane)
        .await
        .find("warning drops-fields", &["metadata.annotations", "careless"])
        .unwrap();
}
