//! `kubectl drain` on each of several nodes in turn, with every default.

use std::time::Duration;

use anyhow::{Result, ensure};
use evenkeel_cluster::load::Pace;
use evenkeel_e2e::on_node::{await_count, await_rollout, kubectl, last_words, pods, restart};
use evenkeel_e2e::ordinary::Install;
use evenkeel_e2e::traffic::{during_with, steady};
use evenkeel_testkit::lab::{Node, Plan, Tool};
use tokio::time::Instant;

use crate::assert_lossless_with;
use crate::webhook::Webhook;

const QUICK: Duration = Duration::from_secs(1);
const SLOW: Duration = Duration::from_secs(60);

/// With two, the second drain finds every replica on one node. With aggregator routing, no pod
/// can serve while it terminates.
async fn two_nodes() -> Node {
    Node::start_planned(Plan { nodes: 2, aggregator_routing: false, ..Plan::default() })
        .await
        .unwrap()
}

async fn library(replicas: u16, start_time: Duration) -> Webhook {
    Webhook::library(two_nodes().await, replicas, start_time).await
}

async fn sidecar(replicas: u16, start_time: Duration) -> Webhook {
    let install = Install { replicas, start_time, ..Install::default() };
    Webhook::with_sidecar(two_nodes().await, install).await
}

/// A drain takes minutes, and a gap in it seconds.
fn pace() -> Pace {
    Pace { pause: Duration::from_millis(50), ..steady() }
}

/// As a cluster upgrade does: the next drain starts as soon as the last has ended.
async fn drain_each(node: &Node) -> Result<()> {
    let first = kubectl(node, "get pods -o jsonpath={.items[0].spec.nodeName}").await?;
    let mut names = node.names();
    names.sort_by_key(|name| *name != first);
    for name in names {
        let begun = Instant::now();
        let mut drain = node.command(Tool::Kubectl.path().await?);
        let output = drain.args(["drain", name, "--ignore-daemonsets", "--timeout=4m"]).output();
        let output = output.await?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        let evicted = String::from_utf8(output.stdout)?.matches(" evicted").count();
        ensure!(evicted > 0, "{name} had no pod to evict");
        println!("{name} was drained of {evicted} in {:.0?}", begun.elapsed());
        node.kubectl(&["uncordon", name]).await?;
    }
    await_rollout(node).await
}

async fn assert_survives_drains(webhook: &Webhook) {
    let Webhook { node, samples, .. } = webhook;
    assert_lossless_with(node, samples, pace(), drain_each(node)).await;
}

/// With no successor on its way, a pod has nobody to wait for, though calls keep coming.
async fn assert_leaves_soon(webhook: &Webhook, removal: impl Future<Output = Result<String>>) {
    let Webhook { node, samples, .. } = webhook;
    let leave = async {
        removal.await?;
        let begun = Instant::now();
        // It gives up long before a pod that waits for a successor would.
        kubectl(node, "wait pods --all --for=delete --timeout=60s").await?;
        println!("the pods were gone after {:.0?}", begun.elapsed());
        await_count(node, 0).await
    };
    during_with(&[node], samples.clone(), pace(), leave).await.unwrap();
}

async fn assert_scales_to_zero_and_uninstalls_soon(webhook: Webhook) {
    let Webhook { node, manifests, .. } = &webhook;
    assert_leaves_soon(&webhook, kubectl(node, "scale deploy/widget-operator --replicas=0")).await;
    kubectl(node, "scale deploy/widget-operator --replicas=2").await.unwrap();
    await_rollout(node).await.unwrap();
    let uninstall = node.kubectl_with(&["delete", "--wait=false", "-f", "-"], manifests);
    assert_leaves_soon(&webhook, uninstall).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs root"]
async fn two_sidecars_lose_no_call() {
    assert_survives_drains(&sidecar(2, QUICK).await).await;
}

/// The rest of the matrix, which takes too long for every change.
mod slow {
    use super::*;

    #[tokio::test(flavor = "multi_thread")]
    #[ignore = "needs root"]
    async fn one_sidecar_loses_no_call() {
        assert_survives_drains(&sidecar(1, QUICK).await).await;
    }

    #[tokio::test(flavor = "multi_thread")]
    #[ignore = "needs root"]
    async fn one_sidecar_that_starts_in_a_minute_loses_no_call() {
        assert_survives_drains(&sidecar(1, SLOW).await).await;
    }

    #[tokio::test(flavor = "multi_thread")]
    #[ignore = "needs root"]
    async fn two_sidecars_that_start_in_a_minute_lose_no_call() {
        assert_survives_drains(&sidecar(2, SLOW).await).await;
    }

    #[tokio::test(flavor = "multi_thread")]
    #[ignore = "needs root"]
    async fn one_library_replica_loses_no_call() {
        assert_survives_drains(&library(1, QUICK).await).await;
    }

    #[tokio::test(flavor = "multi_thread")]
    #[ignore = "needs root"]
    async fn two_library_replicas_lose_no_call() {
        assert_survives_drains(&library(2, QUICK).await).await;
    }

    #[tokio::test(flavor = "multi_thread")]
    #[ignore = "needs root"]
    async fn one_library_replica_that_starts_in_a_minute_loses_no_call() {
        assert_survives_drains(&library(1, SLOW).await).await;
    }

    #[tokio::test(flavor = "multi_thread")]
    #[ignore = "needs root"]
    async fn two_library_replicas_that_start_in_a_minute_lose_no_call() {
        assert_survives_drains(&library(2, SLOW).await).await;
    }

    #[tokio::test(flavor = "multi_thread")]
    #[ignore = "needs root"]
    async fn sidecars_wait_for_no_successor_when_scaled_to_zero_or_uninstalled() {
        assert_scales_to_zero_and_uninstalls_soon(sidecar(2, QUICK).await).await;
    }

    #[tokio::test(flavor = "multi_thread")]
    #[ignore = "needs root"]
    async fn library_replicas_wait_for_no_successor_when_scaled_to_zero_or_uninstalled() {
        assert_scales_to_zero_and_uninstalls_soon(library(2, QUICK).await).await;
    }

    #[tokio::test(flavor = "multi_thread")]
    #[ignore = "needs root"]
    async fn under_recreate_a_sidecar_makes_way_in_a_rollout_and_still_waits_in_an_eviction() {
        let install = Install { recreates: true, start_time: QUICK * 5, ..Install::default() };
        let webhook = Webhook::with_sidecar(two_nodes().await, install).await;
        assert_survives_drains(&webhook).await;
        let node = &webhook.node;
        let pod = pods(node).await.unwrap().remove(0);
        let (log, ()) =
            tokio::try_join!(last_words(node, &pod, "evenkeel"), restart(node)).unwrap();
        assert!(
            log.contains("leaving: no other replica can start until this one has gone"),
            "{log}"
        );
    }

    /// The control.
    #[tokio::test(flavor = "multi_thread")]
    #[ignore = "needs root"]
    async fn without_the_sidecar_two_replicas_lose_calls() {
        let install = Install { replicas: 2, start_time: QUICK, ..Install::default() };
        let Webhook { node, samples, .. } = Webhook::alone(two_nodes().await, install).await;
        let tally = during_with(&[&node], samples, pace(), drain_each(&node)).await.unwrap();
        println!("{tally}");
        assert!(tally.failed() > 0);
    }
}
