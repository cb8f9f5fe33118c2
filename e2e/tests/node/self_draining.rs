//! `evenkeel drill` on an application that drains by itself, with the sidecar and without.

use std::process::Stdio;
use std::time::Duration;

use anyhow::Result;
use evenkeel_e2e::issuer::Layout;
use evenkeel_e2e::on_node::kubectl;
use evenkeel_e2e::ordinary::Install;
use evenkeel_e2e::stage::{NAMESPACE, VALIDATING};
use evenkeel_e2e::{ordinary, stage};
use evenkeel_testkit::lab::{Node, Plan};
use serde_json::Value;

use crate::PROGRAM;
use crate::webhook::Webhook;

const SCENARIOS: &str = "rollout,evict,scale,kill,wipe-bundle,rotate,cold-start";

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

/// The outcome of each scenario.
async fn drill(Webhook { node, .. }: Webhook) -> Vec<Value> {
    let sample = node.write_file("sample.json", ordinary::denied().to_string()).unwrap();
    let mut drill = node.command(PROGRAM);
    drill.args(["evenkeel", "drill", "-n", NAMESPACE, "deployment/widget-operator", "--yes"]);
    drill
        .args(["--rate=40", "--timeout=10m", "--output=json", "--scenario", SCENARIOS, "--sample"])
        .arg(sample);
    let output = tokio::select! {
        output = drill.stdin(Stdio::null()).output() => output.unwrap(),
        failed = issue_certificates(&node) => panic!("the issuer has failed: {failed:?}"),
    };
    let said = String::from_utf8(output.stderr).unwrap();
    let report: Value = serde_json::from_slice(&output.stdout).expect(&said);
    let outcomes = report["scenarios"].as_array().unwrap();
    if let Some(outcome) = outcomes.iter().find(|outcome| !outcome["unfinished"].is_null()) {
        let state = kubectl(&node, "get pods,events").await.unwrap();
        panic!("{}: {}\n{}\n{state}", outcome["name"], outcome["unfinished"], outcome["failures"]);
    }
    assert_eq!(outcomes.len(), SCENARIOS.split(',').count(), "{said}");
    outcomes.clone()
}

fn summary(outcome: &Value) -> String {
    let outage = outcome["longestOutageSeconds"].as_f64().unwrap_or_default();
    format!("{} of {} (outage {outage:.1} s)", outcome["failed"], outcome["sent"])
}

/// In the `outages`, the drill itself takes away every pod or the bundle. Their counts follow the pace
/// of the load and differ either way from run to run, so they are printed and not compared.
async fn assert_no_worse(install: Install, outages: &[&str]) {
    let plan = Plan { aggregator_routing: false, ..Plan::default() };
    let start = async || Node::start_planned(plan).await.unwrap();
    let (alone, followed) =
        tokio::join!(async { drill(Webhook::alone(start().await, install).await).await }, async {
            drill(Webhook::with_sidecar(start().await, install).await).await
        },);
    let mut worse = Vec::new();
    for (alone, followed) in alone.iter().zip(&followed) {
        let name = alone["name"].as_str().unwrap();
        println!("{name}: {} alone, {} with the sidecar", summary(alone), summary(followed));
        if !outages.contains(&name) && followed["failed"].as_u64() > alone["failed"].as_u64() {
            worse.push((name, &followed["failures"]));
        }
    }
    assert!(worse.is_empty(), "{worse:#?}");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs root"]
async fn two_replicas_lose_no_more_with_the_sidecar() {
    let install = Install { replicas: 2, drains: true, ..Install::default() };
    assert_no_worse(install, &["wipe-bundle", "cold-start"]).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs root"]
async fn one_replica_that_starts_in_40_s_loses_no_more_with_the_sidecar() {
    let start_time = Duration::from_secs(40);
    let install = Install { start_time, drains: true, ..Install::default() };
    assert_no_worse(install, &["kill", "wipe-bundle", "cold-start"]).await;
}
