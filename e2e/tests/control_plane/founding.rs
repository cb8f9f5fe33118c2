//! The founding failures. Each test has a control that shows the failure when the cure is absent.

use std::path::Path;

use anyhow::ensure;
use evenkeel_cluster::load::{Cause, Fault, Pace};
use evenkeel_e2e::stage::{CRD, IMAGE, NAMESPACE, Stage};
use evenkeel_e2e::traffic::{during, steady, widget, widgets};
use evenkeel_e2e::{stage, traffic};
use evenkeel_testkit::lab::{Pod, until};
use serde_json::json;

use crate::installers::replace_crd;
use crate::{PROGRAM, assert_lossless, installed, revisions, revoke_verb, serving};

async fn registered(naive: &Pod) {
    let logged = || async {
        ensure!(naive.log().contains("registered"), "it has not");
        Ok(())
    };
    until("the naive server has registered", logged).await.unwrap();
}

/// Waits until the API server serves Widgets, and returns its refusal of one.
async fn refusal(stage: &Stage) -> String {
    let refused = || async {
        let faults = traffic::faults(stage).await;
        assert_eq!(faults.len(), traffic::samples().len(), "a call succeeded");
        assert!(faults.iter().all(|fault| matches!(fault, Fault::Failed(_))), "{faults:?}");
        match &faults[0] {
            Fault::Failed(why) if why.contains("failed calling webhook") => Ok(why.clone()),
            other => anyhow::bail!("{other:?}"),
        }
    };
    until("a webhook refuses", refused).await.unwrap()
}

#[tokio::test]
async fn f1_new_pods_reuse_the_root_and_never_fight() {
    let stage = serving().await;
    let before = revisions(&stage).await;
    assert_lossless(during(&[&stage], steady(), stage.pods.roll(&stage.example())).await);
    assert_eq!(revisions(&stage).await, before);
}

#[tokio::test]
async fn f1_control_a_second_pod_with_its_own_certificate_breaks_the_first() {
    let stage = installed(&["--no-guard"]).await;
    stage.serve(&stage.naive(), 1).await.unwrap();
    let before = stage.bundles().await.unwrap();
    let second_pod = async {
        registered(&stage.pods.start_ready(&stage.naive(), 1).await?[0]).await;
        Ok(())
    };
    let tally = during(&[&stage], Pace::flat_out(8), second_pod).await.unwrap();
    assert!(tally.count(Cause::Tls) > 0, "{tally}");
    assert_ne!(stage.bundles().await.unwrap(), before);
}

#[tokio::test]
async fn f2_nothing_is_admitted_before_the_first_pod_and_nothing_unchecked_after() {
    let stage = installed(&[]).await;
    refusal(&stage).await;
    let tally =
        during(&[&stage], Pace::flat_out(16), stage.serve(&stage.example(), 2)).await.unwrap();
    println!("{tally}");
    assert!(tally.count(Cause::Unchecked) == 0 && tally.failed() < tally.sent, "{tally}");
}

#[tokio::test]
async fn f2_control_rules_filled_in_at_run_time_let_early_objects_skip_their_defaults() {
    let install = widget_operator::install(NAMESPACE, IMAGE);
    let ruleless =
        install.dormant("default.widgets.example.com").dormant("validate.widgets.example.com");
    let manifests =
        stage::variant(&["--no-guard"]).unwrap().webhooks().manifests(ruleless).unwrap();
    let stage = Stage::new(Path::new(PROGRAM), manifests).await.unwrap();
    let (path, early) = (widgets("v1"), widget("v1", "early", json!({"replicas": 99})));
    until("Widgets are served", || stage.send("POST", &path, &early)).await.unwrap();
    // Such an operator has the right to rewrite its registration.
    let right = "kubectl create clusterrole rules --verb=update \
                 --resource=mutatingwebhookconfigurations,validatingwebhookconfigurations && \
                 kubectl create clusterrolebinding rules --clusterrole=rules \
                 --serviceaccount=widgets:widget-operator";
    stage.paste(right).await.unwrap();
    stage.serve(&stage.naive().args(["--fill-rules"]), 1).await.unwrap();
    assert_eq!(stage.get(&format!("{path}/early")).await.unwrap()["spec"], json!({"replicas": 99}));
}

#[tokio::test]
async fn f3_a_pod_is_not_ready_until_it_is_trusted() {
    let stage = installed(&[]).await;
    revoke_verb(&stage, "clusterroles", "patch").await;
    let pod = stage.pods.start(&stage.example(), 1).await.unwrap().remove(0);
    let checks = pod
        .shows("/readyz?verbose", "cannot patch customresourcedefinition/widgets.example.com")
        .await
        .unwrap();
    assert!(checks.contains("[+]certificate ok") && checks.ends_with("not ready\n"), "{checks}");

    stage.apply(stage::manifests(&[]).unwrap()).await.unwrap();
    pod.ready().await.unwrap();
    assert_eq!(traffic::faults(&stage).await, [], "the first calls after Ready");
}

#[tokio::test]
async fn f3_control_a_pod_that_is_ready_once_it_listens_gets_calls_that_it_cannot_take() {
    let stage = installed(&["--no-guard"]).await;
    revoke_verb(&stage, "clusterroles", "patch").await;
    stage.pods.start_ready(&stage.naive(), 1).await.unwrap();
    let why = refusal(&stage).await;
    assert_eq!(Cause::of(&why), Cause::Tls, "{why}");
}

#[tokio::test]
async fn f4_an_upgrade_that_changes_the_ca_and_the_crd_loses_nothing() {
    let stage = serving().await;
    let (old, example) = (stage.record().await.unwrap(), stage.example());
    let upgrade = async {
        tokio::try_join!(
            replace_crd(&stage, &[]),
            stage.rotate(&["--revoke"]),
            stage.pods.roll(&example)
        )
    };
    assert_lossless(during(&[&stage], steady(), upgrade).await);
    let bundle = stage::bundles_in(&stage.get(CRD).await.unwrap()).unwrap().remove(0);
    assert!(bundle.len() == 1 && !bundle.contains(old.root.certificate()));
}

#[tokio::test]
async fn f4_control_a_new_ca_in_the_crd_fails_conversion_on_the_old_pods() {
    let stage = installed(&["--no-guard"]).await;
    stage.serve(&stage.naive(), 1).await.unwrap();
    stage
        .send("POST", &widgets("v1"), &widget("v1", "stored", json!({"replicas": 1})))
        .await
        .unwrap();
    let new_ca = evenkeel_e2e::issuer::Layout::Olm.issue().unwrap().bundle;
    stage::set_bundles(&stage, CRD, &new_ca, "installer").await.unwrap();
    let fails = || async {
        let read = stage.get(&format!("{}/stored", widgets("v1alpha1"))).await;
        anyhow::Context::context(read.err(), "conversion still works")
    };
    let error = until("conversion fails", fails).await.unwrap().to_string();
    assert!(error.contains("conversion webhook") && error.contains("x509"), "{error}");
}
