//! Every scenario of the drill on both stacks, with two real pods each.

use std::path::Path;

use anyhow::{Context, Result};
use evenkeel_cluster::load::Pace;
use evenkeel_e2e::on_node::kubectl;
use evenkeel_e2e::peer::Issuer;
use evenkeel_e2e::stage::NAMESPACE;
use evenkeel_e2e::traffic::widget;
use evenkeel_e2e::{on_node, peer, traffic};
use evenkeel_testkit::lab::Node;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// A cold start under load can cost a call minutes later, so nothing is measured after it.
const SCENARIOS: [&str; 8] =
    ["rollout", "evict", "scale", "kill", "wipe-bundle", "rotate", SIGKILL, "cold-start"];

/// The API can do no more to a pod than take its grace period away, so the node does this.
const SIGKILL: &str = "SIGKILL of one process";

#[derive(Serialize)]
pub struct Row {
    scenario: &'static str,
    ours: Cell,
    peer: Cell,
}

/// What the drill reports of one scenario.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Cell {
    events: u32,
    sent: u64,
    failed: u64,
    longest_outage_seconds: f64,
    unfinished: Option<String>,
}

pub async fn drill_both(quick: bool) -> Result<Vec<Row>> {
    let scenarios = if quick { vec!["kill"] } else { SCENARIOS.to_vec() };
    let [program, evenkeel] = crate::build::programs(["evenkeel-e2e", "evenkeel"])?;
    let node = on_node::install(&program, 2).await?;
    let ours = drill_all(node, "widget-operator", &evenkeel, &scenarios).await?;

    let node = on_node::start(peer::IMAGE, &peer::build(&program).await?, &[]).await?;
    node.apply(peer::manifests(Issuer::CertController)?).await?;
    if quick {
        // The first pods wait a minute or more for the kubelet to show them the filled Secret.
        kubectl(&node, "wait secret/theirs --for=jsonpath={.data.tls\\.crt} --timeout=90s").await?;
        kubectl(&node, "delete pods --all").await?;
    }
    on_node::await_rollout(&node).await?;
    let theirs = drill_all(node, "manager", &evenkeel, &scenarios).await?;
    let rows = scenarios.into_iter().zip(ours.into_iter().zip(theirs));
    Ok(rows.map(|(scenario, (ours, peer))| Row { scenario, ours, peer }).collect())
}

pub fn to_table(rows: &[Row]) -> String {
    let show = |cell: &Cell| {
        let Cell { events, sent, failed, longest_outage_seconds: outage, unfinished } = cell;
        let note =
            unfinished.as_ref().map(|why| format!(" (unfinished: {why})")).unwrap_or_default();
        format!(
            "{} ({failed} of {sent}){note} | {outage:.2} s",
            *failed as f64 / f64::from(*events)
        )
    };
    let lines = rows
        .iter()
        .map(|row| format!("| {} | {} | {} |\n", row.scenario, show(&row.ours), show(&row.peer)));
    "| Scenario | evenkeel: failed per event | Longest outage | Go stack: failed per event | \
     Longest outage |\n|---|--:|--:|--:|--:|\n"
        .to_owned()
        + &lines.collect::<String>()
}

async fn drill_all(
    node: Node,
    container: &str,
    evenkeel: &Path,
    scenarios: &[&str],
) -> Result<Vec<Cell>> {
    let samples = json!([
        widget("v1alpha1", "defaulted", json!({"size": 3})),
        widget("v1", "denied", json!({"replicas": 11})),
    ]);
    let (samples, mut cells) = (node.write_file("samples.json", samples.to_string())?, Vec::new());
    for &scenario in scenarios {
        eprintln!("{scenario}, on {container}");
        on_node::await_count(&node, 2).await?;
        traffic::await_serving(&node).await?;
        if scenario == SIGKILL {
            cells.push(sigkill(&node, container).await?);
            continue;
        }
        let mut drill = node.command(evenkeel);
        drill.args(["drill", "-n", NAMESPACE, "deployment/widget-operator", "--yes", "-o", "json"]);
        let output =
            drill.args(["--scenario", scenario, "--sample"]).arg(&samples).output().await?;
        let report = serde_json::from_slice::<Value>(&output.stdout).ok();
        let report =
            report.with_context(|| String::from_utf8_lossy(&output.stderr).into_owned())?;
        cells.push(Cell::deserialize(&report["scenarios"][0])?);
    }
    Ok(cells)
}

async fn sigkill(node: &Node, container: &str) -> Result<Cell> {
    let kill = async {
        let pod = on_node::pods(node).await?.remove(0);
        on_node::kill_and_await_restart(node, &pod, container).await
    };
    // The drill's own pace.
    let pace = Pace { period: std::time::Duration::from_millis(160), ..Pace::flat_out(16) };
    let tally = traffic::during(&[node], pace, kill).await?;
    Ok(Cell {
        events: 1,
        sent: tally.sent,
        failed: tally.failed(),
        longest_outage_seconds: tally.longest_outage.as_secs_f64(),
        unfinished: None,
    })
}
