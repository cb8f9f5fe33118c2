//! Rotating and revoking the root, under load.

use anyhow::ensure;
use evenkeel_cluster::load::Cause;
use evenkeel_e2e::stage::{CRD, MUTATING, SECRET, Stage, bundles_in};
use evenkeel_e2e::traffic;
use evenkeel_e2e::traffic::{during, steady};
use evenkeel_testkit::until;
use serde_json::{Value, json};

use crate::{assert_lossless, event, installed, revoke_verb, serving};

async fn crd_generation(stage: &Stage) -> u64 {
    stage.get(CRD).await.unwrap()["metadata"]["generation"].as_u64().unwrap()
}

/// One replica closes each connection after one call, so that those calls need a handshake. The
/// other's connections stay in the API server's pools.
async fn with_fresh_and_pooled_connections() -> Stage {
    let stage = installed(&[]).await;
    stage.serve(&stage.example().env("EVENKEEL_CONNECTION_AGE", "0s"), 1).await.unwrap();
    stage.serve(&stage.example(), 1).await.unwrap();
    stage
}

#[tokio::test]
async fn twenty_rotations_lose_nothing_and_each_writes_the_crd_once() {
    let mut stage = with_fresh_and_pooled_connections().await;
    let second = stage.plane.add_api_server().await.unwrap();
    traffic::await_serving(&second).await.unwrap();
    let generation = crd_generation(&stage).await;
    let rotations = async {
        for _ in 0..20 {
            stage.rotate(&[]).await?;
        }
        Ok(())
    };
    assert_lossless(during(&[&stage, &second], steady(), rotations).await);
    assert_eq!(crd_generation(&stage).await, generation + 20);
    assert!(stage.bundles().await.unwrap().iter().all(|bundle| bundle.len() == 3));
    assert!(event(&stage, "RootRotated").await.contains("because it was asked for"));
    let key = stage.record().await.unwrap().root.key().expose_pem();
    let events = stage.get("/api/v1/namespaces/widgets/events").await.unwrap().to_string();
    let told = stage.pods.pods().iter().map(|pod| pod.log()).collect::<String>() + &events;
    assert!(!told.contains("PRIVATE KEY") && !told.contains(key.lines().nth(1).unwrap()));
}

#[tokio::test]
async fn an_api_server_that_is_cut_off_from_updates_loses_nothing() {
    let mut stage = installed(&[]).await;
    stage.serve(&stage.example().env("EVENKEEL_CONNECTION_AGE", "0s"), 2).await.unwrap();
    let lagging = stage.plane.add_api_server().await.unwrap();
    traffic::await_serving(&lagging).await.unwrap();
    let roots_known = async || {
        let cached = lagging.get(&format!("{MUTATING}?resourceVersion=0")).await?;
        anyhow::Ok(bundles_in(&cached)?[0].len())
    };
    let rotations = async {
        stage.plane.hold_updates(true);
        stage.rotate(&[]).await?;
        stage.rotate(&["--revoke"]).await?;
        ensure!(traffic::faults(&lagging).await.is_empty() && roots_known().await? == 1);
        Ok(())
    };
    assert_lossless(during(&[&stage, &lagging], steady(), rotations).await);

    // The control: one more, and no bridge reaches back to the only root that it has heard of.
    let too_far = during(&[&lagging], steady(), stage.rotate(&[])).await.unwrap();
    assert!(too_far.count(Cause::Tls) > 0, "{too_far}");
    stage.plane.hold_updates(false);
    traffic::await_serving(&lagging).await.unwrap();
}

#[tokio::test]
async fn rotation_and_revocation_during_a_rollout_lose_nothing() {
    let stage = with_fresh_and_pooled_connections().await;
    let fresh = stage.example().env("EVENKEEL_CONNECTION_AGE", "0s");
    let both = async {
        tokio::try_join!(stage.rotate(&[]), stage.pods.roll(&fresh))?;
        tokio::try_join!(stage.rotate(&["--revoke"]), stage.pods.roll(&fresh))
    };
    assert_lossless(during(&[&stage], steady(), both).await);
    let root = stage.record().await.unwrap().root.certificate().clone();
    assert!(stage.bundles().await.unwrap().iter().all(|bundle| bundle[..] == [root.clone()]));
}

