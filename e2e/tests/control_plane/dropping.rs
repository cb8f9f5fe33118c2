//! What `migrate` checks before it writes, and before it says that a version can go.

use evenkeel_e2e::cases::Authority;
use evenkeel_e2e::programs::mock;
use evenkeel_e2e::programs::naive::acceptor;
use evenkeel_testkit::lab::{ControlPlane, until};
use serde_json::{Value, json};

use crate::{PROGRAM, evenkeel, planted};

const CRD: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/trays.example.com";
const MIGRATE: [&str; 3] = ["migrate", "crd/trays.example.com", "--yes"];
const DROP: [&str; 4] = ["migrate", "crd/trays.example.com", "--yes", "--drop=v1"];
const ADMISSION: &str = "/apis/admissionregistration.k8s.io/v1";

fn crd(versions: &[&str]) -> Value {
    let spec = json!({"type": "object", "properties": {"size": {"type": "integer"}}});
    let schema = json!({"openAPIV3Schema": {"type": "object", "properties": {"spec": spec}}});
    let version = |name: &&str| json!({"name": name, "served": true, "storage": Some(name) == versions.last(), "schema": schema});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": "trays.example.com"},
        "spec": {
            "group": "example.com",
            "scope": "Namespaced",
            "names": {"plural": "trays", "kind": "Tray"},
            "versions": Value::from_iter(versions.iter().map(version)),
        },
    })
}

pub fn trays(version: &str) -> String {
    format!("/apis/example.com/{version}/namespaces/default/trays")
}

/// A Tray of size 7 that is stored in v1, of a CRD that now stores v2.
pub async fn with_an_old_tray() -> ControlPlane {
    let plane = ControlPlane::start().await.unwrap();
    plane.apply(crd(&["v2", "v1"])).await.unwrap();
    let tray = json!({"apiVersion": "example.com/v1", "kind": "Tray", "metadata": {"name": "a"}, "spec": {"size": 7}});
    let path = trays("v1");
    until("it is stored", || plane.send("POST", &path, &tray)).await.unwrap();
    plane.apply(crd(&["v1", "v2"])).await.unwrap();
    plane
}

pub async fn trim_by_hand(plane: &ControlPlane) {
    let status = json!({"status": {"storedVersions": ["v2"]}});
    plane.send("PATCH", &format!("{CRD}/status"), &status).await.unwrap();
}

pub async fn await_versions(plane: &ControlPlane, versions: &[&str]) {
    plane.apply(crd(versions)).await.unwrap();
    let is_so = || async {
        let is_served = plane.get("/apis/example.com/v1").await.is_ok();
        anyhow::ensure!(is_served == versions.contains(&"v1"), "it is not");
        Ok(())
    };
    until("the versions have changed", is_so).await.unwrap();
}

pub async fn text_of(plane: &ControlPlane, args: &[&str]) -> (i32, String) {
    let output = plane.command(PROGRAM).arg("evenkeel").args(args).output().await.unwrap();
    (
        output.status.code().unwrap(),
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap(),
    )
}

fn rule(versions: &[&str]) -> Value {
    json!({"apiGroups": ["example.com"], "apiVersions": versions, "resources": ["trays"], "operations": ["UPDATE"]})
}

