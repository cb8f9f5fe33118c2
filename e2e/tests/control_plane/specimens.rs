//! Holds each made-up review against the one that the API server sends for the same object.

use std::sync::{Arc, Mutex};

use anyhow::Context;
use evenkeel_core::registration::TargetKind;
use evenkeel_core::review::made_up::Review;
use evenkeel_core::review::specimen::Specimen;
use evenkeel_core::scan::Node;
use evenkeel_testkit::lab::{ControlPlane, until};
use serde_json::{Value, json};

use crate::harmless::Listener;

/// What differs from one request, cluster or release of Kubernetes to the next.
const VARYING: [&str; 12] = [
    "/uid",
    "/creationTimestamp",
    "/generation",
    "/managedFields",
    "/metadata/finalizers",
    "/userInfo",
    "/clusterIP",
    "/storageClassName",
    "/status/conditions",
    "/podReplacementPolicy",
    "/rollingUpdate/maxUnavailable",
    "/deprecated.daemonset",
];

/// Each value with its path, in the order of the text.
fn leaves(node: Node<'_>, path: &str, found: &mut Vec<String>) {
    let before = found.len();
    for child in node.children().filter(|_| node.is_map() || node.is_list()) {
        let step = if node.is_map() { child.key() } else { "*".into() };
        leaves(child, &format!("{path}/{step}"), found);
    }
    if found.len() == before {
        found.push(format!("{path}={}", node.text()));
    }
}

fn steady_leaves(review: &str) -> Vec<String> {
    let mut found = Vec::new();
    leaves(Node::of(review.trim()), "", &mut found);
    found.retain(|leaf| !VARYING.iter().any(|varying| leaf.contains(varying)));
    found
}

#[tokio::test]
async fn each_made_up_review_has_the_members_and_the_order_of_a_real_one() {
    let plane = ControlPlane::start().await.unwrap();
    let seen = Arc::new(Mutex::new(String::new()));
    let latest = seen.clone();
    let listener = Listener::start(move |review| {
        *latest.lock().unwrap() = review;
        async {}
    })
    .await;
    let mut webhook = listener.webhook("each", "*");
    webhook["webhooks"][0]["rules"][0]["apiGroups"] = json!(["*"]);
    webhook["webhooks"][0]["rules"][0]["apiVersions"] = json!(["*"]);
    webhook["webhooks"][0]["objectSelector"] =
        json!({"matchLabels": {"evenkeel.dev/probe": "true"}});
    plane.apply(webhook).await.unwrap();
    _ = plane.kubectl(&["create", "serviceaccount", "default"]).await;

    let mut differences = Vec::new();
    for specimen in Specimen::built_in() {
        let subject = specimen.subject.clone();
        let root = if subject.group.is_empty() { "api" } else { "apis" };
        let namespace = if subject.is_namespaced { "/namespaces/default" } else { "" };
        let path =
            format!("/{root}/{}{namespace}/{}?dryRun=All", subject.api_version(), subject.resource);
        let object: Value = specimen.to_create();
        let sent = || async {
            plane.send("POST", &path, &object).await?;
            let review = std::mem::take(&mut *seen.lock().unwrap());
            Some(review).filter(|it| !it.is_empty()).context("the webhook was not called")
        };
        let real = steady_leaves(&until(&path, sent).await.unwrap());
        let ours = Review::admission(TargetKind::Validating, "v1", "CREATE", specimen);
        let ours = steady_leaves(&ours.text);
        assert!(ours.len() > 20, "{ours:?}");
        if ours != real {
            let first = ours.iter().zip(&real).find(|(ours, real)| ours != real);
            differences.push(format!("{}: {first:?}", subject.kind));
        }
    }
    assert_eq!(differences, [""; 0]);
}
