//! What the tests of `evenkeel inject` on real pods share.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use evenkeel_cluster::load::{Cause, Sample};
use evenkeel_e2e::on_node::{await_count, await_rollout, kubectl};
use evenkeel_e2e::stage::NAMESPACE;
use evenkeel_e2e::traffic::{during_with, steady};
use evenkeel_e2e::{image, on_node, stage, traffic};
use evenkeel_testkit::lab::{Node, until};

use crate::{PROGRAM, assert_lossless_with};

pub const IMAGE: &str = evenkeel_image::NAME;

/// The binary as it ships, which `cargo test --workspace` builds beside this crate's.
pub fn evenkeel() -> PathBuf {
    Path::new(PROGRAM).with_file_name("evenkeel")
}

/// A node with the operator's namespace, and evenkeel's image.
pub async fn node_with_image() -> Node {
    let node = Node::start().await.unwrap();
    node.import(&image::archive(&evenkeel()).await.unwrap()).await.unwrap();
    stage::create_namespace(&node).await.unwrap();
    node
}

pub async fn inject(node: &Node, manifests: &str, flags: &[&str]) -> String {
    inject_with(node, &evenkeel(), IMAGE, manifests, flags).await
}

pub async fn inject_with(
    node: &Node,
    program: &Path,
    image: &str,
    manifests: &str,
    flags: &[&str],
) -> String {
    let file = node.write_file("original.yaml", manifests).unwrap();
    let mut inject = node.command(program);
    let output = inject.args(["inject", "--image", image]).arg(file).args(flags).output();
    let output = output.await.unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// The sum of a metric over the sidecars.
async fn sidecar_metric(node: &Node, series: &str) -> Result<f64> {
    let mut sum = 0.0;
    for pod in on_node::pods(node).await? {
        let path = format!("/api/v1/namespaces/{NAMESPACE}/pods/{pod}:18081/proxy/metrics");
        let text = node.kubectl(&["get", "--raw", &path]).await.unwrap_or_default();
        let lines =
            text.lines().filter(|line| line.starts_with("evenkeel_") && line.contains(series));
        sum += lines.filter_map(|line| line.rsplit(' ').next()?.parse::<f64>().ok()).sum::<f64>();
    }
    Ok(sum)
}

pub async fn await_metric(node: &Node, series: &str, least: f64) -> Result<()> {
    let reached = || async {
        let sum = sidecar_metric(node, series).await?;
        ensure!(sum >= least, "it is {sum}");
        Ok(())
    };
    until(&format!("{series} is {least}"), reached).await
}

/// Keeps the old pods for `seconds` after a new one is Ready.
pub async fn hold_rollout(node: &Node, seconds: u32) -> Result<String> {
    let patch = format!(r#"{{"spec":{{"minReadySeconds":{seconds}}}}}"#);
    kubectl(node, &format!("patch deployment/widget-operator -p {patch}")).await
}

/// Applies `injected` over pods that have no sidecar, under load.
///
/// The rollout is held with old and new pods side by side, so that a failure of TLS or routing
/// cannot pass for one of the calls that the old pods drop as they stop.
pub async fn move_in(node: &Node, samples: &[Sample], injected: &str) {
    hold_rollout(node, 500).await.unwrap();
    let overlap = async {
        node.apply(injected).await?;
        await_metric(node, "evenkeel_ready", 1.0).await?;
        // The API server opens a connection only when its pool is empty.
        let burst = || async {
            let calls = (0..16).map(|_| traffic::faults_of(node, samples));
            assert_eq!(futures::future::join_all(calls).await.concat(), []);
            ensure!(sidecar_metric(node, "evenkeel_calls_total").await? > 0.0, "none yet");
            Ok(())
        };
        until("the sidecar takes calls", burst).await
    };
    assert_lossless_with(node, samples, steady(), overlap).await;
    let leave = async {
        hold_rollout(node, 0).await?;
        await_rollout(node).await?;
        await_count(node, 2).await
    };
    let dropped = during_with(&[node], samples.into(), steady(), leave).await.unwrap();
    println!("as the old pods shut down: {dropped}");
    assert_eq!(dropped.failed(), dropped.count(Cause::Connection), "{dropped}");
}
