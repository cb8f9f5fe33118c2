//! What the doctor learns from a CRD's objects, and from its versions.

use anyhow::Context;
use evenkeel_e2e::cases::{self, Diagnosis};
use evenkeel_testkit::lab::{Cluster, ControlPlane, until};
use serde_json::{Value, json};

use crate::dropping::{await_versions, text_of, trays, trim_by_hand, with_an_old_tray};
use crate::evidence::{Server, glance};
use crate::{PROGRAM, objects};

pub fn case(name: &str) -> Value {
    objects(&std::fs::read_to_string(cases::path(name)).unwrap()).remove(0)
}

async fn lint(cluster: &Cluster, name: &str) -> Diagnosis {
    Diagnosis::by(cluster.command(PROGRAM), &["lint", cases::path(name).to_str().unwrap()])
        .await
        .unwrap()
}

pub async fn apply_on_the_server(cluster: &Cluster, object: &Value) -> anyhow::Result<String> {
    let args = ["apply", "--server-side", "--force-conflicts", "-f", "-"];
    cluster.kubectl_with(&args, &object.to_string()).await
}

pub fn tray(version: &str, name: &str) -> Value {
    let api_version = format!("example.com/{version}");
    json!({"apiVersion": api_version, "kind": "Tray", "metadata": {"name": name}, "spec": {"size": 7}})
}

#[tokio::test]
async fn an_object_in_a_version_that_has_gone_is_placed_and_comes_back_only_if_asked_for_by_name() {
    let plane = with_an_old_tray().await;
    trim_by_hand(&plane).await;
    await_versions(&plane, &["v2"]).await;
    let path = trays("v2");
    for name in ["0", "1", "b"] {
        let object = tray("v2", name);
        until("it is stored", || plane.send("POST", &path, &object)).await.unwrap();
    }
    plane.get(&path).await.unwrap_err();

    let diagnosis = glance(&plane).await;
    let words =
        ["after default/1 by name is stored in v1", "put v1 back", "garbage collection can stall"];
    diagnosis.find("error unreadable-objects", &words).unwrap();
    let fix = ["doctor", "--observe=1ms", "--fix", "--yes"];
    let (code, said) = text_of(&plane, &fix).await;
    let flag = "--last-resort=customresourcedefinition/trays.example.com";
    assert!(code == 1 && said.contains(flag) && plane.get(&path).await.is_err(), "{said}");

    let (code, said) = text_of(&plane, &[&fix[..], &[flag]].concat()).await;
    assert!(code == 0 && said.contains("No request fails or goes unchecked any more"), "{said}");
    assert_eq!(plane.get(&format!("{path}/a")).await.unwrap()["spec"]["size"], 7);
}

#[tokio::test]
async fn old_managers_are_a_warning_before_their_version_goes_and_an_outage_after() {
    let plane = with_an_old_tray().await;
    let migrate =
        glance(&plane).await.find("warning old-stored-version", &[]).unwrap()["fix"]["command"]
            .clone();
    let mut args = Vec::from_iter(migrate.as_str().unwrap().split(' ').skip(1));
    args.push("--yes");
    let (code, said) = text_of(&plane, &args).await;
    assert!(code == 0 && said.contains("managedFields"), "{said}");
    let diagnosis = glance(&plane).await;
    diagnosis.find("warning stale-managed-fields", &["default/a name v1", "--drop=v1"]).unwrap();
    assert_eq!(diagnosis.code, 0);

    await_versions(&plane, &["v2"]).await;
    apply_on_the_server(&plane, &tray("v2", "a")).await.unwrap_err();
    glance(&plane).await.find("error stale-managed-fields", &["default/a"]).unwrap();
    let (code, said) = text_of(&plane, &["doctor", "--observe=1ms", "--fix"]).await;
    assert!(code == 1 && said.contains("Go on?") && said.contains("was not run"), "{said}");
    let (code, said) = text_of(&plane, &["doctor", "--observe=1ms", "--fix", "--yes"]).await;
    assert_eq!(code, 0, "{said}");
    apply_on_the_server(&plane, &tray("v2", "a")).await.unwrap();
}

#[tokio::test]
async fn the_one_object_that_does_not_convert_is_named_among_many() {
    let (plane, server) = (ControlPlane::start().await.unwrap(), Server::start().await);
    let mut crd = case("migrate-leaves-old-managers");
    let config = server.webhook("a", "/convert", "a", "Fail")["webhooks"][0]["clientConfig"].take();
    let webhook = json!({"conversionReviewVersions": ["v1"], "clientConfig": config});
    crd["spec"]["conversion"] = json!({"strategy": "Webhook", "webhook": webhook});
    plane.apply(crd).await.unwrap();
    let path = trays("v1");
    let names = (0..20).flat_map(|index| [format!("a{index}"), format!("z{index}")]);
    for name in names.chain(["unconvertible".into()]) {
        let object = tray("v1", &name);
        until("it is stored", || plane.send("POST", &path, &object)).await.unwrap();
    }
    let diagnosis = glance(&plane).await;
    let words = ["a list in v2 stops at the object default/unconvertible", "evenkeel roundtrip"];
    diagnosis.find("error bad-reply", &words).unwrap();

    let hurried =
        Diagnosis::by(plane.command(PROGRAM), &["doctor", "--observe=1ms", "--read-for=1ms"])
            .await
            .unwrap();
    assert!(
        hurried.report["notSeen"].to_string().contains("trays.example.com, since time ran out"),
        "{hurried}"
    );
}

#[tokio::test]
async fn faults_of_a_crd_itself_are_found_in_its_file_and_in_the_cluster() {
    let plane = ControlPlane::start().await.unwrap();
    let name = "versions-differ-with-no-conversion";
    plane.apply(case(name)).await.unwrap();
    let urn = json!({"apiVersion": "example.com/v2", "kind": "Urn", "metadata": {"name": "a"}, "spec": {"replicas": 1}});
    let create = || plane.send("POST", "/apis/example.com/v2/namespaces/default/urns", &urn);
    assert_eq!(until("it is stored", create).await.unwrap()["spec"], json!({}));
    for diagnosis in [lint(&plane, name).await, glance(&plane).await] {
        let words = ["strategy is None", "in v2 loses spec.replicas on its way to v1"];
        diagnosis.find("error unconverted-versions", &words).unwrap();
    }

    let name = "conversion-cannot-be-removed";
    let mut crd = case(name);
    apply_on_the_server(&plane, &crd).await.unwrap();
    let config =
        json!({"clientConfig": {"caBundle": cases::Authority::until(2100).unwrap().bundle()}});
    let path = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/tins.example.com";
    plane.send("PATCH", path, &json!({"spec": {"conversion": {"webhook": config}}})).await.unwrap();
    crd["spec"].as_object_mut().unwrap().remove("conversion");
    let refusal = apply_on_the_server(&plane, &crd).await.err().context("it was taken").unwrap();
    assert!(refusal.to_string().contains("spec.conversion.strategy: Required value"));
    lint(&plane, name).await.find("warning needless-conversion", &["Required value"]).unwrap();
    let diagnosis = glance(&plane).await;
    let fix = &diagnosis.find("warning needless-conversion", &[]).unwrap()["fix"];
    plane.paste(fix["command"].as_str().unwrap()).await.unwrap();
    apply_on_the_server(&plane, &crd).await.unwrap();
}