#[tokio::test]
async fn deleting_the_secret_as_the_pods_roll_revokes_its_root_and_loses_nothing() {
    let stage = with_fresh_and_pooled_connections().await;
    let fresh = stage.example().env("EVENKEEL_CONNECTION_AGE", "0s");
    // The second time the live replicas are frozen until a new pod has won the race, so that its
    // root has no cross-signature.
    for new_pod_wins in [false, true] {
        let (old, live) = (stage.settled().await.unwrap(), stage.pods.pods());
        let upset = async {
            live.iter().for_each(|pod| pod.freeze(new_pod_wins));
            stage.send("DELETE", SECRET, &json!({})).await?;
            let thaw = async {
                let record = until("there is a new root", || stage.record()).await;
                live.iter().for_each(|pod| pod.freeze(false));
                ensure!(record?.ancestors.is_empty() || !new_pod_wins);
                Ok(())
            };
            tokio::try_join!(stage.pods.roll(&fresh), thaw)?;
            let revoked = || async {
                ensure!(
                    stage
                        .bundles()
                        .await?
                        .iter()
                        .all(|bundle| !bundle.contains(old.root.certificate()))
                );
                Ok(())
            };
            until("the old root has left every bundle", revoked).await
        };
        assert_lossless(during(&[&stage], steady(), upset).await);
    }
}

#[tokio::test]
async fn a_root_near_its_end_is_rotated_with_no_request() {
    let stage = installed(&[]).await;
    let short_lived =
        stage.example().env("EVENKEEL_ROOT_LIFETIME", "15s").env("EVENKEEL_LEAF_LIFETIME", "10s");
    stage.serve(&short_lived.env("EVENKEEL_CONNECTION_AGE", "0s"), 2).await.unwrap();
    let end = stage.record().await.unwrap().root.certificate().not_after();
    let expired = || async {
        ensure!(jiff::Timestamp::now() > end);
        Ok(())
    };
    assert_lossless(
        during(&[&stage], steady(), until("the first root has expired", expired)).await,
    );
    assert!(event(&stage, "RootRotated").await.contains("a third of its life"));
}

#[tokio::test]
async fn a_wait_that_times_out_names_the_replica_or_target_in_the_way() {
    let stage = serving().await;
    let wait = async |timeout: &str| {
        let args = [
            "rotate",
            "-n",
            "widgets",
            "widget-operator-root",
            "--revoke",
            "--wait",
            "-o",
            "json",
            "--timeout",
            timeout,
        ];
        let output = stage.evenkeel(&args).await.unwrap();
        assert_eq!(output.status.code(), Some(1));
        serde_json::from_slice::<Value>(&output.stdout).unwrap()["waitingFor"].to_string()
    };
    let (old, silent) = (stage.record().await.unwrap(), stage.pods.pods().remove(1));
    silent.freeze(true);
    wait("1s").await;
    event(&stage, "RemovalBlocked").await;
    let blockers = wait("4s").await;
    assert!(blockers.contains(&format!("replica {} does not answer", silent.name())), "{blockers}");
    assert!(
        stage.bundles().await.unwrap().iter().all(|bundle| bundle.contains(old.root.certificate()))
    );
    stage.pods.pods()[0]
        .shows("/metrics", "evenkeel_rotation_phase{phase=\"retiring\"} 1")
        .await
        .unwrap();
    silent.freeze(false);

    revoke_verb(&stage, "clusterroles", "patch").await;
    let blockers = wait("4s").await;
    assert!(
        blockers.contains("customresourcedefinition/widgets.example.com to get the new root"),
        "{blockers}"
    );
}
