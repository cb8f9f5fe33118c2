//! The runtime with a backend that is neither the library's nor the sidecar's.

use anyhow::ensure;
use evenkeel_e2e::stage;
use evenkeel_testkit::lab::{ControlPlane, until};

use crate::refuser::{CONFIGURATIONS, await_refusal, bind, spawn, target};

#[tokio::test]
async fn one_replica_serves_two_services_and_takes_on_a_target_as_it_runs() {
    let cluster = ControlPlane::start().await.unwrap();
    let takes_digits = cluster.get("/version").await.unwrap()["minor"].as_str() >= Some("36");
    let [first, second] = ["first", if takes_digits { "2nd" } else { "second" }];
    let replica = bind(&cluster, cluster.client(), &[first, second]).await;
    let targets = replica.targets().clone();
    spawn(replica);

    await_refusal(&cluster, first).await;
    let untouched = cluster.get(&format!("{CONFIGURATIONS}/{second}")).await.unwrap();
    assert!(stage::bundles_in(&untouched).unwrap()[0].is_empty());
    targets.send_replace([target(second)].into());
    await_refusal(&cluster, second).await;

    // The one that it took on is repaired, and the one that it dropped is left alone.
    for name in [first, second] {
        stage::set_bundles(&cluster, &format!("{CONFIGURATIONS}/{name}"), "", "test")
            .await
            .unwrap();
    }
    let has_bundle = async |name| {
        let configuration = cluster.get(&format!("{CONFIGURATIONS}/{name}")).await?;
        ensure!(!stage::bundles_in(&configuration)?[0].is_empty(), "it is empty");
        Ok(())
    };
    until("the bundle is back", || has_bundle(second)).await.unwrap();
    has_bundle(first).await.unwrap_err();
}
