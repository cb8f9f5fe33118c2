//! An APIService as a target, of the library and of the sidecar.

use std::net::SocketAddr;
use std::process::Command;

use anyhow::ensure;
use axum::routing::get;
use evenkeel::{Install, Webhooks};
use evenkeel_core::registration::{Entry, TargetKind};
use evenkeel_e2e::programs::mock;
use evenkeel_e2e::stage::NAMESPACE;
use evenkeel_testkit::lab::Cluster;
use evenkeel_testkit::{TestCluster, until};
use serde_json::{Value, json};
use tokio::net::TcpListener;

use crate::{PROGRAM, installed};

pub const NAME: &str = "v1.things.example.com";
pub const OBJECT: &str = "/apis/apiregistration.k8s.io/v1/apiservices/v1.things.example.com";
pub const DISCOVERY: &str = "/apis/things.example.com/v1";

/// Registers the API at `address`, through a Service called `things`. It needs no endpoints that way.
pub async fn register(cluster: &Cluster, namespace: &str, address: SocketAddr) {
    let (ip, port) = (address.ip(), address.port());
    let manifests = format!(
        "---
        {{apiVersion: v1, kind: Service, metadata: {{name: things, namespace: {namespace}}},
          spec: {{type: ExternalName, externalName: {ip}}}}}\n---
        {{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {{name: {NAME}}},
          spec: {{group: things.example.com, version: v1, groupPriorityMinimum: 1, versionPriority: 1,
            service: {{namespace: {namespace}, name: things, port: {port}}}}}}}"
    );
    cluster.apply(manifests).await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn the_librarys_routes_are_reached_through_its_api_service_also_after_a_revocation() {
    let webhooks = Webhooks::new("things").api_service("things.example.com", "v1");
    let at_url = webhooks.manifests(Install::at_url("things", "https://127.0.0.1")).unwrap_err();
    assert!(at_url.to_string().contains("only at a Service"), "{at_url}");

    let cluster = TestCluster::start().await.unwrap();
    let routes = axum::Router::new().route(DISCOVERY, get(async || r#"{"resources": []}"#));
    cluster.serve_with(webhooks, |server| server.routes(routes)).await.unwrap();
    let read = async |path: &str| {
        let request = http::Request::get(path).body(Vec::new()).unwrap();
        cluster.client().request::<Value>(request).await.unwrap()
    };
    let bundle = async || {
        let mut entries = Entry::all_in(TargetKind::ApiService, &read(OBJECT).await).unwrap();
        entries.remove(0).entry.client_config.bundle().unwrap()
    };
    let first = bundle().await;

    let mut rotate = Command::new(PROGRAM);
    rotate.args("evenkeel rotate -n webhooks things-root --wait --revoke".split(' '));
    let rotated = rotate.env("KUBECONFIG", cluster.kubeconfig()).output().unwrap();
    assert!(rotated.status.success(), "{rotated:?}");
    let second = bundle().await;
    assert!(second.len() == 1 && second != first, "{second:?}");
    assert_eq!(read(DISCOVERY).await, json!({"resources": []}));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_sidecar_names_a_missing_api_service_and_then_fills_and_repairs_its_bundle() {
    let (stage, application) =
        (installed(&[]).await, TcpListener::bind("127.0.0.1:0").await.unwrap());
    let upstream = format!("--upstream=http://{}", application.local_addr().unwrap());
    tokio::spawn(mock::serve(application, None, None));
    for line in [
        format!(
            "clusterrole api --resource=apiservices --resource-name={NAME} --verb=get,list,watch,patch"
        ),
        "clusterrolebinding api --clusterrole=api --serviceaccount=widgets:widget-operator".into(),
    ] {
        stage.paste(&format!("kubectl create {line}")).await.unwrap();
    }
    let sidecar =
        stage.sidecar(&[&format!("apiservice/{NAME}")]).args([&upstream, "--service=things"]);
    let pod = stage.pods.start(&sidecar, 1).await.unwrap().remove(0);
    pod.shows("/readyz?verbose", "does not exist: apply it").await.unwrap();

    register(&stage, NAMESPACE, pod.address()).await;
    let served = until("the API is served", || stage.get(DISCOVERY)).await.unwrap();
    assert_eq!(served["kind"], "APIResourceList");
    pod.shows("/readyz?verbose", &format!("[+]apiservice/{NAME} ok")).await.unwrap();

    let before = stage.get(OBJECT).await.unwrap()["spec"].take();
    stage.send("PATCH", OBJECT, &json!({"spec": {"caBundle": null}})).await.unwrap();
    let repaired = || async {
        ensure!(stage.get(OBJECT).await?["spec"] == before, "it is not");
        Ok(())
    };
    until("the bundle is repaired", repaired).await.unwrap();
}
