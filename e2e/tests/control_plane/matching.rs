//! Our matching of rules and selectors, against the API server's, on seeded random cases.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use anyhow::ensure;
use evenkeel::{Hook, Request, Webhooks};
use evenkeel_core::registration::Labels;
use evenkeel_e2e::stage::create_namespace;
use evenkeel_objects::{ApiRequest, Match, Object, Webhook};
use evenkeel_testkit::lab::{ControlPlane, until};
use fastrand::Rng;
use serde_json::{Value, json};

const HOOKS: usize = 25;
const CONFIGURATION: &str =
    "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/test";
const NAMESPACES: [&str; 3] = ["one", "two", "three"];

/// Each kind's API root, group, plural and spec, and whether it is namespaced.
fn kinds() -> [(&'static str, &'static str, &'static str, Value, bool); 5] {
    let pod = json!({"containers": [{"name": "a", "image": "a"}]});
    let deployment = json!({
        "selector": {"matchLabels": {"a": "a"}},
        "template": {"metadata": {"labels": {"a": "a"}}, "spec": pod},
    });
    [
        ("/api/v1", "", "pods", pod, true),
        ("/api/v1", "", "nodes", json!({}), false),
        ("/api/v1", "", "namespaces", json!({}), false),
        ("/apis/apps/v1", "apps", "deployments", deployment, true),
        ("/apis/coordination.k8s.io/v1", "coordination.k8s.io", "leases", json!({}), true),
    ]
}

fn labels(rng: &mut Rng) -> Labels {
    let mut labels = Labels::new();
    for key in ["team", "tier"] {
        labels.extend(
            rng.choice([None, Some("x"), Some("y")])
                .unwrap()
                .map(|value| (key.into(), value.into())),
        );
    }
    labels
}

fn selector(rng: &mut Rng) -> Value {
    let key = rng.choice(["team", "tier", "kubernetes.io/metadata.name"]).unwrap();
    match rng.u8(..8) {
        0 => json!({"matchLabels": labels(rng)}),
        1 | 2 => {
            json!({
                "matchExpressions": [{
                    "key": key,
                    "operator": rng.choice(["In", "NotIn"]),
                    "values": ["x", "one"],
                }],
            })
        }
        3 => {
            json!({
                "matchExpressions": [{
                    "key": key,
                    "operator": rng.choice(["Exists", "DoesNotExist"]),
                }],
            })
        }
        _ => json!({}),
    }
}

fn rule(rng: &mut Rng) -> Value {
    let resources = [
        "*",
        "*/*",
        "*/status",
        "pods",
        "pods/*",
        "pods/binding",
        "nodes",
        "namespaces",
        "deployments/scale",
        "leases",
    ];
    json!({
        "apiGroups": [rng.choice(["*", "*", "", "apps"])],
        "apiVersions": [rng.choice(["*", "v1", "v1", "v9"])],
        "operations": rng.choice([&["*"][..], &["*"], &["CREATE"], &["UPDATE", "DELETE"]]),
        "resources": [rng.choice(resources)],
        "scope": rng.choice(["*", "*", "Namespaced", "Cluster"]),
    })
}

#[tokio::test]
async fn rules_and_selectors_match_as_in_the_api_server() {
    let (plane, mut rng) = (ControlPlane::start().await.unwrap(), Rng::with_seed(7));
    create_namespace(&plane).await.unwrap();
    // Every kind has an object called "stored" in each namespace, with the namespace's labels.
    let stored = NAMESPACES.map(|_| labels(&mut rng));
    for (name, labels) in NAMESPACES.iter().zip(&stored) {
        for (root, _, plural, spec, namespaced) in kinds().into_iter().cycle().skip(2).take(5) {
            let (scope, name) = if namespaced {
                (format!("namespaces/{name}/"), "stored")
            } else {
                (String::new(), *name)
            };
            let object = json!({"metadata": {"name": name, "labels": labels}, "spec": spec});
            plane.send("POST", &format!("{root}/{scope}{plural}"), &object).await.unwrap();
        }
    }
    let called = Arc::new(Mutex::new(BTreeSet::new()));
    let webhooks = (0..=HOOKS).fold(Webhooks::new("test"), |webhooks, index| {
        let called = called.clone();
        webhooks.validate_as(
            Hook::new(format!("h{index}.example.com")).resource("none.test", "v1", "none"),
            move |_: Value, request: Request<Value>| {
                called.lock().unwrap().extend(request.dry_run().then_some(index));
                std::future::ready(Ok(()))
            },
        )
    });
    crate::admission::serve(&plane, webhooks).await;
    let send = async |method: &str, path: &str, body: &Value| {
        called.lock().unwrap().clear();
        let body = if method == "DELETE" { &json!({"dryRun": ["All"]}) } else { body };
        plane.send(method, &format!("{path}?dryRun=All"), body).await?;
        anyhow::Ok(std::mem::take(&mut *called.lock().unwrap()))
    };

    let mut hits = 0;
    for round in 0..8 {
        let mut configuration = plane.get(CONFIGURATION).await.unwrap();
        for entry in configuration["webhooks"].as_array_mut().unwrap() {
            entry["rules"] = (0..rng.u8(1..=3)).map(|_| rule(&mut rng)).collect();
            (entry["namespaceSelector"], entry["objectSelector"]) =
                (selector(&mut rng), selector(&mut rng));
        }
        // The last webhook shows when the API server has taken up this round's configuration.
        let (sentinel, marker) =
            (&mut configuration["webhooks"][HOOKS], json!({"round": round.to_string()}));
        sentinel["rules"] = json!([{
            "apiGroups": [""],
            "apiVersions": ["v1"],
            "operations": ["CREATE"],
            "resources": ["configmaps"],
        }]);
        (sentinel["namespaceSelector"], sentinel["objectSelector"]) =
            (json!({}), json!({"matchLabels": marker}));
        let ours = Webhook::all_in(&Arc::new(Object::live(
            plane.send("PUT", CONFIGURATION, &configuration).await.unwrap(),
        )))
        .unwrap();
        let marked = json!({"metadata": {"name": "marked", "labels": marker}});
        let in_force = || async {
            ensure!(
                send("POST", "/api/v1/namespaces/one/configmaps", &marked).await?.contains(&HOOKS)
            );
            Ok(())
        };
        until("the configuration is in force", in_force).await.unwrap();

        for _ in 0..60 {
            let ((root, group, plural, spec, namespaced), at) =
                (rng.choice(kinds()).unwrap(), rng.usize(..3));
            let (scope, name) = if namespaced {
                (format!("namespaces/{}/", NAMESPACES[at]), "stored")
            } else {
                (String::new(), NAMESPACES[at])
            };
            let (collection, mut new, mut old, none) = (
                format!("{root}/{scope}{plural}"),
                labels(&mut rng),
                stored[at].clone(),
                Labels::new(),
            );
            let action = rng.u8(..5);
            let name = if action == 0 { "new" } else { name };
            let (item, object) = (
                format!("{collection}/{name}"),
                json!({"metadata": {"name": name, "labels": new}, "spec": spec}),
            );
            if plural == "namespaces" {
                for labels in [&mut new, &mut old] {
                    labels.insert("kubernetes.io/metadata.name".into(), name.into());
                }
            }
            let relabel = json!([{"op": "add", "path": "/metadata/labels", "value": new}]);
            let (operation, method, path, body, subresource, objects) = match (action, plural) {
                (0, _) => ("CREATE", "POST", collection, object, "", vec![&new]),
                (1, _) => ("DELETE", "DELETE", item, json!({}), "", vec![&old]),
                (2, "pods") => {
                    let binding = json!({"metadata": {"name": name}, "target": {"name": "one"}});
                    ("CREATE", "POST", item + "/binding", binding, "/binding", vec![&none])
                }
                (2, "deployments") => (
                    "UPDATE",
                    "PATCH",
                    item + "/scale",
                    json!({"spec": {"replicas": 3}}),
                    "/scale",
                    vec![&none],
                ),
                (3, "pods" | "nodes") => {
                    ("UPDATE", "PATCH", item + "/status", json!({}), "/status", vec![&old])
                }
                _ => ("UPDATE", "PATCH", item, relabel, "", vec![&new, &old]),
            };
            let (namespace, namespace_labels) = match (namespaced, plural) {
                (true, _) => (NAMESPACES[at], Some(&stored[at])),
                (false, "namespaces") => (name, Some(objects[0])),
                (false, _) => ("", None),
            };
            let resource = format!("{plural}{subresource}");
            let call = ApiRequest {
                operation,
                group,
                version: "v1",
                resource: &resource,
                namespace,
                namespace_labels,
                objects,
            };
            let expected: BTreeSet<_> =
                (0..HOOKS).filter(|&index| ours[index].matches(&call) == Match::Yes).collect();
            assert_eq!(
                send(method, &path, &body).await.unwrap(),
                expected,
                "round {round}: {call:?}"
            );
            hits += expected.len();
        }
    }
    assert!(hits > 500, "too few of the 12,000 cases matched to show much: {hits}");
}
