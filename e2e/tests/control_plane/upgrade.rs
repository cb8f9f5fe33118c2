//! An upgrade that adds a webhook and a CRD version, with the controller watching the new version.

use anyhow::{Result, ensure};
use evenkeel_cluster::load::{Cause, Expectation, Sample};
use evenkeel_e2e::programs::variant::NEXT_WEBHOOK;
use evenkeel_e2e::stage::{IMAGE, NAMESPACE, Stage};
use evenkeel_e2e::traffic::{during, steady, widget, widgets};
use evenkeel_e2e::{stage, traffic};
use evenkeel_testkit::until;
use serde_json::json;

use crate::{assert_lossless, serving};

const NEXT: [&str; 2] = ["--next-release", "--stored-as=v2"];

async fn with_stored_objects() -> Stage {
    let stage = serving().await;
    for n in 0..5 {
        stage
            .send("POST", &widgets("v1"), &widget("v1", &format!("w{n}"), json!({"replicas": n})))
            .await
            .unwrap();
    }
    stage
}

fn plaid() -> Sample {
    let plaid = widget("v1", "plaid", json!({"replicas": 1, "color": "plaid"}));
    Sample::create(&widgets("v1"), &plaid, Expectation::Denial("must be one color".into()))
}

async fn await_new_webhook(stage: &Stage) -> Result<()> {
    let denied = || async {
        plaid().send(&stage.client()).await.map_err(|fault| anyhow::anyhow!("{fault:?}"))
    };
    until("the new webhook denies", denied).await
}

async fn assert_upgraded(stage: &Stage) {
    for pod in stage.pods.pods() {
        pod.shows("/readyz?verbose", "[+]gate/widget cache ok").await.unwrap();
    }
    assert_eq!(stage.get(&format!("{}/w4", widgets("v2"))).await.unwrap()["spec"]["count"], 4);
}

#[tokio::test]
async fn in_one_apply_it_completes_and_admits_nothing_unchecked() {
    let stage = with_stored_objects().await;
    let upgrade = async {
        stage.apply(stage::manifests(&NEXT)?).await?;
        // Old replicas, which don't know the new webhook, must not admit in its place.
        let (client, plaid, next) = (stage.client(), plaid(), stage.variant(&NEXT));
        let (early, rolled) = tokio::join!(plaid.send(&client), stage.pods.roll(&next));
        ensure!(!matches!(early, Err(evenkeel_cluster::load::Fault::Unchecked(_))), "{early:?}");
        rolled
    };
    let tally = during(&[&stage], steady(), upgrade).await.unwrap();
    println!("{tally}");
    assert_eq!(tally.count(Cause::Unchecked), 0, "{tally}");
    await_new_webhook(&stage).await.unwrap();
    assert_eq!(traffic::faults(&stage).await, []);
    assert_upgraded(&stage).await;
}

#[tokio::test]
async fn in_the_documented_two_steps_it_loses_nothing() {
    let stage = with_stored_objects().await;
    let upgrade = async {
        let dormant = widget_operator::install(NAMESPACE, IMAGE).dormant(NEXT_WEBHOOK);
        stage.apply(stage::variant(&["--next-release"])?.webhooks().manifests(dormant)?).await?;
        stage.pods.roll(&stage.variant(&NEXT)).await?;
        stage.apply(stage::manifests(&NEXT)?).await?;
        await_new_webhook(&stage).await
    };
    assert_lossless(during(&[&stage], steady(), upgrade).await);
    assert_upgraded(&stage).await;
}
