//! Gates, cold starts, and what `/readyz?verbose` says.

use std::time::Duration;

use anyhow::{Context, ensure};
use evenkeel_e2e::direct::Dialer;
use evenkeel_e2e::stage::{SECRET, Stage, VALIDATING};
use evenkeel_e2e::traffic::{during, steady, widget, widgets};
use evenkeel_e2e::{stage, traffic};
use evenkeel_testkit::until;
use serde_json::json;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::time::timeout;

use crate::{assert_lossless, evenkeel, installed, revoke_verb, serving};

const CHECKS: &str = "/readyz?verbose";

/// The example's manifests, no pod, and Widgets that etcd holds as v1alpha1. The API server has
/// been restarted, so that no cache can stand in for conversion.
pub async fn with_objects_stored_in_the_old_version() -> Stage {
    let mut stage = installed(&["--stored-as=v1alpha1"]).await;
    let pod = stage.serve(&stage.example(), 1).await.unwrap().remove(0);
    for size in 1..=3 {
        let old = widget("v1alpha1", &format!("old-{size}"), json!({"size": size}));
        stage.send("POST", &widgets("v1alpha1"), &old).await.unwrap();
    }
    let reconciled =
        ["wait", "widgets", "--all", "--for=jsonpath={.status.summary}", "--timeout=60s"];
    stage.kubectl(&reconciled).await.unwrap();
    pod.kill();
    pod.gone().await.unwrap();
    stage.apply(stage::manifests(&[]).unwrap()).await.unwrap();
    stage.plane.restart_api_server().await.unwrap();
    stage
}

#[tokio::test]
async fn a_cold_start_over_objects_in_the_old_version_becomes_ready() {
    let stage = with_objects_stored_in_the_old_version().await;

    // The control: readiness that waits for a list, which waits for a Ready pod.
    let stubborn = stage.pods.start(&stage.variant(&["--stubborn"]), 1).await.unwrap().remove(0);
    let deadlocked = || async {
        let log = stubborn.log();
        ensure!(log.lines().any(
            |line| line.contains("cannot list widgets") && line.contains("conversion webhook")
        ));
        Ok(())
    };
    until("the list fails for want of conversion", deadlocked).await.unwrap();
    assert!(stubborn.get("/readyz").await.is_err());
    let (code, probed) = evenkeel(&stage, &["probe", "--direct", "crd/widgets.example.com"]).await;
    let through_api = &probed["results"][1];
    assert_eq!((code, &through_api["route"]), (1, &"api-server".into()), "{probed:#}");
    assert!(through_api["cause"].as_str().unwrap().contains("conversion webhook"), "{probed:#}");
    stubborn.kill();

    let pod = stage.pods.start_ready(&stage.example(), 1).await.unwrap().remove(0);
    assert!(pod.log().contains("[!]gate/widget cache waived"), "{}", pod.log());
    pod.shows(CHECKS, "[+]gate/widget cache ok").await.unwrap();
    assert_eq!(
        stage.get(&format!("{}/old-3", widgets("v1"))).await.unwrap()["spec"]["replicas"],
        3
    );
}

#[tokio::test]
async fn in_a_rollout_a_pod_with_a_closed_gate_is_not_ready() {
    let stage = serving().await;
    let file = stage.kubeconfig().with_file_name("gate");
    let pod = stage
        .pods
        .start(&stage.variant(&["--gate-file", file.to_str().unwrap()]), 1)
        .await
        .unwrap()
        .remove(0);
    pod.shows(CHECKS, "[+]settled ok\n[-]gate/file failed: closed; replica widget-operator-")
        .await
        .unwrap();
    pod.shows(CHECKS, "[+]gate/widget cache ok").await.unwrap();
    // It holds through a rotation's worth of replanning, and nothing but the gate lets it go.
    assert_lossless(during(&[&stage], steady(), stage.rotate(&[])).await);
    assert_eq!(pod.get("/readyz").await.unwrap(), "not ready\n");
    std::fs::write(file, "").unwrap();
    pod.ready().await.unwrap();
}

