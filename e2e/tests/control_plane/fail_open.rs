//! Hooks that fail open beside their twins that do not, and what else a registration can choose.

use std::time::Duration;

use evenkeel::{Denial, Hook, Request, Scope, Webhooks};
use evenkeel_testkit::{TestCluster, until};
use k8s_openapi::api::core::v1::ConfigMap;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::Api;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// Each way to fail, and what the user is told of it.
const WAYS: [(&str, &str); 6] = [
    ("panic", "the handler panicked"),
    ("slow", "did not finish within"),
    ("gate", "still waiting for cache"),
    ("failed", "no database"),
    ("look-up", "\"absent\" not found"),
    ("misfit", "data.way: invalid type"),
];

#[derive(Deserialize, Serialize)]
struct Object {
    data: Data,
}

#[derive(Deserialize, Serialize)]
struct Data {
    way: String,
}

#[derive(Deserialize, Serialize)]
struct Misfit {
    data: std::collections::BTreeMap<String, u8>,
}

async fn go_wrong(object: Object, request: Request<Object>) -> Result<Object, Denial> {
    match &*object.data.way {
        "panic" => panic!("on purpose"),
        "slow" => std::future::pending().await,
        "failed" => Err(Denial::failed("no database")),
        "look-up" => {
            Api::<ConfigMap>::default_namespaced(request.client()).get("absent").await?;
            Ok(object)
        }
        _ => Err(Denial::forbidden("on purpose")),
    }
}

/// For the objects whose label `hook` is `name`.
fn hook(name: &str) -> Hook {
    let match_labels = Some([("hook".into(), name.into())].into());
    Hook::new(format!("{name}.example.com"))
        .object_selector(LabelSelector { match_labels, ..Default::default() })
}

/// A dry run of an object for that hook. Returns the status, and then the warnings and the body.
async fn create(cluster: &TestCluster, path: &str, hook: &str, mut object: Value) -> (u16, String) {
    object["metadata"] = json!({"name": "sample", "labels": {"hook": hook}});
    let request = http::Request::post(format!("{path}?dryRun=All"))
        .header("content-type", "application/json");
    let request = request.body(object.to_string().into_bytes().into()).unwrap();
    let (head, body) = cluster.client().send(request).await.unwrap().into_parts();
    let warnings = head.headers.get_all("warning").into_iter().map(|it| it.to_str().unwrap());
    let body = String::from_utf8(body.collect_bytes().await.unwrap().into()).unwrap();
    (head.status.as_u16(), (String::from_iter(warnings) + &body).replace('\\', ""))
}

#[tokio::test]
async fn each_way_of_failing_open_admits_and_each_twin_refuses() {
    let mut webhooks = Webhooks::new("twins");
    for way in WAYS.map(|(way, _)| way).into_iter().chain(["denied"]) {
        for hook in [hook(&format!("{way}-open")).fail_open(), hook(&format!("{way}-closed"))] {
            let seconds = if ["slow", "gate"].contains(&way) { 3 } else { 30 };
            let hook = hook.resource("", "v1", "configmaps").timeout(Duration::from_secs(seconds));
            webhooks = match way {
                "gate" => webhooks.mutate_as(hook.needs("cache"), go_wrong),
                "misfit" => webhooks.validate_as(hook, async |_: Misfit, _| Ok(())),
                _ => webhooks.mutate_as(hook, go_wrong),
            };
        }
    }
    let cluster = TestCluster::start().await.unwrap();
    let closed_gate = |server: evenkeel::Server| {
        _ = server.gate("cache");
        server
    };
    let server = cluster.serve_with(webhooks, closed_gate).await.unwrap();
    let write = async |way: &str, policy: &str| {
        let path = "/api/v1/namespaces/default/configmaps";
        create(&cluster, path, &format!("{way}-{policy}"), json!({"data": {"way": way}})).await
    };
    let twins = async |(way, says): (&str, &str)| {
        let ((open, warned), (closed, refusal)) =
            tokio::join!(write(way, "open"), write(way, "closed"));
        assert!(
            open == 201 && warned.contains("was passed over") && warned.contains(says),
            "{warned}"
        );
        assert!(closed >= 400 && refusal.contains(says), "{refusal}");
        let counted = server.metrics();
        let is_its =
            |line: &&str| line.contains(&format!("\"{way}-open.")) && line.contains("failed_open");
        assert!(counted.lines().find(is_its).unwrap().ends_with(" 1"), "{counted}");
    };
    futures::future::join_all(WAYS.map(twins)).await;
    assert_eq!([write("denied", "open").await.0, write("denied", "closed").await.0], [403, 403]);

    server.shut_down();
    server.stopped().await;
    assert_eq!([write("denied", "open").await.0, write("denied", "closed").await.0], [201, 500]);
}

#[tokio::test]
async fn scope_match_policy_and_kube_system_are_as_the_hook_says() {
    let everything = |name| hook(name).resource("*", "*", "*");
    let scalers = |name| hook(name).resource("autoscaling", "v2", "horizontalpodautoscalers");
    let mut webhooks = Webhooks::new("choices");
    for hook in [
        everything("any"),
        everything("system").include_kube_system(),
        everything("namespaced").scope(Scope::Namespaced),
        everything("cluster").scope(Scope::Cluster),
        scalers("equivalent"),
        scalers("exact").exact_match(),
    ] {
        webhooks = webhooks.validate_as(hook, async |_: Value, _| Err(Denial::forbidden("seen")));
    }
    let cluster = TestCluster::start().await.unwrap();
    cluster.serve(webhooks).await.unwrap();
    let namespaces = Api::<k8s_openapi::api::core::v1::Namespace>::all(cluster.client());
    until("kube-system exists", || async { Ok(namespaces.get("kube-system").await?) })
        .await
        .unwrap();
    let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "a"});
    let scaler = json!({"spec": {"maxReplicas": 1, "scaleTargetRef": target}});
    for (path, object, seen_by) in [
        ("/api/v1/namespaces/default/configmaps", json!({}), "any system namespaced"),
        ("/api/v1/namespaces/kube-system/configmaps", json!({}), "system"),
        ("/api/v1/namespaces", json!({}), "any system cluster"),
        (
            "/apis/autoscaling/v1/namespaces/default/horizontalpodautoscalers",
            scaler.clone(),
            "any system namespaced equivalent",
        ),
        (
            "/apis/autoscaling/v2/namespaces/default/horizontalpodautoscalers",
            scaler,
            "any system namespaced equivalent exact",
        ),
    ] {
        for hook in ["any", "system", "namespaced", "cluster", "equivalent", "exact"] {
            let (status, said) = create(&cluster, path, hook, object.clone()).await;
            assert_eq!(
                status,
                if seen_by.contains(hook) { 403 } else { 201 },
                "{hook} {path}: {said}"
            );
        }
    }
}
