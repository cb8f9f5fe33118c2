//! Five upgrades and a renewal, under load that never retries.

use anyhow::{Result, ensure};
use evenkeel_cluster::load::{Cause, Sample};
use evenkeel_core::pki::Bundle;
use evenkeel_core::trust::secret::data;
use evenkeel_e2e::olm::bundles::CrdConversion::{Absent, Elsewhere};
use evenkeel_e2e::olm::{Olm, SECRET, SERVICE};
use evenkeel_e2e::on_node::kubectl;
use evenkeel_e2e::stage::{CRD, bundles_in};
use evenkeel_e2e::traffic::{self, await_passing, during_with};
use evenkeel_testkit::lab::until;

use super::operator::{Operator, findings, pace, store_widget};
use crate::assert_lossless_with;

const UPGRADES: usize = 5;

/// Offers a bundle of each of the `releases`, and installs the first.
async fn install(releases: &[Operator], replicas: u16) -> (Olm, Vec<Sample>) {
    let parent = tempfile::tempdir().unwrap();
    let each = releases.iter().enumerate();
    let bundles = Vec::from_iter(each.map(|(at, it)| it.bundle(parent.path(), at, replicas)));
    let olm = releases[0].offer(&bundles).await;
    olm.install().await.unwrap();
    traffic::await_serving(&olm).await.unwrap();
    let samples = [traffic::samples(), vec![store_widget(&olm).await]].concat();
    (olm, samples)
}

/// Returns once the new CA is the first in the bundles, and every pod has been replaced.
async fn renew(olm: &Olm) -> Result<()> {
    let authorities = async || {
        Ok::<_, anyhow::Error>(Bundle::from_pem(&data(&olm.get(SECRET).await?)["olmCAKey"]))
    };
    let old = authorities().await?[0].clone();
    kubectl(olm, &format!("annotate secret {SERVICE}-cert evenkeel.dev/renew=now")).await?;
    let is_swapped = || async {
        let (new, bundle) = (authorities().await?, bundles_in(&olm.get(CRD).await?)?.remove(0));
        ensure!(new[0] != old && bundle[..] == new[..], "the CRD trusts {bundle:?}");
        Ok(())
    };
    until("OLM has copied the new CA", is_swapped).await?;
    kubectl(olm, "rollout status deployment/widget-operator --timeout=180s").await?;
    olm.await_rest().await
}

async fn loses_no_call(operator: Operator, replicas: u16) {
    let (olm, samples) = install(&[operator; UPGRADES + 1], replicas).await;
    let first = olm.get(SECRET).await.unwrap();
    let events = async {
        for release in 1..=UPGRADES {
            olm.upgrade_to(release).await?;
            // The upgrades that follow show that OLM keeps the renewed Secret.
            if release == 3 {
                renew(&olm).await?;
            }
        }
        Ok(())
    };
    assert_lossless_with(&olm, &samples, pace(), events).await;
    let last = olm.get(SECRET).await.unwrap();
    assert_eq!(last["metadata"]["uid"], first["metadata"]["uid"]);
    assert!(last["data"]["tls.crt"] != first["data"]["tls.crt"]);
    let expected = Vec::from_iter((replicas == 1).then_some("single-replica"));
    assert_eq!(findings(&olm).await, expected);

    olm.uninstall().await.unwrap();
    kubectl(&olm, &format!("wait secret/{SERVICE}-cert --for=delete --timeout=90s")).await.unwrap();
    // The CRD and the Widget are still there.
    olm.install().await.unwrap();
    await_passing(&olm, &samples).await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs root"]
async fn the_example_loses_no_call_with_one_replica() {
    loses_no_call(Operator::Example, 1).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs root"]
async fn the_example_loses_no_call_with_two_replicas() {
    loses_no_call(Operator::Example, 2).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs root"]
async fn the_injected_peer_loses_no_call_with_one_replica() {
    loses_no_call(Operator::Injected(Absent), 1).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs root"]
async fn the_injected_peer_loses_no_call_with_two_replicas() {
    loses_no_call(Operator::Injected(Elsewhere), 2).await;
}

/// The control. Its last release brings evenkeel in.
#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs root"]
async fn the_peer_alone_loses_calls_and_the_doctor_says_why() {
    let mut releases = vec![Operator::Control(Elsewhere); UPGRADES + 1];
    releases.push(Operator::Injected(Elsewhere));
    let (olm, samples) = install(&releases, 2).await;
    let found = findings(&olm).await;
    for code in ["no-crd-guard", "secret-goes-with-csv"] {
        assert!(found.iter().any(|it| it == code), "{found:?}");
    }
    assert!(!found.iter().any(|it| it == "bundle-lacks-conversion"), "{found:?}");
    let upgrade = async |releases: std::ops::RangeInclusive<usize>| {
        for release in releases {
            let old = olm.get(SECRET).await?;
            olm.upgrade_to(release).await?;
            let is_replaced = || async {
                ensure!(
                    olm.get(SECRET).await?["metadata"]["uid"] != old["metadata"]["uid"],
                    "not yet"
                );
                Ok(())
            };
            if release <= UPGRADES {
                until("the Secret has gone with its CSV", is_replaced).await?;
            }
            kubectl(&olm, "rollout status deployment/widget-operator --timeout=180s").await?;
            olm.await_rest().await?;
            await_passing(&olm, &samples).await?;
        }
        Ok(())
    };
    let tally = during_with(&[&olm], samples.clone(), pace(), upgrade(1..=UPGRADES)).await.unwrap();
    println!("alone: {tally}");
    assert!(tally.count(Cause::Tls) > 0 && tally.failed() > tally.count(Cause::Tls), "{tally}");

    let last = UPGRADES + 1;
    let tally = during_with(&[&olm], samples.clone(), pace(), upgrade(last..=last)).await.unwrap();
    println!("the upgrade that brings the guard in: {tally}");
    assert_eq!(tally.count(Cause::Unchecked), 0, "{tally}");
    assert_eq!(findings(&olm).await, [""; 0]);
}
