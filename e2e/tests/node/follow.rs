//! Webhooks that look after their own certificate, through `evenkeel inject` with no flag.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use base64::prelude::*;
use evenkeel_cluster::load::{Cause, Pace, Sample, Tally};
use evenkeel_e2e::issuer::Layout;
use evenkeel_e2e::on_node::{await_count, await_rollout, kubectl, restart, roll_out};
use evenkeel_e2e::peer::Issuer;
use evenkeel_e2e::stage::{NAMESPACE, TARGETS, VALIDATING};
use evenkeel_e2e::traffic::{during, during_with, steady};
use evenkeel_e2e::{kopf, on_node, peer, repeats, stage, traffic};
use evenkeel_testkit::lab::{Node, until};
use serde_json::json;
use tokio::time::sleep;

use crate::injected::{inject, move_in, node_with_image};
use crate::{PROGRAM, assert_lossless_with};

/// One application on a node of its own.
struct Install {
    node: Node,
    original: String,
    injected: String,
    samples: Vec<Sample>,
}

impl Install {
    async fn of_peer(issuer: Issuer) -> Self {
        let program = peer::build(Path::new(PROGRAM)).await.unwrap();
        let node = node_with_image().await;
        node.load_image(peer::IMAGE, &program, &[]).await.unwrap();
        Self::from_nothing(node, peer::manifests(issuer).unwrap(), traffic::samples()).await
    }

    async fn from_nothing(node: Node, original: String, samples: Vec<Sample>) -> Self {
        let injected = inject(&node, &original, &[]).await;
        assert!(injected.contains("--tls-secret=theirs"), "it is not followed:\n{injected}");
        tokio::select! {
            rolled_out = roll_out(&node, &injected) => rolled_out.unwrap(),
            () = keep_volumes_fresh(&node) => panic!("the rollout has not ended"),
        }
        Self { node, original, injected, samples }
    }

    /// As a chart's last Job does, which Helm starts only once the pods are Ready.
    async fn write_bundles(&self, key: &str) {
        let secret = self.node.get(&secret_path()).await.unwrap();
        let ca = BASE64_STANDARD.decode(secret["data"][key].as_str().unwrap()).unwrap();
        for target in TARGETS {
            let ca = str::from_utf8(&ca).unwrap();
            stage::set_bundles(&self.node, target, ca, "last-job").await.unwrap();
        }
    }

    /// Rollouts, and then evictions. Returns the log of the last application that was evicted.
    async fn assert_survives(&self) -> String {
        let (node, mut log) = (&self.node, String::new());
        traffic::await_passing(node, &self.samples).await.unwrap();
        let life = async {
            for _ in 0..repeats(2, 5) {
                restart(node).await?;
            }
            for _ in 0..repeats(1, 3) {
                await_count(node, 2).await?;
                let pod = on_node::pods(node).await?.remove(0);
                let last_words = on_node::last_words(node, &pod, "manager");
                (log, ()) = tokio::try_join!(last_words, on_node::evict(node, &pod))?;
            }
            Ok(())
        };
        assert_lossless_with(node, &self.samples, steady(), life).await;
        log
    }

    async fn move_back(&self) {
        // A number would lead past the sidecars that still run, to applications that do not drain.
        let by_name = self.original.replace("targetPort: 9443", "targetPort: webhook-server");
        let way_back = async {
            roll_out(&self.node, &by_name).await?;
            await_count(&self.node, 2).await
        };
        assert_lossless_with(&self.node, &self.samples, steady(), way_back).await;
    }

    /// The control: back without the sidecar, the same load loses calls within five rollouts.
    async fn assert_loses_calls_alone(&self) {
        self.move_back().await;
        for count in 1..=5 {
            let (samples, rollout) = (self.samples.clone(), restart(&self.node));
            let control = during_with(&[&self.node], samples, steady(), rollout).await.unwrap();
            if control.failed() > 0 {
                return println!("without the sidecar, rollout {count}: {control}");
            }
        }
        panic!("five rollouts without the sidecar lost no call");
    }
}

