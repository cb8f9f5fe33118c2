//! Backups of the root Secret that come back, and second copies of an install.

use anyhow::{Result, ensure};
use evenkeel_core::pki::Certificate;
use evenkeel_core::trust::{Authority, Lifetimes, Policy, Record, secret};
use evenkeel_e2e::issuer::Layout;
use evenkeel_e2e::stage::{IMAGE, SECRET, Stage};
use evenkeel_e2e::traffic::{during, steady};
use evenkeel_e2e::{stage, traffic};
use evenkeel_testkit::until;
use serde_json::json;

use crate::{assert_lossless, event, installed, serving};

async fn put_record(stage: &Stage, record: &Record) -> Result<()> {
    let data = secret::encode(record);
    let text = |value: &Vec<u8>| String::from_utf8_lossy(value).into_owned();
    let data = Vec::from_iter(data.iter().map(|(key, value)| (key.as_str(), text(value))));
    stage::put_secret(stage, "widget-operator-root", &data).await.map(drop)
}

async fn is_trusted(stage: &Stage, root: &Certificate) -> bool {
    stage.bundles().await.unwrap().iter().any(|bundle| bundle.contains(root))
}

/// Waits until the Secret has a settled root other than `backup`'s, which is never trusted meanwhile.
async fn await_recovery(stage: &Stage, backup: &Record) -> Result<Record> {
    let recovered = || async {
        let record = stage.record().await?;
        assert!(!is_trusted(stage, backup.root.certificate()).await, "it is trusted again");
        ensure!(record.id() != backup.id() && record.is_settled(), "it has not");
        Ok(record)
    };
    until("the Secret has left the backup's root", recovered).await
}

#[tokio::test]
async fn a_backup_that_is_three_revocations_old_is_never_trusted_again() {
    let stage = serving().await;
    let backup = stage.settled().await.unwrap();
    for _ in 0..3 {
        stage.rotate(&["--revoke"]).await.unwrap();
    }
    // These replicas have never seen the backup's root.
    let fresh = stage.example().env("EVENKEEL_CONNECTION_AGE", "0s");
    stage.pods.roll(&fresh).await.unwrap();
    let good = stage.record().await.unwrap();
    let restores = async {
        put_record(&stage, &backup).await?;
        ensure!(await_recovery(&stage, &backup).await?.id() == good.id());
        stage.pods.pods().iter().for_each(|pod| pod.freeze(true));
        stage.send("DELETE", SECRET, &json!({})).await?;
        put_record(&stage, &backup).await?;
        stage.pods.pods().iter().for_each(|pod| pod.freeze(false));
        await_recovery(&stage, &backup).await
    };
    assert_lossless(during(&[&stage], steady(), restores).await);
    event(&stage, "SecretRestored").await;

    // With no replica to remember, the bundles show that the Secret is behind.
    stage.pods.pods().iter().for_each(|pod| pod.kill());
    stage.pods.stop().await.unwrap();
    put_record(&stage, &backup).await.unwrap();
    let pod = stage.serve(&fresh, 1).await.unwrap().remove(0);
    await_recovery(&stage, &backup).await.unwrap();
    assert!(pod.log().contains("because the Secret was rolled back"), "{}", pod.log());
}

#[tokio::test]
async fn a_root_that_was_restored_into_another_namespace_can_be_revoked() {
    let stage = installed(&[]).await;
    let policy = Policy {
        owner: "elsewhere/widget-operator-root".into(),
        service_hosts: Vec::new(),
        authority: Authority::Own,
        lifetimes: Lifetimes::default(),
    };
    let copied = Record::first(&policy, jiff::Timestamp::now()).unwrap();
    put_record(&stage, &copied).await.unwrap();
    stage.serve(&stage.example(), 2).await.unwrap();
    assert_eq!(stage.settled().await.unwrap().id(), copied.id());

    assert_lossless(during(&[&stage], steady(), stage.rotate(&["--revoke"])).await);
    assert!(!is_trusted(&stage, copied.root.certificate()).await);
}

#[tokio::test]
async fn replicas_that_go_back_to_an_outside_issuer_take_their_roots_out() {
    let stage = serving().await;
    let own = stage.settled().await.unwrap().root.certificate().clone();
    stage::put_secret(&stage, "theirs", &Layout::CertManager.issue().unwrap().secret)
        .await
        .unwrap();
    let following = ["--from-secret=theirs", "--inject"];
    let grant = ["create", "role", "theirs", "-n=widgets", "--verb=get,list,watch"];
    stage.kubectl(&[&grant[..], &["--resource=secrets"]].concat()).await.unwrap();
    let bind = ["create", "rolebinding", "theirs", "-n=widgets", "--role=theirs"];
    let account = "--serviceaccount=widgets:widget-operator";
    stage.kubectl(&[&bind[..], &[account]].concat()).await.unwrap();

    let way_back = async {
        let template = stage.variant(&following).env("EVENKEEL_CONNECTION_AGE", "0s");
        let old = stage.pods.pods();
        stage.pods.start_ready(&template, 2).await?;
        event(&stage, "RemovalBlocked").await;
        ensure!(is_trusted(&stage, &own).await, "it left while replicas served under it");
        old.iter().for_each(|pod| pod.terminate());
        let removed = || async {
            ensure!(!is_trusted(&stage, &own).await, "it is still there");
            Ok(())
        };
        until("our root has left the bundles", removed).await
    };
    assert_lossless(during(&[&stage], steady(), way_back).await);
}

#[tokio::test]
async fn a_second_install_of_the_same_name_leaves_the_first_ones_access_alone() {
    let stage = serving().await;
    stage.kubectl(&["create", "namespace", "second"]).await.unwrap();
    let second = stage::variant(&[]).unwrap().webhooks();
    stage
        .apply(second.manifests(widget_operator::install("second", IMAGE)).unwrap())
        .await
        .unwrap();
    let account = "--as=system:serviceaccount:widgets:widget-operator";
    let may = ["auth", "can-i", account, "patch", "customresourcedefinitions/widgets.example.com"];
    assert_eq!(stage.kubectl(&may).await.unwrap().trim(), "yes");

    // The registration has one name in the whole cluster, so that much is taken, but not in silence.
    assert!(event(&stage, "TargetLost").await.contains("no longer points at our Service"));
    stage.apply(stage::manifests(&[]).unwrap()).await.unwrap();
    traffic::await_serving(&stage).await.unwrap();
}
