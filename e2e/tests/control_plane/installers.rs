//! Living with the tools that install us.

use anyhow::{Result, ensure};
use evenkeel::Manifests;
use evenkeel_e2e::programs::variant::NEXT_WEBHOOK;
use evenkeel_e2e::stage;
use evenkeel_e2e::stage::{CRD, NAME, NAMESPACE, Stage, VALIDATING, bundles_in, create_namespace};
use evenkeel_e2e::traffic::{during, steady};
use evenkeel_testkit::lab::{ControlPlane, StandIn, Template, until};
use serde_json::{Value, json};

use crate::{PROGRAM, assert_lossless, installed, serving};

/// Replaces the CRD with its manifest, which has no bundle, and returns what was stored.
pub async fn replace_crd(stage: &Stage, flags: &[&str]) -> Result<Value> {
    let manifests = stage::manifests(flags)?;
    let crd = manifests
        .objects()
        .iter()
        .find(|object| object.metadata.name.as_deref() == Some("widgets.example.com"));
    let crd = json!(crd).to_string();
    // kubectl reads the revision first, and a replica may write in between.
    let replace = || stage.kubectl_with(&["replace", "-o", "json", "-f", "-"], &crd);
    Ok(serde_json::from_str(&until("the CRD is replaced", replace).await?)?)
}

#[tokio::test]
async fn the_guard_keeps_the_bundle_through_a_replace_of_the_crd() {
    let stage = serving().await;
    let before = stage.get(CRD).await.unwrap();
    let replaces = async {
        for _ in 0..10 {
            ensure!(replace_crd(&stage, &[]).await?["spec"] == before["spec"]);
        }
        stage::set_bundles(&stage, CRD, "\n", "installer").await
    };
    assert_lossless(during(&[&stage], steady(), replaces).await);
    assert_eq!(
        stage.get(CRD).await.unwrap()["metadata"]["generation"],
        before["metadata"]["generation"]
    );

    // With no replica left it fails open.
    stage.pods.pods().iter().for_each(|pod| pod.kill());
    stage.pods.stop().await.unwrap();
    assert!(bundles_in(&replace_crd(&stage, &[]).await.unwrap()).unwrap()[0].is_empty());
}

#[tokio::test]
async fn without_the_guard_a_replace_drops_the_bundle_until_it_is_repaired() {
    let stage = installed(&["--no-guard"]).await;
    stage.serve(&stage.variant(&["--no-guard"]), 1).await.unwrap();
    assert!(
        bundles_in(&replace_crd(&stage, &["--no-guard"]).await.unwrap()).unwrap()[0].is_empty()
    );
    stage.settled().await.unwrap();
}

#[tokio::test]
async fn the_guard_is_never_called_by_an_install_a_rotation_or_an_uninstall() {
    let stage = serving().await;
    let calls =
        || stage.metric("apiserver_admission_webhook_request_total", "crd-guard.evenkeel.dev");
    stage.apply(stage::manifests(&[]).unwrap()).await.unwrap();
    stage.rotate(&["--revoke"]).await.unwrap();
    assert_eq!(calls().await.unwrap(), 0.0);
    replace_crd(&stage, &[]).await.unwrap();
    stage.kubectl(&["delete", "crd", "widgets.example.com"]).await.unwrap();
    assert_eq!(calls().await.unwrap(), 1.0, "the replace alone");
}

/// Installs, lets a replica inject, then renames a webhook and removes it.
async fn rename_and_remove(plane: &ControlPlane, install: impl AsyncFn(String) -> Result<String>) {
    let yaml = |manifests: Result<Manifests>| manifests.unwrap().to_string();
    let next = yaml(stage::manifests(&["--next-release"]));
    create_namespace(plane).await.unwrap();
    install(next.clone()).await.unwrap();
    let pods = StandIn::new(plane, NAMESPACE, NAME).await.unwrap();
    pods.start_ready(&Template::new(PROGRAM, NAME).args(["variant", "--next-release"]), 1)
        .await
        .unwrap();

    let renamed = next.replace(&format!("name: {NEXT_WEBHOOK}"), "name: renamed.example.com");
    let kept = "validate.widgets.example.com";
    for (manifests, names) in [
        (renamed, json!([kept, "renamed.example.com"])),
        (yaml(stage::manifests(&[])), json!([kept])),
    ] {
        install(manifests).await.unwrap();
        let injected = || async {
            let configuration = plane.get(VALIDATING).await?;
            ensure!(bundles_in(&configuration)?.iter().all(|bundle| bundle.len() == 1));
            Ok(configuration["webhooks"]
                .as_array()
                .unwrap()
                .iter()
                .map(|entry| entry["name"].clone())
                .collect::<Value>())
        };
        assert_eq!(until("every entry has a bundle", injected).await.unwrap(), names);
    }
}

#[tokio::test]
async fn server_side_apply_can_still_rename_and_remove_a_webhook() {
    let plane = ControlPlane::start().await.unwrap();
    rename_and_remove(&plane, async |yaml| {
        plane.kubectl_with(&["apply", "--server-side", "-f", "-"], &yaml).await
    })
    .await;
}

#[tokio::test]
async fn helm_can_still_rename_and_remove_a_webhook() {
    let plane = ControlPlane::start().await.unwrap();
    assert!(plane.helm(&["version", "--short"]).await.unwrap().starts_with("v4."));
    let chart = plane
        .write_file("chart/Chart.yaml", "apiVersion: v2\nname: widgets\nversion: 1.0.0\n")
        .unwrap();
    let upgrade = async |yaml: String| {
        plane.write_file("chart/templates/all.yaml", yaml)?;
        plane
            .helm(&[
                "upgrade",
                "--install",
                "-n",
                NAMESPACE,
                "widgets",
                chart.parent().unwrap().to_str().unwrap(),
            ])
            .await
    };
    rename_and_remove(&plane, upgrade).await;
}
