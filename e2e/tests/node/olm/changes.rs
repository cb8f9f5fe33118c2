//! Upgrades that change what is registered, and the uninstall after them.

use anyhow::ensure;
use evenkeel_cluster::load::{Cause, Sample};
use evenkeel_core::install::container::OLM_SERVICE;
use evenkeel_e2e::olm::{bundles, csv_name};
use evenkeel_e2e::stage::CRD;
use evenkeel_e2e::traffic::{self, await_passing, during_with, faults_of};
use evenkeel_testkit::lab::until;
use serde_json::{Value, json};

use super::operator::{offer_variants, pace, read_of, store_widget};

/// What each release does, and the variant's flags for it.
const RELEASES: [(&str, &[&str]); 5] = [
    ("installs", &["--no-validation"]),
    ("adds a webhook", &[]),
    ("adds a version", &["--next-release"]),
    ("stores the new version", &["--next-release", "--stored-as=v2"]),
    ("drops a webhook", &["--next-release", "--stored-as=v2", "--no-validation"]),
];

/// As in a CSV that was written by hand.
fn forget_the_service(csv: &mut Value) {
    let pod = &mut csv["spec"]["install"]["spec"]["deployments"][0]["spec"]["template"]["spec"];
    pod["containers"][0]["env"].as_array_mut().unwrap().retain(|it| it["name"] != OLM_SERVICE);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs root"]
async fn each_upgrade_completes_with_no_wrong_data_and_an_uninstall_leaves_objects_whole() {
    let parent = tempfile::tempdir().unwrap();
    let mut folders = Vec::new();
    for (release, (_, flags)) in RELEASES.iter().enumerate() {
        let bundle = bundles::variant(flags, release).unwrap();
        let bundle = if release == 0 { bundle.edit_csv(forget_the_service) } else { bundle };
        folders.push(parent.path().join(csv_name(release)));
        bundle.write_to(&folders[release]).unwrap();
    }
    let olm = offer_variants(&folders).await;
    olm.install().await.unwrap();
    // Not every release denies the others.
    let mut samples: Vec<Sample> = traffic::samples()[..2].into();
    await_passing(&olm, &samples).await.unwrap();
    samples.extend([store_widget(&olm).await, read_of("v1", "replicas")]);

    for (release, (change, _)) in RELEASES.iter().enumerate().skip(1) {
        let upgrade = olm.upgrade_to(release);
        let tally = during_with(&[&olm], samples.clone(), pace(), upgrade).await.unwrap();
        println!(
            "the upgrade that {change} (longest outage {:.1?}): {tally}",
            tally.longest_outage
        );
        assert_eq!(tally.count(Cause::Unchecked), 0, "{tally}");
        assert_eq!(faults_of(&olm, &samples).await, []);
        match release {
            1 => assert_eq!(traffic::faults(&olm).await, []),
            2 => samples.push(read_of("v2", "count")),
            _ => {}
        }
    }

    let await_crd = async |pointer: &str, wanted: Value| {
        let holds = || async {
            let crd = olm.get(CRD).await?;
            ensure!(crd.pointer(pointer) == Some(&wanted), "it is {:?}", crd.pointer(pointer));
            Ok(())
        };
        until(&format!("{pointer} is {wanted}"), holds).await.unwrap();
    };
    await_crd("/status/storedVersions", json!(["v2"])).await;
    olm.uninstall().await.unwrap();
    await_crd("/spec/conversion/strategy", json!("None")).await;
    // It was written in v1, where its count has another name.
    assert_eq!(faults_of(&olm, &[read_of("v2", "count")]).await, []);
}
