//! The handlers, with no cluster.

use evenkeel::testing::Review;
use policy_engine::{Policy, PolicySpec, Target, webhooks};
use serde_json::json;

fn team_label_on(resource: &str) -> Policy {
    let targets = vec![Target { group: String::new(), resource: resource.into() }];
    Policy::new("team", PolicySpec { targets, required_labels: vec!["team".into()] })
}

#[tokio::test]
async fn only_the_objects_of_a_policy_need_its_labels() {
    for (kind, labels, code) in [
        ("ConfigMap", json!({}), Some(422)),
        ("ConfigMap", json!({"team": "shop"}), None),
        ("Secret", json!({}), None),
    ] {
        let object = json!({"apiVersion": "v1", "kind": kind, "metadata": {"labels": labels}});
        let review = Review::create(&object).cached([team_label_on("configmaps")]);
        assert_eq!(review.send(&webhooks(), "labels.policy.example.com").await.code(), code);
    }
}

#[tokio::test]
async fn a_policy_that_names_a_kind_is_refused() {
    let review = Review::create(&team_label_on("ConfigMap"));
    let reply = review.send(&webhooks(), "policies.policy.example.com").await;
    assert!(reply.denial().unwrap().starts_with("spec.targets[0].resource: must be a plural"));
}