#[tokio::test]
async fn an_absent_target_holds_a_rollout_until_it_is_applied() {
    let stage = serving().await;
    stage.send("DELETE", VALIDATING, &json!({})).await.unwrap();
    let pod = stage.pods.start(&stage.example(), 1).await.unwrap().remove(0);
    let held = "[-]validatingwebhookconfiguration/widget-operator failed: does not exist: apply \
                it; replica";
    pod.shows(CHECKS, held).await.unwrap();
    stage.apply(stage::manifests(&[]).unwrap()).await.unwrap();
    pod.ready().await.unwrap();
    traffic::await_serving(&stage).await.unwrap();
}

#[tokio::test]
async fn missing_rbac_is_named_and_clears_without_a_restart() {
    let stage = installed(&[]).await;
    for (kind, verb) in [("roles", "create"), ("clusterroles", "watch")] {
        revoke_verb(&stage, kind, verb).await;
    }
    let pod = stage.pods.start(&stage.example(), 1).await.unwrap().remove(0);
    for says in [
        "cannot create secret widgets/widget-operator-root",
        "cannot watch customresourcedefinition/widgets",
    ] {
        assert!(pod.shows(CHECKS, says).await.unwrap().ends_with("not ready\n"));
        assert!(pod.log().contains(says), "{}", pod.log());
    }
    stage.apply(stage::manifests(&[]).unwrap()).await.unwrap();
    pod.ready().await.unwrap();
    pod.shows(CHECKS, "[+]api ok").await.unwrap();
}

#[tokio::test]
async fn a_secret_that_cannot_be_read_is_never_overwritten() {
    let stage = installed(&[]).await;
    let put = async |data: &[(&str, &str)]| {
        let data: Vec<_> = data.iter().map(|&(key, text)| (key, text.to_owned())).collect();
        stage::put_secret(&stage, "widget-operator-root", &data).await.unwrap()
    };
    put(&[("password", "theirs")]).await;
    let pod = stage.pods.start(&stage.example(), 1).await.unwrap().remove(0);
    for (data, says) in [
        (&[("password", "theirs")][..], "data that evenkeel did not write"),
        (
            &[("format", "2"), ("ca.key", "later")],
            "it has format 2, and this release reads format 1",
        ),
        (&[("format", "1"), ("ca.crt", "cut short")], "its ca.crt is damaged"),
    ] {
        let written = put(data).await;
        let checks = pod.shows(CHECKS, says).await.unwrap();
        assert!(
            checks.contains("secret widgets/widget-operator-root is left alone")
                && checks.ends_with("not ready\n")
        );
        let refused =
            stage.evenkeel(&["rotate", "-n", "widgets", "widget-operator-root"]).await.unwrap();
        assert!(
            refused.status.code() == Some(2)
                && String::from_utf8_lossy(&refused.stderr).contains(says)
        );
        assert_eq!(stage.get(SECRET).await.unwrap(), written);
    }
    stage.send("DELETE", SECRET, &json!({})).await.unwrap();
    pod.ready().await.unwrap();
}

#[tokio::test]
async fn handlers_and_registration_that_disagree_are_reported() {
    let stage = installed(&["--next-release"]).await;
    let no_rules = json!([{"op": "remove", "path": "/webhooks/0/rules"}]);
    stage.send("PATCH", VALIDATING, &no_rules).await.unwrap();
    let pod = stage.pods.start_ready(&stage.example(), 1).await.unwrap().remove(0);
    for says in [
        "registers /validate/color.widgets.example.com, which has no handler here",
        "has the version v2, which has no conversion here",
        "no rule sends anything to validate.widgets.example.com",
        "[!]calls waived: cannot answer the path /validate/color.widgets.example.com",
    ] {
        assert!(
            pod.get(CHECKS).await.unwrap().contains(says) && pod.log().contains(says),
            "{says}"
        );
    }
}

