//! Webhooks in other languages, through `evenkeel inject`.

use std::path::Path;

use anyhow::Result;
use evenkeel_cluster::load::{Expectation, Pace, Sample};
use evenkeel_e2e::issuer::Layout;
use evenkeel_e2e::on_node::{await_count, await_rollout, kubectl, restart, roll_out};
use evenkeel_e2e::peer::Issuer;
use evenkeel_e2e::stage::TARGETS;
use evenkeel_e2e::traffic::{during, during_with, steady};
use evenkeel_e2e::{image, on_node, peer, stage, traffic};
use evenkeel_testkit::lab::{Node, until};
use serde_json::json;

use crate::injected::{await_metric, evenkeel, inject, move_in, node_with_image};
use crate::{PROGRAM, assert_lossless, repeats};

/// Rollouts, with the root revoked or rotated in four of ten.
async fn rollouts_and_rotations(node: &Node) -> Result<()> {
    for round in 0..repeats(2, 10) {
        let rotation = async {
            match round {
                1 | 4 => stage::rotate(node, &evenkeel(), &[]).await,
                0 | 7 => stage::rotate(node, &evenkeel(), &["--revoke"]).await,
                _ => Ok(()),
            }
        };
        tokio::try_join!(restart(node), rotation)?;
    }
    await_count(node, 2).await
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs root and Go"]
async fn a_controller_runtime_webhook_moves_to_the_sidecar_loses_no_call_and_moves_back() {
    let program = peer::build(Path::new(PROGRAM)).await.unwrap();
    let node = node_with_image().await;
    node.load_image(peer::IMAGE, &program, &[]).await.unwrap();
    // The test plays cert-manager: it fills the Secret, and writes the bundles.
    let issue = Layout::CertManager.issue().unwrap();
    let play_injector = async || {
        for target in TARGETS {
            stage::set_bundles(&node, target, &issue.bundle, "cainjector").await?;
        }
        anyhow::Ok(())
    };
    stage::put_secret(&node, peer::SECRET, &issue.secret).await.unwrap();
    let original = peer::manifests(Issuer::CertManager).unwrap();
    roll_out(&node, &original).await.unwrap();
    play_injector().await.unwrap();
    traffic::await_serving(&node).await.unwrap();

    let rollouts = async {
        for _ in 0..3 {
            restart(&node).await?;
        }
        await_count(&node, 2).await
    };
    let control = during(&[&node], Pace::flat_out(4), rollouts).await.unwrap();
    println!("without the sidecar, 3 rollouts: {control}");
    assert!(control.failed() > 0, "{control}");

    move_in(&node, &traffic::samples(), &inject(&node, &original, &["--mode=own"]).await).await;

    let life = async {
        await_metric(&node, r#"expiry_timestamp_seconds{certificate="root"}"#, 1.0).await?;
        rollouts_and_rotations(&node).await
    };
    assert_lossless(&node, Pace::flat_out(4), life).await;

    let kill = async {
        let pod = on_node::pods(&node).await?.remove(0);
        on_node::kill_and_await_restart(&node, &pod, "manager").await?;
        await_metric(&node, r#"outcome="retried""#, 1.0).await
    };
    // With this many in flight, the API server holds connections to both pods.
    assert_lossless(&node, Pace::flat_out(32), kill).await;

    let following = inject(&node, &original, &["--keep-issuer"]).await;
    let way_back = async {
        roll_out(&node, &following).await?;
        await_count(&node, 2).await?;
        node.apply(original.replace("targetPort: 9443", "targetPort: webhook-server")).await?;
        play_injector().await?;
        await_rollout(&node).await?;
        await_count(&node, 2).await?;
        for added in [
            "role/NAME-evenkeel rolebinding/NAME-evenkeel secret/NAME-root",
            "clusterrole,clusterrolebinding evenkeel:widgets:NAME",
            "validatingadmissionpolicy,validatingadmissionpolicybinding NAME.widgets.evenkeel.dev",
            "mutatingwebhookconfiguration NAME.widgets.evenkeel.dev",
        ] {
            kubectl(&node, &format!("delete {}", added.replace("NAME", stage::NAME))).await?;
        }
        Ok(())
    };
    assert_lossless(&node, steady(), way_back).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs root"]
async fn a_shell_webhook_over_plain_http_loses_no_call() {
    let node = node_with_image().await;
    let libraries = tempfile::tempdir().unwrap();
    image::copy_libraries(&evenkeel(), libraries.path()).await.unwrap();
    let (busybox, folders) = (Path::new("/bin/busybox"), [(libraries.path(), "/")]);
    node.load_image_with("evenkeel.invalid/busybox:1", busybox, &[], &folders).await.unwrap();
    let injected = inject(&node, include_str!("shell-webhook.yaml"), &["--plain-http"]).await;
    roll_out(&node, &injected).await.unwrap();

    let create = |word, expected| {
        let metadata = json!({"name": "sample", "labels": {"reviewed": "yes"}});
        let object = json!({"metadata": metadata, "data": {"word": word}});
        Sample::create("/api/v1/namespaces/default/configmaps", &object, expected)
    };
    let samples = vec![
        create("fine", Expectation::field("/data/seen", "yes")),
        create("forbidden", Expectation::Denial("no forbidden words".into())),
    ];
    let client = node.client();
    let serving = || async { samples[0].send(&client).await.map_err(|f| anyhow::anyhow!("{f:?}")) };
    until("the webhook serves", serving).await.unwrap();
    let life = async {
        rollouts_and_rotations(&node).await?;
        if Node::has_aggregator_routing() {
            // The API server then never picks a terminating pod, so it must have another.
            return Ok(());
        }
        // With no other replica to retry on, only an application that is held up can answer.
        let pod = on_node::pods(&node).await?.remove(0);
        let (log, _) = tokio::try_join!(
            on_node::last_words(&node, &pod, "webhook"),
            kubectl(&node, "delete pods --all")
        )?;
        assert_eq!(log, "its own hook ran\n");
        Ok(())
    };
    let tally = during_with(&[&node], samples, steady(), life).await.unwrap();
    println!("{tally}");
    assert_eq!(tally.failed(), 0, "{tally}");
    let hooks = kubectl(&node, "get events --field-selector=reason=FailedPreStopHook").await;
    assert_eq!(hooks.unwrap(), "");
}
