//! Repairing what others break.

use std::time::Instant;

use anyhow::ensure;
use base64::prelude::*;
use evenkeel::{Hook, Webhooks};
use evenkeel_core::pki::Root;
use evenkeel_e2e::issuer::Layout;
use evenkeel_e2e::stage::{
    MUTATING, NAME, NAMESPACE, SECRET, TARGETS, VALIDATING, bundles_in, create_namespace, manifests,
};
use evenkeel_e2e::traffic::{during, steady};
use evenkeel_e2e::{stage, traffic};
use evenkeel_testkit::lab::{ControlPlane, StandIn, Template, until};
use serde_json::{Value, json};

use crate::{PROGRAM, assert_lossless, event, installed, revisions, serving};

#[tokio::test]
async fn a_wiped_placeholder_or_expired_bundle_is_repaired_by_any_replica() {
    let stage = installed(&["--no-guard"]).await;
    let pods = stage.serve(&stage.variant(&["--no-guard"]), 2).await.unwrap();
    let root = stage.record().await.unwrap().root.certificate().clone();
    let long_ago =
        Root::generate("other", jiff::Timestamp::UNIX_EPOCH, std::time::Duration::from_secs(60))
            .unwrap();
    for (pod, other) in [(&pods[0], &pods[1]), (&pods[1], &pods[0])] {
        other.freeze(true);
        let expired = long_ago.certificate().to_pem();
        // An established CRD refuses a placeholder.
        let breakages = TARGETS
            .into_iter()
            .flat_map(|t| [(t, ""), (t, expired.as_str())])
            .chain([(VALIDATING, "\n")]);
        for (target, pem) in breakages {
            stage::set_bundles(&stage, target, pem, "installer").await.unwrap();
            stage.settled().await.unwrap();
            let repaired = bundles_in(&stage.get(target).await.unwrap()).unwrap().remove(0);
            assert_eq!(repaired.to_pem(), root.to_pem());
        }
        let repairs = r#"evenkeel_bundle_repairs_total{target="validatingwebhookconfiguration/widget-operator"} 3"#;
        pod.shows("/metrics", repairs).await.unwrap();
        other.freeze(false);
    }
    traffic::await_serving(&stage).await.unwrap();
    assert!(event(&stage, "BundleRepaired").await.starts_with("repaired the caBundle of"));
}

#[tokio::test]
async fn only_the_bundles_of_our_own_entries_are_written() {
    let stage = installed(&[]).await;
    let theirs = Layout::CertManager.issue().unwrap().bundle;
    let stranger = |name: &str, config| {
        let entry = json!({
            "name": name,
            "clientConfig": config,
            "sideEffects": "None",
            "admissionReviewVersions": ["v1"],
        });
        json!({"op": "add", "path": "/webhooks/0", "value": entry})
    };
    let patch = json!([
        {
            "op": "add",
            "path": "/webhooks/0/clientConfig/caBundle",
            "value": BASE64_STANDARD.encode(&theirs),
        },
        stranger("service.other.test", json!({
            "service": {"namespace": "default", "name": "widget-operator"},
        })),
        stranger("url.other.test", json!({
            "url": "https://127.0.0.1:1/validate/validate.widgets.example.com",
        })),
    ]);
    let mut before = stage.send("PATCH", VALIDATING, &patch).await.unwrap();
    stage.serve(&stage.example(), 1).await.unwrap();
    let mut after = stage.get(VALIDATING).await.unwrap();
    let merged = bundles_in(&after).unwrap().remove(2);
    assert!(merged.len() == 2 && merged.to_pem().starts_with(&theirs));
    for object in [&mut before, &mut after] {
        object["webhooks"][2]["clientConfig"]["caBundle"].take();
    }
    assert_eq!(after["webhooks"], before["webhooks"]);
}

#[tokio::test]
async fn an_emptied_secret_is_restored_and_a_deleted_one_replaced() {
    let stage = serving().await;
    let first = stage.record().await.unwrap();
    let upsets = async {
        stage::put_secret(&stage, "widget-operator-root", &[]).await?;
        ensure!(stage.settled().await?.id() == first.id());
        stage.send("DELETE", SECRET, &json!({})).await?;
        let second = stage.settled().await?;
        ensure!(
            second.ancestors[0].revoked && second.ancestors[0].root == *first.root.certificate()
        );
        Ok(())
    };
    assert_lossless(during(&[&stage], steady(), upsets).await);
    event(&stage, "SecretRestored").await;
    assert!(event(&stage, "RootRevoked").await.contains("the Secret was deleted"));
}

#[tokio::test]
async fn a_draining_replica_does_not_bring_back_a_deleted_secret() {
    let stage = installed(&[]).await;
    let pod = stage.serve(&stage.example(), 1).await.unwrap().remove(0);
    pod.terminate();
    pod.shows("/metrics", "evenkeel_draining 1").await.unwrap();
    stage.send("DELETE", SECRET, &json!({})).await.unwrap();
    assert_eq!(traffic::faults(&stage).await, []);
    pod.gone().await.unwrap();
    assert!(stage.get(SECRET).await.is_err());
}