#[tokio::test]
async fn a_mutator_of_only_the_storage_version_is_seen_whatever_stored_versions_says() {
    let (plane, authority) = (with_an_old_tray().await, Authority::until(2100).unwrap());
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("https://{}/shrinks", listener.local_addr().unwrap());
    let tls = acceptor(authority.sound().unwrap().as_bytes()).unwrap();
    tokio::spawn(mock::serve(listener, Some(tls), None));
    let webhook = json!({
        "name": "shrink.example.com",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "matchPolicy": "Exact",
        "rules": [rule(&["v2"])],
        "clientConfig": {"url": url, "caBundle": authority.bundle()},
    });
    let configuration = json!({"metadata": {"name": "shrink"}, "webhooks": [webhook]});
    plane
        .send("POST", &format!("{ADMISSION}/mutatingwebhookconfigurations"), &configuration)
        .await
        .unwrap();
    let shrinks = || async {
        let tried = plane.send("PATCH", &(trays("v2") + "/a?dryRun=All"), &json!({})).await?;
        anyhow::ensure!(tried["spec"]["size"] == 1, "it does not");
        Ok(())
    };
    until("the mutator runs", shrinks).await.unwrap();

    let loss = json!([{"object": "default/a", "cause": "it would lose or change spec.size of v2"}]);
    for args in [&MIGRATE[..], &DROP] {
        let (code, report) = evenkeel(&plane, args).await;
        assert_eq!((code, &report["check"]["losses"]["first"]), (1, &loss), "{report:#}");
        assert_eq!(plane.get(&(trays("v2") + "/a")).await.unwrap()["spec"]["size"], 7);
        trim_by_hand(&plane).await;
    }
}

#[tokio::test]
async fn objects_in_a_version_that_has_gone_are_named_and_then_all_rewritten() {
    let plane = with_an_old_tray().await;
    // Nothing but etcd then knows that it is stored in v1.
    let entry = json!([{"op": "replace", "path": "/metadata/managedFields/0/apiVersion", "value": "example.com/v2"}]);
    await_versions(&plane, &["v2", "v1"]).await;
    let stores_v1 = || async {
        let before = plane.get(&(trays("v1") + "/a")).await?;
        let after = plane.send("PATCH", &(trays("v1") + "/a"), &json!({})).await?;
        anyhow::ensure!(before == after, "it has been stored anew");
        Ok(())
    };
    until("v1 is stored", stores_v1).await.unwrap();
    plane.send("PATCH", &(trays("v1") + "/a"), &entry).await.unwrap();
    plane.apply(crd(&["v1", "v2"])).await.unwrap();
    trim_by_hand(&plane).await;
    await_versions(&plane, &["v2"]).await;
    let list = trays("v2") + "?limit=9";
    let fails = || async { anyhow::Context::context(plane.get(&list).await.err(), "it does not") };
    until("the list fails", fails).await.unwrap();

    for args in [&MIGRATE[..], &DROP] {
        let (code, said) = text_of(&plane, args).await;
        assert!(code == 2 && said.contains("put v1 back"), "{said}");
    }
    await_versions(&plane, &["v1", "v2"]).await;
    let (code, report) = evenkeel(&plane, &DROP).await;
    assert_eq!((code, &report["outcome"]["rewritten"]), (0, &json!(1)), "{report:#}");
    await_versions(&plane, &["v2"]).await;
    assert_eq!(plane.get(&list).await.unwrap()["items"][0]["spec"]["size"], 7);
}

