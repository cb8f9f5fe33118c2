//! The admission policy that keeps a configuration's bundle through a replace.

use anyhow::ensure;
use evenkeel_e2e::cases::Authority;
use evenkeel_e2e::charts::Helm;
use evenkeel_e2e::stage::{IMAGE, NAME, NAMESPACE, VALIDATING, bundles_in, create_namespace};
use evenkeel_e2e::traffic::{during, steady};
use evenkeel_e2e::{stage, traffic};
use evenkeel_testkit::lab::{Cluster, ControlPlane, StandIn, Tool, until};
use serde_json::{Value, json};

use crate::{PROGRAM, api_services, assert_lossless, chart_replica, objects};

const REPLACES: usize = 20;

async fn has_the_kind(cluster: &Cluster) -> bool {
    cluster.get("/version").await.unwrap()["minor"].as_str() >= Some("36")
}

/// Waits until a write of `configuration`, which has no bundle, would end with one or without.
async fn await_keeping(cluster: &Cluster, configuration: &Value, keeps: bool) {
    let tried = || async {
        let mut new = configuration.clone();
        new["metadata"] = cluster.get(VALIDATING).await?["metadata"].take();
        let stored = cluster.send("PUT", &format!("{VALIDATING}?dryRun=All"), &new).await?;
        ensure!(bundles_in(&stored)?[0].is_empty() != keeps, "{stored}");
        Ok(())
    };
    until("the API server has seen the policy as it is", tried).await.unwrap();
}

/// On a cluster that lacks the kind, it shows that the chart still installs and serves.
#[tokio::test(flavor = "multi_thread")]
async fn from_1_36_a_chart_loses_no_call_to_a_replace_and_a_revoked_root_stays_out() {
    let plane = ControlPlane::start().await.unwrap();
    create_namespace(&plane).await.unwrap();
    let helm = Helm::on(&plane, Tool::Helm).unwrap();
    helm.generate("chart", &[]).unwrap();
    helm.run("install widgets chart").await.unwrap();
    let pods = StandIn::new(&plane, NAMESPACE, NAME).await.unwrap();
    pods.start_ready(&chart_replica(), 2).await.unwrap();
    traffic::await_serving(&plane).await.unwrap();
    let mut release = objects(&helm.run("get manifest widgets").await.unwrap().stdout);
    let has_kind = has_the_kind(&plane).await;
    assert_eq!(release.iter().any(|it| it["kind"] == "MutatingAdmissionPolicy"), has_kind);
    if !has_kind {
        return;
    }

    release.retain(|object| object["webhooks"].is_array());
    let validating = release.iter().find(|it| it["kind"] == "ValidatingWebhookConfiguration");
    let validating = validating.unwrap();
    let list = json!({"apiVersion": "v1", "kind": "List", "items": release}).to_string();
    let replaces = async || {
        for _ in 0..REPLACES {
            plane.kubectl_with(&["replace", "-f", "-"], &list).await?;
            traffic::await_serving(&plane).await?;
        }
        Ok(())
    };
    await_keeping(&plane, validating, true).await;
    assert_lossless(during(&[&plane], steady(), replaces()).await);

    let bundle = async || bundles_in(&plane.get(VALIDATING).await.unwrap()).unwrap().remove(0);
    let old = bundle().await;
    let revocation = async {
        tokio::try_join!(stage::rotate(&plane, PROGRAM.as_ref(), &["--revoke"]), replaces())
    };
    assert_lossless(during(&[&plane], steady(), revocation).await);
    let new = bundle().await;
    assert!(new.len() == 1 && !old.contains(&new[0]));

    // Another server does not get this one's CA.
    let mut moved = validating.clone();
    moved["webhooks"][0]["clientConfig"]["service"]["name"] = "other".into();
    await_keeping(&plane, &moved, false).await;

    plane.kubectl(&["delete", "mutatingadmissionpolicybindings", "--all"]).await.unwrap();
    await_keeping(&plane, validating, false).await;
    let control = during(&[&plane], steady(), replaces()).await.unwrap();
    println!("without the policy: {control}");
    assert!(control.failed() > 0, "{control}");
}

#[tokio::test]
async fn manifests_that_ask_for_it_need_1_36_and_keep_an_api_services_bundle_too() {
    let plane = ControlPlane::start().await.unwrap();
    create_namespace(&plane).await.unwrap();
    let webhooks = widget_operator::webhooks::webhooks().api_service("things.example.com", "v1");
    let install = widget_operator::install(NAMESPACE, IMAGE).bundle_guard();
    let applied = plane.apply(webhooks.manifests(install).unwrap()).await;
    if !has_the_kind(&plane).await {
        assert!(applied.unwrap_err().to_string().contains("MutatingAdmissionPolicy"));
        return;
    }
    applied.unwrap();
    let bundle = Authority::until(2100).unwrap().bundle();
    let patch = async |spec: Value, query: &str| {
        let path = format!("{}{query}", api_services::OBJECT);
        anyhow::Ok(plane.send("PATCH", &path, &json!({"spec": spec})).await?["spec"].take())
    };
    patch(json!({"caBundle": bundle}), "").await.unwrap();
    let kept = || async {
        let spec = patch(json!({"caBundle": null}), "?dryRun=All").await?;
        ensure!(spec["caBundle"] == bundle, "{spec}");
        Ok(())
    };
    until("the policy is in force", kept).await.unwrap();
    let skipping = patch(json!({"caBundle": null, "insecureSkipTLSVerify": true}), "").await;
    assert_eq!(skipping.unwrap()["caBundle"], Value::Null);
}