#[tokio::test]
async fn a_writer_that_keeps_replacing_our_root_is_named_and_not_fought() {
    let stage = installed(&[]).await;
    let pod = stage.serve(&stage.example(), 1).await.unwrap().remove(0);
    let theirs = Layout::CertManager.issue().unwrap().bundle;
    let backed_off = || async {
        stage::set_bundles(&stage, MUTATING, &theirs, "their-injector").await?;
        ensure!(pod.log().contains("BundleContested"));
        Ok(())
    };
    until("the replica backs off", backed_off).await.unwrap();
    assert!(event(&stage, "BundleContested").await.starts_with("their-injector keeps replacing"));
    assert_eq!(pod.get("/readyz").await.unwrap(), "ok\n");
    traffic::await_serving(&stage).await.unwrap();
}

#[tokio::test]
async fn a_write_that_admission_undoes_is_reported_and_paced() {
    let stage = installed(&["--no-guard"]).await;
    let on_crds = Hook::new("strip.example.com").resource(
        "apiextensions.k8s.io",
        "v1",
        "customresourcedefinitions",
    );
    let strip = async |mut crd: Value, _| {
        crd["spec"]["conversion"]["webhook"]["clientConfig"]["caBundle"].take();
        Ok(crd)
    };
    crate::admission::serve(&stage.plane, Webhooks::new("stripper").mutate_as(on_crds, strip))
        .await;
    let series =
        r#"resource="customresourcedefinitions",scope="resource",subresource="",verb="PATCH""#;
    let patches = async || stage.metric("apiserver_request_total", series).await.unwrap();
    let (before, begun) = (patches().await, Instant::now());
    let pod = stage.pods.start(&stage.variant(&["--no-guard"]), 1).await.unwrap().remove(0);
    pod.shows("/readyz?verbose", "widgets.example.com changed nothing").await.unwrap();
    // The first write does give the CRD a new revision, by recording us in its managedFields.
    assert!(
        !pod.log().contains("root to the caBundle of customresourcedefinition"),
        "{}",
        pod.log()
    );
    // Three repairs are free, and further ones wait a second or more.
    let sent = patches().await - before;
    assert!((1.0..=3.0 + begun.elapsed().as_secs_f64()).contains(&sent), "{sent} patches");
}

#[tokio::test]
async fn a_bundle_is_repaired_even_when_the_watch_has_stalled() {
    let mut plane = ControlPlane::start().await.unwrap();
    create_namespace(&plane).await.unwrap();
    plane.apply(manifests(&[]).unwrap()).await.unwrap();
    let lagging = plane.add_api_server().await.unwrap();
    let pods = StandIn::new(&lagging, NAMESPACE, NAME).await.unwrap();
    let pod = pods
        .start_ready(&Template::new(PROGRAM, NAME).args(["variant"]), 1)
        .await
        .unwrap()
        .remove(0);
    pod.shows("/readyz?verbose", "[+]settled ok").await.unwrap();
    let bundles = async || bundles_in(&plane.get(VALIDATING).await?);
    let before = bundles().await.unwrap();
    assert_eq!(before[0].len(), 1);
    plane.hold_updates(true);
    let wipe = json!([{"op": "remove", "path": "/webhooks/0/clientConfig/caBundle"}]);
    plane.send("PATCH", VALIDATING, &wipe).await.unwrap();
    pod.shows("/metrics", "evenkeel_bundle_repairs_total{").await.unwrap();
    let is_back = || async {
        ensure!(bundles().await? == before, "it differs");
        Ok(())
    };
    until("the bundle is as it was", is_back).await.unwrap();
}

#[tokio::test]
#[ignore = "needs libfaketime"]
async fn a_replica_whose_clock_is_years_off_warns_and_does_no_harm() {
    let stage = installed(&[]).await;
    stage.serve(&stage.example().env("EVENKEEL_CONNECTION_AGE", "0s"), 1).await.unwrap();
    let before = revisions(&stage).await;
    let library =
        format!("/usr/lib/{}-linux-gnu/faketime/libfaketimeMT.so.1", std::env::consts::ARCH);
    assert!(std::path::Path::new(&library).exists(), "install libfaketime");
    let skewed = stage
        .example()
        .env("LD_PRELOAD", library)
        .env("FAKETIME", "+20y")
        .env("FAKETIME_DONT_FAKE_MONOTONIC", "1");
    let skewed = skewed.env("EVENKEEL_CONNECTION_AGE", "0s");
    assert_lossless(during(&[&stage], steady(), stage.pods.roll(&skewed)).await);
    assert!(event(&stage, "ClockSkew").await.contains("off the API server's"));
    assert_eq!(revisions(&stage).await, before);
}
