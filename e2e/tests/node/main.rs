//! evenkeel on real pods, with the generated manifests and every default. These need root on Linux:
//! `cargo test --workspace --tests -- --ignored --skip released:: --skip for_an_operator`.

mod admission;
mod breaks;
mod callers;
mod cases;
mod certgen;
mod clinic;
mod cures;
mod diagnosis;
mod drains;
mod drill;
mod firewall;
mod follow;
mod helm;
mod host_network;
mod injected;
mod install;
mod konnectivity;
mod machines;
mod moves;
mod narrow;
mod olm;
mod other_languages;
mod peers;
mod policy_engine;
mod preflight;
mod proxy;
mod released;
mod routing;
mod self_draining;
mod steering;
mod timeline;
mod tutorials;
mod webhook;

use std::time::Duration;

use anyhow::{Context, ensure};
use evenkeel_cluster::load::{Bursts, Cause, Pace, Sample, Tally};
use evenkeel_e2e::on_node::{await_count, kubectl, restart};
use evenkeel_e2e::traffic::{during, during_with, steady};
use evenkeel_e2e::{on_node, repeats, stage, traffic};
use evenkeel_testkit::lab::{Node, until};
use k8s_openapi::api::core::v1::Pod;
use kube::{Api, ResourceExt};
use timeline::Timeline;

const PROGRAM: &str = env!("CARGO_BIN_EXE_evenkeel-e2e");

/// Old pods must be gone this long after their successor is Ready.
const GONE_WITHIN: Duration = Duration::from_secs(20);

async fn install(replicas: usize) -> Node {
    on_node::install(PROGRAM.as_ref(), replicas).await.unwrap()
}

async fn assert_lossless(node: &Node, pace: Pace, event: impl Future<Output = anyhow::Result<()>>) {
    assert_lossless_with(node, &traffic::samples(), pace, event).await;
}

/// The API server's own count of the calls that failed is a second witness.
async fn assert_lossless_with(
    node: &Node,
    samples: &[Sample],
    pace: Pace,
    event: impl Future<Output = anyhow::Result<()>>,
) {
    let failures =
        || node.metric("apiserver_admission_webhook_rejection_count", "calling_webhook_error");
    let before = failures().await.unwrap();
    let tally: Tally = during_with(&[node], samples.into(), pace, event).await.unwrap();
    println!("{tally}");
    let (after, unrouted) = (failures().await.unwrap(), node.unrouted_dials().await.unwrap());
    let late = on_node::late_probes(node).await.unwrap();
    let clues = format!("unrouted dials: {unrouted:#?}\nlate probes: {late:#?}");
    assert_eq!((tally.failed(), after), (0, before), "{tally}\n{clues}");
}

async fn rollouts(pace: Pace) {
    let (node, count) = (install(2).await, repeats(2, 10));
    let timeline = Timeline::watch(&node);
    let rollouts = async {
        for _ in 0..count {
            restart(&node).await?;
        }
        await_count(&node, 2).await
    };
    assert_lossless(&node, pace, rollouts).await;
    let overlaps = timeline.overlaps(2 * count).await;
    println!(
        "old pods were gone {:.1?} at most after their successor was Ready",
        overlaps.iter().max().unwrap()
    );
    assert!(overlaps.iter().all(|&overlap| overlap < GONE_WITHIN), "{overlaps:?}");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs root"]
async fn rollouts_flat_out_lose_no_call() {
    rollouts(Pace::flat_out(4)).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs root"]
async fn rollouts_in_bursts_lose_no_call() {
    // The rests are longer than the quiet time, and each burst leaves idle connections behind.
    let bursts = Some(Bursts { on: Duration::from_millis(300), off: Duration::from_millis(2700) });
    rollouts(Pace { bursts, ..Pace::flat_out(32) }).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs root"]
async fn deleting_the_only_replica_loses_no_call_unless_the_api_server_picks_endpoints() {
    let node = install(1).await;
    let timeline = Timeline::watch(&node);
    let count = repeats(1, 3);
    let deletions = async {
        for _ in 0..count {
            kubectl(&node, "delete pods --all").await?;
        }
        Ok(())
    };
    if Node::has_aggregator_routing() {
        // It never picks a terminating pod, so nothing that the pod does can help.
        let tally = during(&[&node], Pace::flat_out(4), deletions).await.unwrap();
        println!("{tally}");
        return assert!(tally.failed() > 0 && tally.failed() == tally.count(Cause::Connection));
    }
    assert_lossless(&node, Pace::flat_out(4), deletions).await;
    let overlaps = timeline.overlaps(count).await;
    assert!(overlaps.iter().all(|&overlap| overlap < GONE_WITHIN), "{overlaps:?}");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs root"]
async fn deleting_the_secret_and_rolling_loses_no_call_and_uninstalling_leaves_nothing() {
    let node = install(2).await;
    let upset = async {
        tokio::try_join!(kubectl(&node, "delete secret widget-operator-root"), restart(&node))?;
        stage::rotate(&node, PROGRAM.as_ref(), &["--revoke"]).await
    };
    assert_lossless(&node, steady(), upset).await;

    stage::uninstall(&node).await.unwrap();
    await_count(&node, 0).await.unwrap();
    assert_eq!(kubectl(&node, "get secrets -o name").await.unwrap(), "");
}

/// With no pod ready, kube-proxy falls back to the terminating pods that are listed as serving.
#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs root"]
async fn deleting_a_successor_just_as_its_predecessor_leaves_loses_no_call() {
    let node = install(1).await;
    let deletions = async {
        let pods = Api::<Pod>::namespaced(node.client(), stage::NAMESPACE);
        for _ in 0..repeats(2, 3) {
            let all = pods.list(&Default::default()).await?.items;
            let live = all.iter().find(|pod| pod.metadata.deletion_timestamp.is_none());
            let name = live.context("there is no pod")?.name_any();
            pods.delete(&name, &Default::default()).await?;
            // Its log says so a second or more before the kubelet does, and then goes with the pod.
            let leaves = || async {
                let log = pods.logs(&name, &Default::default()).await;
                ensure!(log.map_or(true, |log| log.contains("leaving")), "it still serves");
                Ok(())
            };
            until("the pod leaves", leaves).await?;
        }
        Ok(())
    };
    assert_lossless(&node, Pace::flat_out(4), deletions).await;
}

/// The control: with the drain turned off, the same load does lose calls.
#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs root"]
async fn without_the_drain_deleting_the_only_replica_loses_calls() {
    let node = install(1).await;
    kubectl(
        &node,
        "set env deployment/widget-operator EVENKEEL_DRAIN_MINIMUM=0s EVENKEEL_DRAIN_DEADLINE=0s",
    )
    .await
    .unwrap();
    kubectl(&node, "rollout status deployment/widget-operator").await.unwrap();
    await_count(&node, 1).await.unwrap();
    let deletion = async {
        kubectl(&node, "delete pods --all").await?;
        traffic::await_serving(&node).await
    };
    let tally = during(&[&node], steady(), deletion).await.unwrap();
    println!("{tally}");
    assert!(tally.count(Cause::Connection) > 0 && tally.count(Cause::Unchecked) == 0, "{tally}");
}