#[tokio::test]
async fn a_draining_replica_passes_its_probe_only_while_it_has_no_successor() {
    let stage = installed(&[]).await;
    let patient =
        stage.example().env("EVENKEEL_DRAIN_MINIMUM", "5m").env("EVENKEEL_DRAIN_DEADLINE", "1h");
    let old = stage.serve(&patient, 1).await.unwrap().remove(0);
    old.terminate();
    let drains = || async { old.log().contains("draining").then_some(()).context("not yet") };
    until("it drains", drains).await.unwrap();
    assert_eq!(old.get("/readyz").await.unwrap(), "ok\n");

    let successor = stage.pods.start_ready(&stage.example(), 1).await.unwrap().remove(0);
    let checks = old.shows(CHECKS, "[-]drain failed: another replica has taken over").await;
    assert!(checks.unwrap().ends_with("not ready\n"));
    let metrics = old.get("/metrics").await.unwrap();
    assert!(
        metrics.contains("\nevenkeel_ready 0\n") && !metrics.contains("\"drain\""),
        "{metrics}"
    );

    successor.terminate();
    old.shows("/readyz", "ok").await.unwrap();
}

/// In a forced deletion, SIGKILL would cut off the call that took such a connection next.
#[tokio::test]
async fn a_draining_replica_closes_the_api_servers_idle_connections_once_it_has_a_successor() {
    const OTHER_REQUEST: &[u8] = b"GET /livez HTTP/1.1\r\nHost: a\r\n\r\n";
    const REVIEW: &str = r#"{"apiVersion": "apiextensions.k8s.io/v1", "kind": "ConversionReview",
        "request": {"uid": "a", "desiredAPIVersion": "example.com/v1", "objects": []}}"#;
    let stage = installed(&[]).await;
    let patient =
        stage.example().env("EVENKEEL_DRAIN_MINIMUM", "5m").env("EVENKEEL_DRAIN_DEADLINE", "1h");
    let old = stage.serve(&patient, 1).await.unwrap().remove(0);
    let dialer = Dialer::new(old.address(), &stage.bundles().await.unwrap()[0]).unwrap();
    let call = format!(
        "POST /convert/widgets.example.com?timeout=30s HTTP/1.1\r\nHost: a\r\nContent-Length: {}\r\n\r\n{REVIEW}",
        REVIEW.len()
    );
    let (mut pooled, mut other) = tokio::try_join!(dialer.stream(), dialer.stream()).unwrap();
    pooled.write_all(call.as_bytes()).await.unwrap();
    other.write_all(OTHER_REQUEST).await.unwrap();

    old.terminate();
    let drains = || async { old.log().contains("draining").then_some(()).context("not yet") };
    until("it drains", drains).await.unwrap();
    pooled.write_all(call.as_bytes()).await.unwrap();
    let _successor = stage.pods.start_ready(&stage.example(), 1).await.unwrap();
    let said = all_said_on(pooled).await;
    assert_eq!(said.matches("200 OK").count(), 2, "{said}");
    assert!(said.contains("503 Service Unavailable\r\nRetry-After: 0"), "{said}");

    other.write_all(OTHER_REQUEST).await.unwrap();
    let said = all_said_on(other).await;
    assert!(said.matches("200 OK").count() == 2 && !said.contains("503"), "{said}");

    let mut late = dialer.stream().await.unwrap();
    late.write_all(call.as_bytes()).await.unwrap();
    assert!(all_said_on(late).await.starts_with("HTTP/1.1 200 OK"));
}

/// An idle connection that nothing closes lasts for two minutes.
async fn all_said_on(mut stream: impl AsyncRead + Unpin) -> String {
    let mut said = Vec::new();
    _ = timeout(Duration::from_secs(60), stream.read_to_end(&mut said)).await.unwrap();
    String::from_utf8(said).unwrap()
}
