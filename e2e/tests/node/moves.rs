//! The output of `evenkeel inject` with no flag, applied over an install that is live.

use std::path::Path;

use anyhow::{Result, ensure};
use base64::prelude::*;
use evenkeel_e2e::issuer::{Issue, Layout};
use evenkeel_e2e::on_node::{await_count, await_rollout, kubectl, roll_out};
use evenkeel_e2e::peer::Issuer;
use evenkeel_e2e::stage::{NAMESPACE, TARGETS};
use evenkeel_e2e::traffic::steady;
use evenkeel_e2e::{peer, stage, traffic};
use evenkeel_testkit::lab::{Node, until};

use crate::injected::{await_metric, hold_rollout, inject, move_in, node_with_image};
use crate::{PROGRAM, assert_lossless};

/// A node with the Go peer's image, and a certificate in its Secret.
async fn node_with_certificate() -> (Node, Issue) {
    let program = peer::build(Path::new(PROGRAM)).await.unwrap();
    let (node, issue) = (node_with_image().await, Layout::CertManager.issue().unwrap());
    node.load_image(peer::IMAGE, &program, &[]).await.unwrap();
    stage::put_secret(&node, peer::SECRET, &issue.secret).await.unwrap();
    (node, issue)
}

/// Installs `original` in mode own, and waits until the sidecars serve under their own root.
async fn install_owning(node: &Node, original: &str) -> String {
    let owning = inject(node, original, &["--mode=own"]).await;
    roll_out(node, &owning).await.unwrap();
    await_metric(node, r#"expiry_timestamp_seconds{certificate="root"}"#, 1.0).await.unwrap();
    await_metric(node, r#"phase="steady""#, 2.0).await.unwrap();
    traffic::await_serving(node).await.unwrap();
    owning
}

async fn replace_every_pod(node: &Node, manifests: &str) -> Result<()> {
    roll_out(node, manifests).await?;
    await_count(node, 2).await
}

/// The pods follow, and their account can write nothing that it could in mode own.
async fn assert_follows(node: &Node) {
    let args = kubectl(node, "get pods -o jsonpath={..containers[*].args}").await.unwrap();
    assert_eq!(args.matches("--tls-secret=theirs").count(), 2, "{args}");
    let list = format!("auth can-i --list --as=system:serviceaccount:{NAMESPACE}:manager");
    let rights = kubectl(node, &list).await.unwrap();
    assert!(rights.contains("[theirs]") && !rights.contains("patch"), "{rights}");
}

/// The test plays an injector that adds its CA to what is there, as cert-manager's does from 1.19.
#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs root and Go"]
async fn an_install_in_mode_own_loses_no_call_to_a_rerun_or_to_the_move_to_follow() {
    let (node, issue) = node_with_certificate().await;
    let original = peer::manifests(Issuer::CertManager).unwrap();
    let owning = install_owning(&node, &original).await;
    assert_eq!(inject(&node, &owning, &[]).await, owning);

    let following = inject(&node, &original, &[]).await;
    let there = async {
        node.apply(&following).await?;
        for target in TARGETS {
            let live = stage::bundles_in(&node.get(target).await?)?.remove(0);
            let merged = String::from_iter(live.iter().map(|root| root.to_pem())) + &issue.bundle;
            stage::set_bundles(&node, target, &merged, "cainjector").await?;
        }
        await_rollout(&node).await?;
        await_count(&node, 2).await
    };
    assert_lossless(&node, steady(), there).await;
    assert_follows(&node).await;
}

/// The apply replaces each bundle, so the sidecars must serve the chart's certificate by then.
#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs root and Go"]
async fn a_chart_that_sets_its_bundle_moves_from_own_to_follow_by_way_of_its_issuer() {
    let (node, issue) = node_with_certificate().await;
    let bundle =
        format!(r#""clientConfig":{{"caBundle":"{}","#, BASE64_STANDARD.encode(issue.bundle));
    let original = peer::manifests(Issuer::CertManager).unwrap();
    let original = original.replace(r#""clientConfig":{"#, &bundle);
    install_owning(&node, &original).await;

    let keeping = inject(&node, &original, &["--keep-issuer"]).await;
    let following = inject(&node, &original, &[]).await;
    assert!(following.contains("caBundle"));
    let there = async {
        replace_every_pod(&node, &keeping).await?;
        replace_every_pod(&node, &following).await?;
        kubectl(&node, "delete secret widget-operator-root").await?;
        let guard = "mutatingwebhookconfiguration widget-operator.widgets.evenkeel.dev";
        kubectl(&node, &format!("delete {guard}")).await.map(drop)
    };
    assert_lossless(&node, steady(), there).await;
    assert_follows(&node).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs root and Go"]
async fn a_port_with_no_name_is_named_first_and_the_service_never_lacks_a_pod() {
    let (node, issue) = node_with_certificate().await;
    let original = peer::manifests(Issuer::CertManager).unwrap();
    let original = original.replace("          name: webhook-server\n", "");
    roll_out(&node, &original).await.unwrap();
    for target in TARGETS {
        stage::set_bundles(&node, target, &issue.bundle, "cainjector").await.unwrap();
    }
    traffic::await_serving(&node).await.unwrap();

    // The rollout is held, since the old pods drop a few calls as they stop, whatever follows them.
    hold_rollout(&node, 500).await.unwrap();
    let first = inject(&node, &original, &["--post-render"]).await;
    let overlap = async {
        node.apply(&first).await?;
        let has_joined = || async {
            // Pooled connections hide a Service with no pod, so make more calls than the pool holds.
            let calls = (0..32).map(|_| traffic::faults(&node));
            assert_eq!(futures::future::join_all(calls).await.concat(), []);
            let pods = kubectl(&node, "get deployment -o jsonpath={..readyReplicas}").await?;
            ensure!(pods == "3", "{pods} are Ready");
            Ok(())
        };
        until("a new pod is Ready", has_joined).await
    };
    assert_lossless(&node, steady(), overlap).await;
    hold_rollout(&node, 0).await.unwrap();
    await_rollout(&node).await.unwrap();
    await_count(&node, 2).await.unwrap();

    let second = inject(&node, &original, &["--mode=follow"]).await;
    move_in(&node, &traffic::samples(), &second).await;
}