#[tokio::test]
async fn a_version_cannot_go_while_a_manager_a_rule_or_an_owner_reference_names_it() {
    let plane = with_an_old_tray().await;
    for _ in 0..2 {
        let (code, said) = text_of(&plane, &MIGRATE).await;
        assert!(code == 0 && said.contains("managedFields still name v1 in 1 object"), "{said}");
    }

    let uid = plane.get(&(trays("v2") + "/a")).await.unwrap()["metadata"]["uid"].take();
    let owner = json!({"apiVersion": "example.com/v1", "kind": "Tray", "name": "a", "uid": uid});
    let webhook = |name: &str, rules: Value| {
        let config = json!({"url": "https://127.0.0.1:1"});
        json!({"name": name, "admissionReviewVersions": ["v1"], "sideEffects": "None", "failurePolicy": "Ignore", "rules": rules, "clientConfig": config})
    };
    let webhooks = [
        webhook("old.example.com", json!([rule(&["v1"])])),
        webhook("both.example.com", json!([rule(&["v1"]), rule(&["v2"])])),
        webhook("any.example.com", json!([rule(&["*"])])),
    ];
    let policy = |rules: Value, kind: Value| json!({"paramKind": kind, "matchConstraints": {"resourceRules": rules}, "validations": [{"expression": "true"}]});
    let of_v1 = json!({"apiVersion": "example.com/v1", "kind": "Tray"});
    let policies = format!("{ADMISSION}/validatingadmissionpolicies");
    let holders = [
        (
            "/api/v1/namespaces/default/configmaps".into(),
            "child",
            json!({"metadata": {"ownerReferences": [owner]}}),
        ),
        (policies.clone(), "parameters", json!({"spec": policy(json!([rule(&["v2"])]), of_v1)})),
        (policies, "rules", json!({"spec": policy(json!([rule(&["v1"])]), Value::Null)})),
        (
            format!("{ADMISSION}/validatingwebhookconfigurations"),
            "hooks",
            json!({"webhooks": webhooks}),
        ),
    ];
    for (path, name, mut object) in holders.clone() {
        object["metadata"]["name"] = name.into();
        plane.send("POST", &path, &object).await.unwrap();
    }
    let (code, said) = text_of(&plane, &DROP).await;
    let needed = Vec::from_iter(said.lines().filter(|line| line.starts_with("needed by")));
    assert!(code == 1 && needed.len() == 4 && said.contains("v1 cannot go yet"), "{said}");
    for (line, words) in
        needed.iter().zip(["default/child", "paramKind", "rules: it has", "old.example.com"])
    {
        assert!(line.contains(words), "{said}");
    }

    for (path, name, _) in holders {
        plane.send("DELETE", &format!("{path}/{name}"), &json!({})).await.unwrap();
    }
    let (code, said) = text_of(&plane, &DROP).await;
    assert!(code == 0 && said.contains("v1 can go") && !said.contains("spec.conversion"), "{said}");

    // One who may not look everywhere cannot know.
    let role = "create clusterrole migrator --verb=get,list,patch --resource=trays.example.com,crd";
    let binding = "create clusterrolebinding migrator --clusterrole=migrator --serviceaccount=default:migrator";
    for line in ["create serviceaccount migrator", role, binding] {
        plane.kubectl(&Vec::from_iter(line.split(' '))).await.unwrap();
    }
    let kubeconfig = plane.kubeconfig_of("default", "migrator").await.unwrap();
    let (code, said) =
        text_of(&plane, &[&DROP[..], &["--kubeconfig", kubeconfig.to_str().unwrap()]].concat())
            .await;
    assert!(
        code == 1 && said.contains("not seen: configmaps (forbidden)") && !said.contains("can go"),
        "{said}"
    );
}

#[tokio::test]
async fn the_apply_that_cannot_remove_the_conversion_is_foreseen_and_its_cure_works() {
    let (plane, authority) =
        (ControlPlane::start().await.unwrap(), Authority::until(2100).unwrap());
    let server = planted::start(&authority.sound().unwrap(), None).await;
    let apply = async |crd: Value| {
        let args = ["apply", "--server-side", "--force-conflicts", "-f", "-"];
        plane.kubectl_with(&args, &crd.to_string()).await
    };
    let mut both = crd(&["v1", "v2"]);
    let webhook = json!({"conversionReviewVersions": ["v1"], "clientConfig": {"url": format!("https://{server}")}});
    both["spec"]["conversion"] = json!({"strategy": "Webhook", "webhook": webhook});
    apply(both).await.unwrap();
    let bundle = json!({"clientConfig": {"caBundle": authority.bundle()}});
    plane.send("PATCH", CRD, &json!({"spec": {"conversion": {"webhook": bundle}}})).await.unwrap();

    let (code, report) = evenkeel(&plane, &DROP).await;
    assert_eq!(code, 0, "{report:#}");
    let refusal = apply(crd(&["v2"])).await.unwrap_err().to_string();
    assert!(refusal.contains("spec.conversion.strategy: Required value"), "{refusal}");
    plane.paste(report["beforeRemoval"].as_str().unwrap()).await.unwrap();
    apply(crd(&["v2"])).await.unwrap();
}
