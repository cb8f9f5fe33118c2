//! `evenkeel drill` on an application that drains by itself, with the sidecar and without.

use std::process::{Output, Stdio};
use std::time::Duration;

use anyhow::Result;
use evenkeel_cluster::load::{Cause, Fault};
use evenkeel_e2e::issuer::Layout;
use evenkeel_e2e::on_node::kubectl;
use evenkeel_e2e::ordinary::Install;
use evenkeel_e2e::stage::{NAMESPACE, VALIDATING};
use evenkeel_e2e::traffic::{Lost, lost_during};
use evenkeel_e2e::{ordinary, stage};
use evenkeel_testkit::lab::{Node, Plan};
use serde_json::Value;

use crate::PROGRAM;
use crate::webhook::Webhook;

const SCENARIOS: [&str; 7] =
    ["rollout", "evict", "scale", "kill", "wipe-bundle", "rotate", "cold-start"];

/// How soon a pod starts varies by a second with the kubelet's phase, so one kill decides nothing.
const KILLS: usize = 5;

/// Of the calls that a scenario loses with the sidecar.
const MOST_SHOWN: usize = 10;

/// Plays the application's issuer: fills its Secret when that is emptied, and keeps its bundle.
async fn issue_certificates(node: &Node) -> Result<()> {
    let path = format!("/api/v1/namespaces/{NAMESPACE}/secrets/{}", ordinary::SECRET);
    let bundle = async || anyhow::Ok(stage::bundles_in(&node.get(VALIDATING).await?)?.remove(0));
    let mut ca = bundle().await?.to_pem();
    loop {
        if node.get(&path).await?["data"]["tls.crt"] == "" {
            let issue = Layout::CertManager.issue()?;
            stage::put_secret(node, ordinary::SECRET, &issue.secret).await?;
            ca = issue.bundle;
            stage::set_bundles(node, VALIDATING, &ca, "issuer").await?;
        } else if bundle().await?.is_empty() {
            stage::set_bundles(node, VALIDATING, &ca, "issuer").await?;
        }
        tokio::time::sleep(Duration::from_millis(500)).await;
    }
}

/// Runs one scenario. The drill's own writers send less while they wait, so their counts would make a
/// slow failure look better than a quick one.
async fn drill(Webhook { node, samples, .. }: &Webhook, scenario: &str) -> Vec<Lost> {
    let sample = node.write_file("sample.json", ordinary::denied().to_string()).unwrap();
    let mut drill = node.command(PROGRAM);
    drill.args(["evenkeel", "drill", "-n", NAMESPACE, "deployment/widget-operator", "--yes"]);
    drill.args(["--rate=16", "--timeout=10m", "--output=json", "--scenario", scenario]);
    drill.arg("--sample").arg(sample).stdin(Stdio::null());
    let (output, mut lost) = tokio::select! {
        ran = lost_during(node, &samples[0], drill.output()) => ran,
        failed = issue_certificates(node) => panic!("the issuer has failed: {failed:?}"),
    };
    let Output { stdout, stderr, .. } = output.unwrap();
    let said = String::from_utf8(stderr).unwrap();
    let report: Value = serde_json::from_slice(&stdout).expect(&said);
    let outcome = &report["scenarios"][0];
    if outcome["name"] != scenario || !outcome["unfinished"].is_null() {
        let state = kubectl(node, "get pods,events").await.unwrap();
        panic!("{scenario}: {}\n{}\n{state}", outcome["unfinished"], outcome["failures"]);
    }
    // Whatever a pod presents, an empty bundle refuses it until this test's issuer has woken.
    if scenario == "wipe-bundle" {
        lost.retain(|it| !matches!(&it.fault, Fault::Failed(why) if Cause::of(why) == Cause::Tls));
    }
    lost
}

async fn assert_no_worse(install: Install, scenarios: &[&str]) {
    let install = Install { drains: true, ..install };
    let start = || Node::start_planned(Plan { aggregator_routing: false, ..Plan::default() });
    let (one, other) = tokio::try_join!(start(), start()).unwrap();
    let (alone, followed) =
        tokio::join!(Webhook::alone(one, install), Webhook::with_sidecar(other, install));
    let mut worse = Vec::new();
    for &scenario in scenarios {
        let (mut without, mut with) = (Vec::new(), Vec::new());
        for _ in 0..if scenario == "kill" { KILLS } else { 1 } {
            let lost = tokio::join!(drill(&alone, scenario), drill(&followed, scenario));
            without.extend(lost.0);
            with.extend(lost.1);
        }
        println!("{scenario}: {} lost alone, {} with the sidecar", without.len(), with.len());
        for Lost { sent, fault } in with.iter().take(MOST_SHOWN) {
            println!("  {:?} after the first: {fault:?}", *sent - with[0].sent);
        }
        if with.len() > without.len() {
            worse.push(format!("{scenario}: {:?}", with[0].fault));
        }
    }
    assert!(worse.is_empty(), "{worse:#?}");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs root"]
async fn two_replicas_that_start_at_once_lose_no_more_with_the_sidecar() {
    assert_no_worse(Install { replicas: 2, ..Install::default() }, &SCENARIOS).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs root"]
async fn one_replica_that_starts_in_40_s_loses_no_more_with_the_sidecar() {
    assert_no_worse(
        Install { start_time: Duration::from_secs(40), ..Install::default() },
        &SCENARIOS,
    )
    .await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs root"]
async fn killing_one_replica_that_reads_no_scale_loses_no_more_with_the_sidecar() {
    let start_time = Duration::from_secs(5);
    assert_no_worse(Install { start_time, keeps_apart: true, ..Install::default() }, &["kill"])
        .await;
}
