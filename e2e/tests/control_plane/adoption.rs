//! Taking over from another tool's certificate.

use anyhow::{Result, ensure};
use evenkeel_cluster::load::Cause;
use evenkeel_core::pki::Bundle;
use evenkeel_e2e::issuer::Layout;
use evenkeel_e2e::stage::{Stage, TARGETS};
use evenkeel_e2e::traffic::{during, steady};
use evenkeel_e2e::{peer, stage};

use crate::{assert_lossless, installed};

const THEIR_SECRET: &str = "/api/v1/namespaces/widgets/secrets/theirs";

/// Waits until every replica serves under our own root.
async fn moved(stage: &Stage) -> Result<()> {
    let root = stage.settled().await?.id().to_string();
    for pod in stage.pods.pods() {
        pod.shows("/evenkeel/report", &root).await?;
    }
    Ok(())
}

async fn adopt(layouts: &[Layout]) {
    let flags = ["--adopt=theirs", "--no-guard"];
    let stage = installed(&flags).await;
    for layout in layouts {
        println!("{layout:?}");
        let issue = layout.issue().unwrap();
        let secret = stage::put_secret(&stage, "theirs", &issue.secret).await.unwrap();
        for target in TARGETS {
            stage::set_bundles(&stage, target, &issue.bundle, "their-tool").await.unwrap();
        }
        let served = stage.write_file("theirs.pem", issue.served.0 + &issue.served.1).unwrap();
        let old = stage
            .serve(&stage.naive().args(["--serve".as_ref(), served.as_os_str()]), 1)
            .await
            .unwrap();
        let ours = stage.variant(&flags).env("EVENKEEL_CONNECTION_AGE", "0s");
        let theirs = Bundle::from_pem(issue.bundle.as_bytes());
        let takeover = async {
            for pod in stage.pods.start_ready(&ours, 2).await? {
                let report = pod.get("/evenkeel/report").await?;
                ensure!(
                    report.contains("\"root\":null"),
                    "it does not serve their certificate: {report}"
                );
            }
            ensure!(
                stage.bundles().await?.iter().all(|bundle| *bundle == theirs),
                "a bundle was written early"
            );
            old[0].terminate();
            moved(&stage).await
        };
        assert_lossless(during(&[&stage], steady(), takeover).await);
        assert!(
            stage
                .bundles()
                .await
                .unwrap()
                .iter()
                .all(|bundle| bundle.len() == 2 && bundle.contains(&theirs[0]))
        );
        assert_eq!(stage.get(THEIR_SECRET).await.unwrap(), secret);

        stage.pods.pods().iter().for_each(|pod| pod.kill());
        stage.pods.stop().await.unwrap();
        stage.send("DELETE", stage::SECRET, &serde_json::json!({})).await.unwrap();
    }
}

#[tokio::test]
async fn the_layouts_of_cert_controller_knative_certgen_and_olm_are_adopted_with_no_loss() {
    adopt(&Layout::ALL[..4]).await;
}

#[tokio::test]
async fn the_layouts_of_cert_manager_service_ca_and_self_signed_are_adopted_with_no_loss() {
    adopt(&Layout::ALL[4..]).await;
}

#[tokio::test]
#[ignore = "needs Go"]
async fn a_real_cert_controller_install_rolls_to_ours_and_back() {
    let program = peer::build(crate::PROGRAM.as_ref()).await.unwrap();
    let (their_flags, our_flags) = (peer::AS_VARIANT, ["--kubebuilder-paths", "--adopt=theirs"]);
    let stage = installed(&their_flags).await;
    let (peer, _volume) = peer::template(&stage, &program).await.unwrap();
    stage.serve(&peer, 2).await.unwrap();
    let secret = stage.get(THEIR_SECRET).await.unwrap();
    let ours = stage.variant(&our_flags).env("EVENKEEL_CONNECTION_AGE", "0s");

    // Their pods drop calls as they shut down, so that stretch is counted apart.
    let old = stage.pods.pods();
    let arrive = async {
        stage.apply(stage::manifests(&our_flags)?).await?;
        stage.pods.start_ready(&ours, 2).await
    };
    assert_lossless(during(&[&stage], steady(), arrive).await);
    let leave = async {
        old.iter().for_each(|pod| pod.terminate());
        futures::future::try_join_all(old.iter().map(|pod| pod.gone())).await
    };
    let dropped = during(&[&stage], steady(), leave).await.unwrap();
    println!("as their pods shut down: {dropped}");
    assert_eq!(dropped.failed(), dropped.count(Cause::Connection), "{dropped}");

    let move_and_return = async {
        moved(&stage).await?;
        stage.apply(stage::manifests(&their_flags)?).await?;
        stage.pods.roll(&peer).await
    };
    assert_lossless(during(&[&stage], steady(), move_and_return).await);
    assert_eq!(stage.get(THEIR_SECRET).await.unwrap()["data"], secret["data"]);
}
