//! `ls`, `explain` and `audit` on real pods, which they reach by port-forward.

use std::time::Duration;

use evenkeel_e2e::cases::Diagnosis;
use evenkeel_e2e::on_node::{await_count, await_rollout};
use evenkeel_e2e::ordinary::Install;
use evenkeel_objects::items;
use evenkeel_testkit::lab::{Node, until};
use serde_json::{Value, json};

use crate::PROGRAM;
use crate::clinic::Clinic;
use crate::webhook::Webhook;

const WEB: &str =
    "{apiVersion: apps/v1, kind: Deployment, metadata: {name: web, namespace: apps}, spec: {
  selector: {matchLabels: {app: web}},
  template: {metadata: {labels: {app: web}}, spec: {terminationGracePeriodSeconds: 1,
    containers: [{name: app, image: 'example.com/hook:1', resources: {requests: {cpu: 50m}}}]}}}}";

async fn run(node: &Node, args: &[&str]) -> (i32, Value) {
    let Diagnosis { code, report } = Diagnosis::by(node.inside(PROGRAM), args).await.unwrap();
    (code, report)
}

async fn first_row(node: &Node) -> Value {
    let (code, mut listing) = run(node, &["ls"]).await;
    assert_eq!((code, &listing["notSeen"]), (0, &json!([])));
    listing["rows"][0].take()
}

#[tokio::test]
#[ignore = "needs root"]
async fn ls_shows_the_sidecars_mode_and_version_and_that_an_upgrade_has_removed_it() {
    let install = Install::default();
    let original = install.manifests().unwrap();
    let Webhook { node, .. } = Webhook::with_sidecar(Node::start().await.unwrap(), install).await;
    let row = first_row(&node).await;
    assert_eq!(
        [&row["evenkeel"]["mode"], &row["evenkeel"]["version"]],
        ["follow", env!("CARGO_PKG_VERSION")]
    );
    assert!(row["readyReplicas"] == 1 && row["certificateExpires"].is_string(), "{row:#}");

    node.kubectl(&[
        "delete",
        "pods,deployments",
        "--all",
        "--namespace=widgets",
        "--grace-period=1",
    ])
    .await
    .unwrap();
    node.apply(original).await.unwrap();
    await_rollout(&node).await.unwrap();
    await_count(&node, 1).await.unwrap();
    assert_eq!(first_row(&node).await["evenkeel"]["mode"], "no");
}

#[tokio::test]
#[ignore = "needs root"]
async fn ls_shows_the_librarys_version() {
    let Webhook { node, .. } =
        Webhook::library(Node::start().await.unwrap(), 1, Duration::ZERO).await;
    let row = first_row(&node).await;
    assert_eq!(
        [&row["evenkeel"]["mode"], &row["evenkeel"]["version"]],
        ["library", env!("CARGO_PKG_VERSION")]
    );
}

/// Unlike the tests' control plane, a node's API server gives each container a token.
#[tokio::test]
#[ignore = "needs root"]
async fn a_pod_that_started_before_its_injector_is_explained_found_and_cured_by_the_restart() {
    let clinic = Clinic::open().await;
    let node = &clinic.node;
    node.load_image("example.com/added:1", PROGRAM.as_ref(), &["mock"]).await.unwrap();
    node.apply(WEB).await.unwrap();
    clinic.kubectl("rollout status --namespace=apps deployment/web").await;
    let injector =
        clinic.ca.case("healthy").unwrap().replace("POLICY", "Fail").replace("/mark", "/sidecar");
    node.apply(injector.replacen("[configmaps]", "[pods]", 1)).await.unwrap();
    clinic.await_endpoints("hook", 2).await;

    let (code, report) = run(node, &["explain", "--namespace=apps", "deployment/web"]).await;
    let pod = &report["writes"][1];
    assert_eq!((code, &pod["disagreement"]), (0, &Value::Null), "{report:#}");
    assert_eq!(pod["steps"][0]["changes"][0]["path"], "spec.containers[added]");
    assert_eq!(items(&pod["result"]["spec"]["containers"][1]["volumeMounts"]).len(), 1);

    let (code, report) = run(node, &["audit"]).await;
    let [found] = items(&report["incomplete"]) else { panic!("{report:#}") };
    assert_eq!((code, &found["owner"]), (1, &json!("deployment/web")));
    clinic.paste(&found["restart"], "command").await;
    let is_cured = || async {
        let (code, report) = run(node, &["audit"]).await;
        anyhow::ensure!(code == 0, "{report}");
        Ok(())
    };
    until("no pod lacks anything", is_cured).await.unwrap();
}
