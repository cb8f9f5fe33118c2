//! `--steer`, under an API server that picks endpoints itself.

use std::time::Duration;

use anyhow::{Result, ensure};
use evenkeel_e2e::on_node::{self, await_count, await_rollout, kubectl, restart};
use evenkeel_e2e::traffic::{Lost, lost_during, steady};
use evenkeel_testkit::lab::{Node, Plan, until};
use tokio::time::{Instant, sleep};

use crate::assert_lossless_with;
use crate::webhook::Webhook;

const LIBRARY: bool = false;
const SIDECAR: bool = true;

async fn cluster(nodes: u8) -> Node {
    Node::start_planned(Plan { nodes, aggregator_routing: true, ..Plan::default() }).await.unwrap()
}

/// The shared slice, which is there once a replica has seen itself among the endpoints.
async fn shared(node: &Node, path: &str) -> Result<String> {
    let label = "endpointslice.kubernetes.io/managed-by=evenkeel.dev";
    kubectl(node, &format!("get endpointslices -l {label} -o jsonpath={{.items[0]{path}}}")).await
}

async fn assert_a_sole_replica_can_be_evicted(has_sidecar: bool) {
    let Webhook { node, samples, .. } = Webhook::steering(cluster(0).await, 1, has_sidecar).await;
    let life = async {
        for _ in 0..2 {
            on_node::evict(&node, &on_node::pods(&node).await?[0]).await?;
        }
        restart(&node).await?;
        await_count(&node, 1).await
    };
    assert_lossless_with(&node, &samples, steady(), life).await;

    // Two need no listing, and none leave none behind.
    for replicas in [2, 0] {
        kubectl(&node, &format!("scale deployment/widget-operator --replicas={replicas}"))
            .await
            .unwrap();
        await_count(&node, replicas).await.unwrap();
        let is_empty = || async {
            let ready = "get endpointslices -o jsonpath={.items[*].endpoints[*].conditions.ready}";
            let ready = kubectl(&node, ready).await?;
            ensure!(
                ready.matches("true").count() == replicas && !ready.contains("false"),
                "{ready}"
            );
            Ok(())
        };
        until("only Kubernetes' own slice lists a pod", is_empty).await.unwrap();
    }
}

/// Puts one replica on each of two nodes, and returns when both have been ready for a while.
async fn spread(webhook: &Webhook) {
    let Webhook { node, samples, .. } = webhook;
    let home = kubectl(node, "get pods -o jsonpath={.items[0].spec.nodeName}").await.unwrap();
    node.kubectl(&["cordon", &home]).await.unwrap();
    let growth = async {
        kubectl(node, "scale deployment/widget-operator --replicas=2").await?;
        await_count(node, 2).await?;
        await_rollout(node).await
    };
    assert_lossless_with(node, samples, steady(), growth).await;
    node.kubectl(&["uncordon", &home]).await.unwrap();
}

/// Cuts a node's power amid 20 writes a second, none of which waits for another. Returns how long
/// after the cut the last one was sent that failed.
async fn outage_after_a_power_cut(webhook: &Webhook, watch_for: Duration) -> Duration {
    let Webhook { node, samples, .. } = webhook;
    spread(webhook).await;
    let cut = async {
        sleep(Duration::from_secs(3)).await;
        let at = Instant::now();
        node.power_off("node1").await.unwrap();
        sleep(watch_for).await;
        at
    };
    let (cut_at, lost) = lost_during(node, &samples[0], cut).await;
    let Lost { sent, fault } = lost.last().expect("the dead pod got no call");
    let last = sent.duration_since(cut_at);
    println!("{} failed, the last of them sent {last:.1?} after the cut: {fault:?}", lost.len());
    for pod in on_node::pods(node).await.unwrap() {
        if kubectl(node, &format!("get pod/{pod} -o jsonpath={{.spec.nodeName}}")).await.unwrap()
            != "node1"
        {
            let log =
                kubectl(node, &format!("logs {pod} --all-containers")).await.unwrap_or_default();
            log.lines().filter(|line| line.contains("WARN")).for_each(|line| println!("{line}"));
        }
    }
    last
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs root"]
async fn evicting_a_sole_sidecar_loses_no_call() {
    assert_a_sole_replica_can_be_evicted(SIDECAR).await;
}

/// What takes too long for every change, or needs a quiet machine.
mod slow {
    use super::*;

    const STEERED_WITHIN: Duration = Duration::from_secs(3);

    #[tokio::test(flavor = "multi_thread")]
    #[ignore = "needs root"]
    async fn evicting_a_sole_library_replica_loses_no_call() {
        assert_a_sole_replica_can_be_evicted(LIBRARY).await;
    }

    #[tokio::test(flavor = "multi_thread")]
    #[ignore = "needs root"]
    async fn calls_stop_failing_soon_after_a_power_cut() {
        for has_sidecar in [LIBRARY, SIDECAR] {
            let webhook = Webhook::steering(cluster(2).await, 1, has_sidecar).await;
            assert!(
                outage_after_a_power_cut(&webhook, Duration::from_secs(20)).await < STEERED_WITHIN
            );
        }
    }

    /// The control, for 1.37. Before that it depends on which connections the API server has pooled.
    #[tokio::test(flavor = "multi_thread")]
    #[ignore = "needs root"]
    async fn with_no_steering_a_dead_node_goes_on_failing_calls() {
        let webhook = Webhook::library(cluster(2).await, 1, Duration::ZERO).await;
        assert!(outage_after_a_power_cut(&webhook, Duration::from_secs(70)).await > STEERED_WITHIN);
    }

    #[tokio::test(flavor = "multi_thread")]
    #[ignore = "needs root"]
    async fn replicas_that_cannot_reach_each_other_take_nobody_out() {
        let webhook = Webhook::steering(cluster(2).await, 1, LIBRARY).await;
        let Webhook { node, samples, .. } = &webhook;
        spread(&webhook).await;
        let revision = || shared(node, ".metadata.resourceVersion");
        let before = revision().await.unwrap();
        let partition = async {
            for name in node.names() {
                node.run_on(name, "iptables -I FORWARD -s 10.201.0.0/16 -d 10.201.0.0/16 -j DROP")
                    .await?;
            }
            let is_settled = || async {
                ensure!(revision().await? != before, "nobody has had a doubt");
                let annotations = shared(node, ".metadata.annotations").await?;
                ensure!(annotations.matches(r#":"""#).count() == 2, "{annotations}");
                Ok(())
            };
            until("the doubts are struck out", is_settled).await?;
            // It takes longer than any doubt can stand.
            let pod = on_node::pods(node).await?.remove(0);
            let logs = "logs -l app.kubernetes.io/name=widget-operator --tail=-1";
            let (last_words, ()) = tokio::try_join!(
                on_node::last_words(node, &pod, "widget-operator"),
                on_node::evict(node, &pod)
            )?;
            let logs = last_words + &kubectl(node, logs).await?;
            ensure!(!logs.contains("marked pod") && !logs.contains("cannot steer"), "{logs}");
            Ok(())
        };
        assert_lossless_with(node, samples, steady(), partition).await;
    }
}
