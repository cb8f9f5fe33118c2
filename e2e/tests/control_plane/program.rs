//! The library in the user's program: its log, its checks, and the test kit's own promise.

use std::fs;

use anyhow::ensure;
use evenkeel_e2e::traffic;
use evenkeel_testkit::lab::Pod;
use evenkeel_testkit::{TestCluster, until};
use kube::Api;
use kube::api::PostParams;
use widget_operator::widget::v1alpha1;

use crate::{assert_lossless, installed};

async fn await_readiness(pods: &[Pod], expected: [bool; 2]) {
    let is_so = || async {
        for (pod, is_ready) in pods.iter().zip(expected) {
            let checks = pod.get("/readyz?verbose").await?;
            ensure!(checks.ends_with("\nok\n") == is_ready, "{checks}");
        }
        Ok(())
    };
    until(&format!("readiness is {expected:?}"), is_so).await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn a_healthy_start_logs_no_warning_and_a_failing_check_takes_out_one_replica_but_never_both()
{
    let (stage, folder) = (installed(&[]).await, tempfile::tempdir().unwrap());
    let template = stage.variant(&["--unwell-in"]).args([folder.path()]);
    let pods = stage.serve(&template, 2).await.unwrap();
    stage.settled().await.unwrap();
    for log in pods.iter().map(Pod::log) {
        assert!(
            log.contains(" INFO ") && !log.contains(" WARN ") && !log.contains(" ERROR "),
            "{log}"
        );
    }
    let [first, second] = [0, 1].map(|at| folder.path().join(pods[at].name()));
    let faults = async {
        fs::write(&first, "")?;
        await_readiness(&pods, [false, true]).await;
        pods[0]
            .shows("/readyz?verbose", "[-]check/file failed: it is told to fail; replica")
            .await?;
        fs::write(&second, "")?;
        pods[1].shows("/readyz?verbose", "[!]check/file waived").await?;
        await_readiness(&pods, [true, true]).await;
        fs::remove_file(&first)?;
        await_readiness(&pods, [true, false]).await;
        Ok(())
    };
    assert_lossless(traffic::during(&[&stage], traffic::steady(), faults).await);
}

#[tokio::test]
async fn the_first_write_after_the_kit_has_installed_a_crd_is_converted_and_defaulted() {
    let cluster = TestCluster::start().await.unwrap();
    cluster.serve(widget_operator::webhooks::webhooks()).await.unwrap();
    let widget = v1alpha1::Widget::new("a", v1alpha1::WidgetSpec { size: 3 });
    let stored =
        Api::default_namespaced(cluster.client()).create(&PostParams::default(), &widget).await;
    assert_eq!(stored.unwrap().metadata.annotations.unwrap()["example.com/color"], "blue");
}
