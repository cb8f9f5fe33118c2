//! An application that demands the API server's client certificate, through `evenkeel inject`.

use std::fs;
use std::path::Path;

use evenkeel_e2e::caller::{Caller, NAME};
use evenkeel_e2e::issuer::Layout;
use evenkeel_e2e::on_node::{await_count, pods, restart, roll_out};
use evenkeel_e2e::peer::Issuer;
use evenkeel_e2e::stage::TARGETS;
use evenkeel_e2e::{peer, stage, traffic};
use evenkeel_testkit::lab::Node;
use serde_json::json;

use crate::injected::{IMAGE, evenkeel, inject, move_in};
use crate::{PROGRAM, assert_lossless_with};

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs root and Go"]
async fn only_the_api_server_gets_to_an_application_behind_a_sidecar_and_no_call_is_lost() {
    let (caller, issue) = (Caller::new().unwrap(), Layout::CertManager.issue().unwrap());
    let program = peer::build(Path::new(PROGRAM)).await.unwrap();
    let node = Node::start_with_flags(&[&caller.flag()]).await.unwrap();
    node.load_image(IMAGE, &evenkeel(), &[]).await.unwrap();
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
    let pod = format!("pods/https:{}:9443", pods(&node).await.unwrap()[0]);
    for (place, says) in [
        ("services/https:widget-operator:9443", "needs a client certificate"),
        (&pod, "certificate required"),
    ] {
        let path =
            format!("/api/v1/namespaces/widgets/{place}/proxy/validate-example-com-v1-widget");
        let refusal = node.send("POST", &path, &json!({})).await.unwrap_err().to_string();
        assert!(refusal.contains(says), "{refusal}");
    }
}
