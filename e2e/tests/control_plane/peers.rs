//! Who counts as another replica.

use anyhow::ensure;
use evenkeel_testkit::lab::{Template, until};
use serde_json::json;
use tokio::process::Command;

use crate::{PROGRAM, add_endpoint, installed};

const ALONE: &str = "leaving: the deadline came, and no other replica is ready";

#[tokio::test]
async fn a_pod_without_the_webhooks_port_blocks_no_revocation_and_ends_no_drain() {
    let stage = installed(&[]).await;
    let pod = stage.serve(&stage.example(), 1).await.unwrap().remove(0);
    add_endpoint(&stage, "chart-test", json!([])).await;
    add_endpoint(&stage, "exporter", json!([{"name": "metrics", "port": 1}])).await;
    stage.rotate(&["--revoke", "--timeout=60s"]).await.unwrap();
    pod.terminate();
    pod.gone().await.unwrap();
    assert!(pod.log().contains(ALONE), "{}", pod.log());
}

#[tokio::test]
async fn a_replica_that_does_not_know_its_name_is_not_its_own_successor() {
    let stage = installed(&[]).await;
    let nameless = Template::new("/usr/bin/env", "widget-operator")
        .args(["EVENKEEL_POD_NAME=", PROGRAM, "widget-operator", "run"])
        .env("EVENKEEL_DRAIN_MINIMUM", "1s")
        .env("EVENKEEL_DRAIN_DEADLINE", "4s");
    let pod = stage.pods.start_ready(&nameless, 1).await.unwrap().remove(0);
    // As when the kubelet restarts a container: the endpoint is not marked as terminating.
    assert!(Command::new("kill").arg(pod.pid().to_string()).status().await.unwrap().success());
    let has_left = || async {
        let checks = pod.get("/readyz?verbose").await.unwrap_or_default();
        assert!(!checks.ends_with("not ready\n"), "it stepped back for itself:\n{checks}");
        ensure!(!pod.is_running(), "it still drains");
        Ok(())
    };
    until("the pod has left", has_left).await.unwrap();
    assert!(pod.log().contains(ALONE), "{}", pod.log());
}
