//! A sidecar in a pod that has its node's network.

use evenkeel_e2e::on_node::{self, roll_out};
use evenkeel_e2e::ordinary::{self, Install};
use evenkeel_e2e::stage::{self, NAMESPACE};
use evenkeel_e2e::traffic::{self, steady};
use evenkeel_objects::manifest;
use evenkeel_testkit::lab::{Node, Plan};

use crate::assert_lossless_with;
use crate::injected::inject;
use crate::webhook::load_both_images;

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs root"]
async fn the_application_is_held_until_its_successor_on_another_node_is_ready() {
    let plan = Plan { nodes: 2, aggregator_routing: false, ..Plan::default() };
    let node = Node::start_planned(plan).await.unwrap();
    load_both_images(&node).await;
    stage::create_namespace(&node).await.unwrap();
    node.kubectl(&["label", "namespace", NAMESPACE, "pod-security.kubernetes.io/enforce-"])
        .await
        .unwrap();
    let mut original = String::new();
    for mut object in
        manifest::read("it", Install::default().manifests().unwrap().as_bytes()).unwrap()
    {
        if object.kind() == "Deployment" {
            object.value["spec"]["template"]["spec"]["hostNetwork"] = true.into();
        }
        original += &format!("---\n{}\n", object.value);
    }
    roll_out(&node, &inject(&node, &original, &[]).await).await.unwrap();
    let samples = ordinary::samples();
    traffic::await_passing(&node, &samples).await.unwrap();

    let pod = on_node::pods(&node).await.unwrap().remove(0);
    assert_lossless_with(&node, &samples, steady(), on_node::evict(&node, &pod)).await;
}
