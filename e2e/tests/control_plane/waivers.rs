//! No waiver hides calls that are failing.

use evenkeel_e2e::cases::Diagnosis;
use evenkeel_e2e::stage::{NAMESPACE, TARGETS};
use evenkeel_testkit::lab::{Cluster, until};
use serde_json::json;

use crate::{PROGRAM, api_services, installed, serving};

async fn doctor(cluster: &Cluster, flags: &[&str]) -> Diagnosis {
    let args = [&["doctor", "--observe=1ms"], flags].concat();
    Diagnosis::by(cluster.command(PROGRAM), &args).await.unwrap()
}

async fn annotate(cluster: &Cluster, target: &str, codes: &str) {
    let patch = json!({"metadata": {"annotations": {"evenkeel.dev/waive": codes}}});
    cluster.send("PATCH", target, &patch).await.unwrap();
}

fn every_code(diagnosis: &Diagnosis) -> String {
    Vec::from_iter(diagnosis.findings().iter().filter_map(|it| it["code"].as_str())).join(",")
}

#[tokio::test]
async fn neither_the_flag_nor_the_annotation_hides_a_webhook_that_is_down() {
    let stage = installed(&[]).await;
    let codes = every_code(&doctor(&stage, &[]).await);
    let by_flag = doctor(&stage, &["--waive", &codes]).await;
    for target in TARGETS {
        annotate(&stage, target, &codes).await;
    }
    let by_annotation = doctor(&stage, &[]).await;
    assert_eq!((by_flag.code, by_annotation.code), (1, 1), "{by_flag}\n{by_annotation}");
    for diagnosis in [by_flag, by_annotation] {
        diagnosis.find("error no-endpoints", &["No waiver"]).unwrap();
        assert!(diagnosis.findings().iter().all(|it| it["blocks"].is_string()), "{diagnosis}");
    }
}

#[tokio::test]
async fn an_api_that_is_down_is_not_hidden_and_what_fails_no_call_is() {
    let stage = serving().await;
    let dormant = json!([{"op": "remove", "path": "/webhooks/0/rules"}]);
    stage.send("PATCH", TARGETS[1], &dormant).await.unwrap();
    let plain = doctor(&stage, &[]).await;
    assert!(plain.has("empty-rules"), "{plain}");
    let waived = doctor(&stage, &["--waive", &every_code(&plain)]).await;
    assert!(waived.code == 0 && waived.findings().is_empty(), "{waived}");
    annotate(&stage, TARGETS[1], "empty-rules").await;
    assert!(!doctor(&stage, &[]).await.has("empty-rules"));

    api_services::register(&stage, NAMESPACE, ([127, 0, 0, 1], 9).into()).await;
    let is_down = || async {
        let condition = stage.get(api_services::OBJECT).await?["status"]["conditions"][0].take();
        anyhow::ensure!(condition["status"] == "False", "{condition}");
        Ok(())
    };
    until("the API is down", is_down).await.unwrap();
    annotate(&stage, api_services::OBJECT, "unavailable-api-service").await;
    let diagnosis = doctor(&stage, &["--waive=unavailable-api-service"]).await;
    diagnosis.find("error unavailable-api-service", &["No waiver"]).unwrap();
    assert_eq!(diagnosis.code, 1);
}
