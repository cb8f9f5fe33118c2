//! The load on the Widget webhooks: conversion, defaulting and denial, each checked for its effect.

use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use evenkeel_cluster::load::{Expectation, Fault, Load, Pace, Sample, Tally};
use evenkeel_testkit::lab::{Cluster, PATIENCE, until};
use serde_json::{Value, json};
use tokio::task::JoinSet;
use tokio::time::{Instant, interval, timeout};

/// The Widgets of `version` in the default namespace.
pub fn widgets(version: &str) -> String {
    format!("/apis/example.com/{version}/namespaces/default/widgets")
}

/// A Widget.
pub fn widget(version: &str, name: &str, spec: Value) -> Value {
    json!({
        "apiVersion": format!("example.com/{version}"),
        "kind": "Widget",
        "metadata": {"name": name},
        "spec": spec,
    })
}

/// Writes that need each of the three webhooks.
pub fn samples() -> Vec<Sample> {
    let create = |version, spec, expected| {
        Sample::create(&widgets(version), &widget(version, "sample", spec), expected)
    };
    let denied = || Expectation::Denial("spec.replicas: must be at most 10".into());
    // In v1alpha1 the default shows only if the object went to v1, was defaulted, and came back.
    let blue_annotation = Expectation::field("/metadata/annotations/example.com~1color", "blue");
    vec![
        create("v1", json!({"replicas": 3}), Expectation::field("/spec/color", "blue")),
        create("v1alpha1", json!({"size": 3}), blue_annotation),
        create("v1", json!({"replicas": 11}), denied()),
        create("v1alpha1", json!({"size": 11}), denied()),
    ]
}

/// Those of them that need no conversion.
pub fn admission_samples() -> Vec<Sample> {
    samples().into_iter().step_by(2).collect()
}

/// Sends each sample once, and returns what went wrong.
pub async fn faults(cluster: &Cluster) -> Vec<Fault> {
    faults_of(cluster, &samples()).await
}

/// As [`faults`], with other samples.
pub async fn faults_of(cluster: &Cluster, samples: &[Sample]) -> Vec<Fault> {
    let client = cluster.client();
    let results =
        futures::future::join_all(samples.iter().map(|sample| sample.send(&client))).await;
    results.into_iter().filter_map(Result::err).collect()
}

/// Waits until every sample passes, promptly. Just after a CRD is established the API server holds
/// each create for 2 s, and fails it if the CRD is written meanwhile, whatever the webhook does.
pub async fn await_serving(cluster: &Cluster) -> Result<()> {
    await_passing(cluster, &samples()).await
}

/// As [`await_serving`], with other samples.
pub async fn await_passing(cluster: &Cluster, samples: &[Sample]) -> Result<()> {
    let serving = || async {
        let begun = Instant::now();
        let faults = faults_of(cluster, samples).await;
        ensure!(faults.is_empty(), "{faults:?}");
        ensure!(begun.elapsed() < Duration::from_secs(2), "creates are still held");
        Ok(())
    };
    until("the webhooks serve", serving).await
}

/// A pace that keeps calls in flight, and leaves the CPU to what is being tested.
pub fn steady() -> Pace {
    Pace { pause: Duration::from_millis(10), ..Pace::flat_out(4) }
}

/// A write that went wrong.
#[derive(Debug)]
pub struct Lost {
    /// When it was sent.
    pub sent: Instant,
    /// What became of it.
    pub fault: Fault,
}

/// Runs `event` amid 20 writes a second, for at most 20 minutes. No write waits for another, so the
/// count of those lost does not depend on how soon each fails.
pub async fn lost_during<T>(
    cluster: &Cluster,
    sample: &Sample,
    event: impl Future<Output = T>,
) -> (T, Vec<Lost>) {
    let (mut writes, mut ticks) = (JoinSet::new(), interval(Duration::from_millis(50)));
    let send = async {
        for _ in 0..20 * 60 * 20 {
            let (sent, sample, client) = (ticks.tick().await, sample.clone(), cluster.client());
            writes.spawn(
                async move { Some(Lost { sent, fault: sample.send(&client).await.err()? }) },
            );
        }
    };
    let outcome = tokio::select! {
        outcome = event => outcome,
        () = send => panic!("the load ended before the event did"),
    };
    let mut lost = Vec::from_iter(writes.join_all().await.into_iter().flatten());
    lost.sort_by_key(|it| it.sent);
    (outcome, lost)
}

/// Runs `event` under the usual samples, sent to each of `servers`.
pub async fn during<T>(
    servers: &[&Cluster],
    pace: Pace,
    event: impl Future<Output = Result<T>>,
) -> Result<Tally> {
    during_with(servers, samples(), pace, event).await
}

/// Runs `event` under load that starts before it and ends after it.
pub async fn during_with<T>(
    servers: &[&Cluster],
    samples: Vec<Sample>,
    pace: Pace,
    event: impl Future<Output = Result<T>>,
) -> Result<Tally> {
    let configs: Vec<_> = servers.iter().map(|server| server.config()).collect();
    let load = Load::start(&configs, samples, pace)?;
    let mut progress = load.progress();
    let mut some_more = async || {
        let goal = progress.borrow().sent + 40;
        let reached = timeout(PATIENCE, progress.wait_for(|tally| tally.sent >= goal)).await;
        reached.map(drop).map_err(|_| anyhow!("the load has stalled"))
    };
    some_more().await?;
    event.await?;
    some_more().await?;
    let tally = load.stop().await;
    ensure!(!tally.ended_early, "the load ended before the event did: {tally}");
    Ok(tally)
}
