//! Rollouts behind a managed control plane, whose calls come through a tunnel.

use std::time::Duration;

use evenkeel_e2e::on_node::{await_count, kubectl, restart};
use evenkeel_e2e::ordinary::Install;
use evenkeel_e2e::repeats;
use evenkeel_e2e::traffic::{during_with, steady};
use evenkeel_testkit::lab::{Node, Plan};

use crate::assert_lossless_with;
use crate::webhook::Webhook;

async fn behind_a_tunnel() -> Node {
    Node::start_planned(Plan { nodes: 2, konnectivity: true, ..Plan::default() }).await.unwrap()
}

async fn rollouts(node: &Node) -> anyhow::Result<()> {
    for _ in 0..repeats(3, 10) {
        restart(node).await?;
    }
    await_count(node, 2).await
}

async fn assert_survives_rollouts(Webhook { node, samples, .. }: Webhook) {
    let pod = kubectl(&node, "get pods -o jsonpath={.items[0].status.podIP}").await.unwrap();
    let dial = format!("busybox nc -w 2 {pod} 8081 </dev/null");
    node.run_on(node.names()[0], &dial).await.unwrap();
    node.run_on(Node::CONTROL_PLANE, &dial).await.expect_err("there is a way past the tunnel");
    assert_lossless_with(&node, &samples, steady(), rollouts(&node)).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs root and Go"]
async fn the_library_rolls_out_with_no_call_lost() {
    assert_survives_rollouts(Webhook::library(behind_a_tunnel().await, 2, Duration::ZERO).await)
        .await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs root and Go"]
async fn the_sidecar_rolls_out_with_no_call_lost() {
    let install = Install { replicas: 2, ..Install::default() };
    assert_survives_rollouts(Webhook::with_sidecar(behind_a_tunnel().await, install).await).await;
}

/// The control.
#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs root and Go"]
async fn the_application_alone_loses_calls() {
    let install = Install { replicas: 2, ..Install::default() };
    let Webhook { node, samples, .. } = Webhook::alone(behind_a_tunnel().await, install).await;
    let tally = during_with(&[&node], samples, steady(), rollouts(&node)).await.unwrap();
    println!("{tally}");
    assert!(tally.failed() > 0);
}