/// The kubelet fills a running pod's volume up to 90 s after its Secret, and cert-controller looks
/// there ever more rarely, so a first start can take four minutes. A change to a pod refreshes its volumes.
async fn keep_volumes_fresh(node: &Node) {
    for count in 0..100 {
        sleep(Duration::from_secs(2)).await;
        // There may be no pod yet.
        _ = kubectl(node, &format!("annotate --overwrite pods -l control-plane refresh={count}"))
            .await;
    }
}

fn secret_path() -> String {
    format!("/api/v1/namespaces/{NAMESPACE}/secrets/{}", peer::SECRET)
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs root and Go"]
async fn with_cert_controller_left_on_no_call_is_lost_and_a_live_install_can_move_both_ways() {
    let install = Install::of_peer(Issuer::CertController).await;
    install.assert_survives().await;
    install.assert_loses_calls_alone().await;
    await_count(&install.node, 2).await.unwrap();
    move_in(&install.node, &install.samples, &install.injected).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs root and Go"]
async fn with_a_certificate_made_by_a_job_no_call_is_lost() {
    let install = Install::of_peer(Issuer::Job).await;
    install.write_bundles("ca").await;
    install.assert_survives().await;
    install.assert_loses_calls_alone().await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs root and Go"]
async fn with_only_a_ca_in_the_secret_no_call_is_lost_and_the_applications_hook_runs_last() {
    let install = Install::of_peer(Issuer::InMemory).await;
    install.write_bundles("ca.crt").await;
    let log = install.assert_survives().await;
    assert!(log.ends_with("asked to quit at /quit\n"), "{log}");
    install.assert_loses_calls_alone().await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs root and Python"]
async fn with_kopf_registering_itself_no_call_is_lost() {
    let node = node_with_image().await;
    kopf::load_image(&node).await.unwrap();
    stage::put_secret(&node, "theirs", &Layout::CertManager.issue().unwrap().secret).await.unwrap();
    let (original, samples) = (kopf::manifests().unwrap(), traffic::admission_samples());
    let install = Install::from_nothing(node, original, samples).await;
    install.assert_survives().await;
    install.assert_loses_calls_alone().await;
}

/// Empties cert-controller's Secret under load, and waits until every pod has the new certificate.
async fn replace_the_ca(node: &Node) -> Result<Tally> {
    let bundle = async || anyhow::Ok(stage::bundles_in(&node.get(VALIDATING).await?)?.pop());
    let old = bundle().await?.context("there is no bundle")?;
    let replacement = async {
        node.send("PATCH", &secret_path(), &json!({"data": null})).await?;
        let is_new = || async {
            ensure!(bundle().await?.as_ref() != Some(&old), "it is the old one");
            Ok(())
        };
        until("there is a new bundle", is_new).await?;
        for pod in on_node::pods(node).await? {
            let has_reloaded = || async {
                let log = kubectl(node, &format!("logs {pod} -c manager")).await?;
                ensure!(log.matches("Updated current TLS certificate").count() > 1, "not yet");
                Ok(())
            };
            until("the application has the new certificate", has_reloaded).await?;
        }
        traffic::await_serving(node).await
    };
    during(&[node], Pace { pause: steady().pause * 2, ..steady() }, replacement).await
}

/// It prints the figures that the docs give.
#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs root and Go"]
async fn a_replaced_ca_fails_fewer_calls_with_the_sidecar_than_without() {
    let install = Install::of_peer(Issuer::CertController).await;
    let node = &install.node;
    traffic::await_serving(node).await.unwrap();
    await_rollout(node).await.unwrap();
    let followed = replace_the_ca(node).await.unwrap();
    println!("with the sidecar, longest outage {:.0?}: {followed}", followed.longest_outage);
    assert_eq!(followed.failed(), followed.count(Cause::Tls), "{followed}");
    install.move_back().await;
    let alone = replace_the_ca(node).await.unwrap();
    println!("without it, longest outage {:.0?}: {alone}", alone.longest_outage);
    assert!(followed.failed() < alone.failed());
}
