//! Certificates that someone else issues.

use anyhow::ensure;
use evenkeel_cluster::load::Cause;
use evenkeel_core::pki::Bundle;
use evenkeel_e2e::issuer::{Issue, Layout};
use evenkeel_e2e::stage::{CRD, NAMESPACE, SECRET, Stage, TARGETS};
use evenkeel_e2e::traffic::{during, steady};
use evenkeel_e2e::{stage, traffic};
use evenkeel_testkit::lab::{Pod, SecretVolume, until};

use crate::{assert_lossless, installed};

async fn inject(stage: &Stage, pem: &str) -> anyhow::Result<()> {
    for target in TARGETS {
        stage::set_bundles(stage, target, pem, "issuer").await?;
    }
    Ok(())
}

fn has_served(pod: &Pod, issue: &Issue) -> bool {
    pod.log().contains(&Bundle::from_pem(issue.served.0.as_bytes())[0].id().to_string())
}

async fn all_serve(stage: &Stage, issue: &Issue) -> anyhow::Result<()> {
    let switched = || async {
        ensure!(stage.pods.pods().iter().all(|pod| has_served(pod, issue)));
        Ok(())
    };
    until("every replica serves the new certificate", switched).await
}

async fn change_ca_with_overlap(stage: &Stage, flags: &[&str]) {
    let [old, new] = [(); 2].map(|()| Layout::CertManager.issue().unwrap());
    stage::put_secret(stage, "theirs", &old.secret).await.unwrap();
    inject(stage, &old.bundle).await.unwrap();
    let pods =
        stage.serve(&stage.variant(flags).env("EVENKEEL_CONNECTION_AGE", "0s"), 2).await.unwrap();
    let all_show = async |text| {
        futures::future::try_join_all(pods.iter().map(|pod| pod.shows("/readyz?verbose", text)))
            .await
    };
    let change = async {
        let torn = [("tls.crt", new.served.0.clone()), ("tls.key", old.served.1.clone())];
        stage::put_secret(stage, "theirs", &torn).await?;
        all_show("an update may be half done").await?;
        stage::put_secret(stage, "theirs", &new.secret).await?;
        all_show("[+]api ok").await?;
        ensure!(!pods.iter().any(|pod| has_served(pod, &new)), "no bundle trusts it yet");
        inject(stage, &format!("{}{}", old.bundle, new.bundle)).await?;
        all_serve(stage, &new).await?;
        inject(stage, &new.bundle).await
    };
    assert_lossless(during(&[stage], steady(), change).await);
    assert!(stage.get(SECRET).await.is_err());
    assert!(
        !stage.get(CRD).await.unwrap()["metadata"]["managedFields"]
            .to_string()
            .contains("\"evenkeel\"")
    );
}

#[tokio::test]
async fn a_torn_update_and_a_ca_change_in_a_secret_lose_nothing() {
    let flags = ["--from-secret=theirs"];
    change_ca_with_overlap(&installed(&flags).await, &flags).await;
}

#[tokio::test]
async fn a_torn_update_and_a_ca_change_in_a_folder_lose_nothing() {
    let stage = installed(&["--from-folder=/certs"]).await;
    let volume = SecretVolume::mount(&stage, NAMESPACE, "theirs").unwrap();
    change_ca_with_overlap(&stage, &["--from-folder", volume.path().to_str().unwrap()]).await;
}

#[tokio::test]
async fn an_issuer_with_no_injector_can_have_its_ca_injected() {
    let flags = ["--from-secret=theirs", "--inject"];
    let stage = installed(&flags).await;
    let [old, new] = [(); 2].map(|()| Layout::CertManager.issue().unwrap());
    stage::put_secret(&stage, "theirs", &old.secret).await.unwrap();
    stage.serve(&stage.variant(&flags).env("EVENKEEL_CONNECTION_AGE", "0s"), 2).await.unwrap();
    let change = async {
        stage::put_secret(&stage, "theirs", &new.secret).await?;
        all_serve(&stage, &new).await
    };
    assert_lossless(during(&[&stage], steady(), change).await);
}

/// With no overlap there is a gap, which `cargo measure` measures. What is tested here is that old
/// pods close it by themselves, and that the rollout then loses nothing.
#[tokio::test]
async fn f4_in_olms_shape_old_replicas_follow_a_swap_with_no_overlap() {
    let flags = ["--from-secret=theirs"];
    let stage = installed(&flags).await;
    let [old, new] = [(); 2].map(|()| Layout::Olm.issue().unwrap());
    stage::put_secret(&stage, "theirs", &old.secret).await.unwrap();
    inject(&stage, &old.bundle).await.unwrap();
    // They must not be waiting out a settling time.
    let patient = stage.variant(&flags).env("EVENKEEL_SETTLING_TIME", "1h");
    stage.serve(&patient, 1).await.unwrap();
    let swap = async {
        stage::put_secret(&stage, "theirs", &new.secret).await?;
        inject(&stage, &new.bundle).await?;
        all_serve(&stage, &new).await?;
        traffic::await_serving(&stage).await
    };
    let gap = during(&[&stage], steady(), swap).await.unwrap();
    println!("in the swap: {gap}");
    assert_eq!(gap.failed(), gap.count(Cause::Tls), "{gap}");
    assert_lossless(during(&[&stage], steady(), stage.pods.roll(&stage.variant(&flags))).await);
}
