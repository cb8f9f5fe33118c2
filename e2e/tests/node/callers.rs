//! An application that demands the API server's client certificate, through `evenkeel inject`.

use std::fs;
use std::path::Path;

use anyhow::ensure;
use evenkeel_e2e::caller::{Caller, NAME};
use evenkeel_e2e::issuer::Layout;
use evenkeel_e2e::on_node::{await_count, kubectl, pods, restart, roll_out};
use evenkeel_e2e::peer::Issuer;
use evenkeel_e2e::stage::TARGETS;
use evenkeel_e2e::{peer, stage, traffic};
use evenkeel_testkit::lab::{Node, Plan, until};
use serde_json::json;

use crate::injected::{evenkeel, inject, move_in};
use crate::{PROGRAM, assert_lossless_with};

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs root and Go"]
async fn only_the_api_server_gets_to_an_application_behind_a_sidecar_and_no_call_is_lost() {
    let (caller, issue) = (Caller::new().unwrap(), Layout::CertManager.issue().unwrap());
    let program = peer::build(Path::new(PROGRAM)).await.unwrap();
    let plan = Plan { api_flags: &[&caller.flag()], ..Plan::default() };
    let node = Node::start_planned(plan).await.unwrap();
    node.import(&evenkeel_e2e::image::archive(&evenkeel()).await.unwrap()).await.unwrap();
    node.load_image(peer::IMAGE, &program, &[]).await.unwrap();
    stage::create_namespace(&node).await.unwrap();
    let secret =
        [issue.secret, vec![("callers.crt", fs::read_to_string(caller.ca()).unwrap())]].concat();
    stage::put_secret(&node, peer::SECRET, &secret).await.unwrap();
    let original = peer::manifests(Issuer::CertManager).unwrap();
    let original = original.replace("args: []", "args: [-client-ca-name=callers.crt]");
    roll_out(&node, &original).await.unwrap();
    for target in TARGETS {
        stage::set_bundles(&node, target, &issue.bundle, "cainjector").await.unwrap();
    }
    // The API server presents no certificate in a conversion, so those fail without the sidecar.
    traffic::await_passing(&node, &traffic::admission_samples()).await.unwrap();
    assert!(format!("{:?}", traffic::faults(&node).await).contains("conversion webhook"));

    let injected = inject(&node, &original, &["--client-auth", "--client-name", NAME]).await;
    move_in(&node, &traffic::admission_samples(), &injected).await;
    traffic::await_serving(&node).await.unwrap();
    assert_lossless_with(&node, &traffic::samples(), traffic::steady(), restart(&node)).await;

    // The API server's proxy presents no certificate.
    await_count(&node, 2).await.unwrap();
    let refusal_at = async |place: &str| {
        let path =
            format!("/api/v1/namespaces/widgets/{place}/proxy/validate-example-com-v1-widget");
        node.send("POST", &path, &json!({})).await.unwrap_err().to_string()
    };
    let refusal = refusal_at("services/https:widget-operator:9443").await;
    assert!(refusal.contains("needs a client certificate"), "{refusal}");

    // In TLS 1.3 the alert races with the client's first write, so only the server can say why.
    let pod = pods(&node).await.unwrap().remove(0);
    let has_refused = async || {
        let log = kubectl(&node, &format!("logs {pod} -c manager")).await?;
        // Its own readiness check dials it over loopback, with no certificate either.
        let is_from_outside = |line: &&str| !line.contains("127.0.0.1") && !line.contains("[::1]");
        let mut lines = log.lines().filter(is_from_outside);
        ensure!(lines.any(|line| line.contains("client didn't provide a certificate")), "{log}");
        Ok(())
    };
    assert!(has_refused().await.is_err());
    let refusal = refusal_at(&format!("pods/https:{pod}:9443")).await;
    assert!(refusal.contains("error trying to reach service"), "{refusal}");
    until("the application has refused it", has_refused).await.unwrap();
}
