//! Who counts as another replica.

use anyhow::{Context, Result, ensure};
use evenkeel_e2e::direct::Dialer;
use evenkeel_e2e::stage::Stage;
use evenkeel_e2e::traffic::{during, steady};
use evenkeel_testkit::lab::{Pod, Template, until};
use serde_json::json;
use tokio::process::Command;

use crate::{PROGRAM, add_endpoint, assert_lossless, installed, revoke_verb};

const ALONE: &str = "leaving: time is up, and no other replica is ready";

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

/// As when both are evicted, and the EndpointSlice is late: it goes on showing both as ready.
#[tokio::test]
async fn two_replicas_that_are_told_to_stop_together_do_not_step_back_for_each_other() {
    let stage = installed(&[]).await;
    let template =
        stage.example().env("EVENKEEL_DRAIN_MINIMUM", "3s").env("EVENKEEL_DRAIN_DEADLINE", "8s");
    let pods = stage.serve(&template, 2).await.unwrap();
    let mut kill = Command::new("kill");
    assert!(
        kill.args(pods.iter().map(|pod| pod.pid().to_string())).status().await.unwrap().success()
    );
    let have_left = || async {
        let mut out = 0;
        for pod in &pods {
            out += usize::from(
                pod.get("/readyz?verbose").await.unwrap_or_default().contains("[-]drain"),
            );
        }
        assert!(out < 2, "both have stepped back");
        ensure!(!pods.iter().any(Pod::is_running), "one still drains");
        Ok(())
    };
    until("both have left", have_left).await.unwrap();
    assert!(pods.iter().any(|pod| pod.log().contains(ALONE)), "{}", pods[0].log());
}

/// No controller runs here, so the test says how many pods the Deployment has.
#[tokio::test]
async fn a_sole_replica_stays_while_its_deployment_has_a_pod_that_no_slice_shows() {
    let stage = installed(&[]).await;
    let deployment = "/apis/apps/v1/namespaces/widgets/deployments/widget-operator";
    stage
        .send("PATCH", &format!("{deployment}/status"), &json!({"status": {"replicas": 1}}))
        .await
        .unwrap();
    let template = stage.example().env("EVENKEEL_GRACE", "150s").env("EVENKEEL_DRAIN_DEADLINE", "");
    let told = |name: &str| template.clone().env("EVENKEEL_WORKLOAD", name);
    let stays = stage.serve(&told("deployment/widget-operator"), 1).await.unwrap().remove(0);
    let control = stage.serve(&told("deployment/uninstalled"), 1).await.unwrap().remove(0);
    stays.terminate();
    control.terminate();
    control.gone().await.unwrap();
    let successor = async {
        stage.pods.start_ready(&template, 1).await?;
        stays.gone().await
    };
    assert_lossless(during(&[&stage], steady(), successor).await);
    assert!(control.log().contains(ALONE) && !stays.log().contains(ALONE), "{}", stays.log());
}

/// `count` replicas that drain for long. The first has looked whether it is the only one.
async fn patient_replicas(count: usize) -> (Stage, Vec<Pod>) {
    let stage = installed(&[]).await;
    let template = stage.example().env("EVENKEEL_DRAIN_DEADLINE", "1h");
    let template = template.env("EVENKEEL_DRAIN_MINIMUM", "5m").env("EVENKEEL_WORKLOAD", "other");
    let template = template.env("RUST_LOG", "info,evenkeel_runtime::lifecycle=debug");
    let pods = stage.serve(&template, count).await.unwrap();
    let verdict = format!("the only replica: {}", count == 1);
    let has_looked = async || pods[0].log().contains(&verdict).then_some(()).context("it has not");
    until("it has looked for its peers", has_looked).await.unwrap();
    (stage, pods)
}

/// One of `count` replicas that can no longer list its peers, as in a pod that is deleted by force.
async fn cut_off_replica(count: usize) -> (Stage, Pod) {
    let (stage, mut pods) = patient_replicas(count).await;
    revoke_listing(&stage).await;
    (stage, pods.remove(0))
}

/// A draining replica that saw its only peer leave too, and can now list no more.
async fn replica_cut_off_in_its_drain() -> (Stage, Pod) {
    let (stage, mut pods) = patient_replicas(2).await;
    pods[0].terminate();
    pods[0].shows("/readyz?verbose", "another replica has taken over").await.unwrap();
    pods[1].kill();
    pods[0].shows("/readyz", "ok").await.unwrap();
    revoke_listing(&stage).await;
    (stage, pods.remove(0))
}

async fn revoke_listing(stage: &Stage) {
    revoke_verb(stage, "roles", "list").await;
    let user = "--as=system:serviceaccount:widgets:widget-operator";
    let is_refused = || async {
        let listed = stage.kubectl(&["get", "endpointslices", "-n=widgets", user]).await;
        listed.err().context("it may still list")
    };
    until("the right to list has gone", is_refused).await.unwrap();
}

async fn closes_connections((stage, pod): &(Stage, Pod)) -> Result<bool> {
    let review = json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "ConversionReview",
        "request": {"uid": "1", "desiredAPIVersion": "example.com/v1", "objects": []},
    });
    let mut connection = Dialer::new(pod.address(), &stage.bundles().await?[0])?.connect().await?;
    let reply = connection.post("/convert/widgets.example.com", review.to_string()).await?;
    // A refusal ends its connection anyway.
    ensure!(reply.status() == 200, "{reply:?}");
    Ok(reply.headers().contains_key("connection"))
}

#[tokio::test]
async fn a_replica_that_cannot_list_its_peers_keeps_connections_open_if_it_is_the_only_one() {
    // This one comes first, so that it has been cut off for longer than the control has.
    let last = replica_cut_off_in_its_drain().await;
    let (sole, control) = tokio::join!(cut_off_replica(1), cut_off_replica(2));
    sole.1.terminate();
    sole.1.shows("/metrics", "evenkeel_draining 1").await.unwrap();
    control.1.terminate();
    let sends_on = async || closes_connections(&control).await?.then_some(()).context("not yet");
    until("the control sends its callers on", sends_on).await.unwrap();
    for replica in [sole, last] {
        assert!(!closes_connections(&replica).await.unwrap(), "{}", replica.1.log());
    }
}
