//! The library's small examples, each installed and run as its user would.

use std::path::{Path, PathBuf};

use anyhow::ensure;
use evenkeel_core::pki::Root;
use evenkeel_e2e::stage;
use evenkeel_e2e::stage::NAMESPACE;
use evenkeel_objects::manifest;
use evenkeel_testkit::lab::{ControlPlane, StandIn, Template, Tool, until};
use serde_json::{Value, json};

use crate::PROGRAM;

/// `cargo test --workspace` builds them. `.ci/install` names a folder with its own build.
fn program(example: &str) -> PathBuf {
    let folder = std::env::var_os("EVENKEEL_EXAMPLES").map(PathBuf::from);
    folder.unwrap_or(Path::new(PROGRAM).with_file_name("examples")).join(example)
}

/// Applies all but cert-manager's objects, and starts one pod.
async fn install(example: &str, name: &str) -> (ControlPlane, StandIn) {
    let plane = ControlPlane::start().await.unwrap();
    stage::create_namespace(&plane).await.unwrap();
    let mut print = plane.command(program(example));
    let yaml = print.args(["manifests", NAMESPACE, "example.com/a:1"]).output().await.unwrap();
    let objects = manifest::read(example, &yaml.stdout).unwrap().into_iter();
    let objects = objects.filter(|object| object.group() != "cert-manager.io");
    plane
        .apply(objects.map(|it| format!("---\n{}\n", it.value)).collect::<String>())
        .await
        .unwrap();
    let pods = StandIn::new(&plane, NAMESPACE, name).await.unwrap();
    pods.start(&Template::new(program(example), name), 1).await.unwrap();
    (plane, pods)
}

#[tokio::test]
async fn the_pod_injector_adds_its_container_once() {
    let (plane, _pods) = install("pod_injector", "pod-injector").await;
    let path = "/api/v1/namespaces/default/pods?dryRun=All";
    let metadata = json!({"name": "a", "labels": {"example.com/logs": "true"}});
    let pod = json!({"metadata": metadata, "spec": {"containers": [{"name": "a", "image": "a"}]}});
    let once = until("it serves", || plane.send("POST", path, &pod)).await.unwrap();
    assert_eq!(once["spec"]["containers"][1]["name"], "log-shipper");
    assert_eq!(plane.send("POST", path, &once).await.unwrap()["spec"], once["spec"]);
}

#[tokio::test]
async fn the_cached_policy_judges_a_namespace_from_its_first_moment() {
    let (plane, _pods) = install("cached_policy", "cached-policy").await;
    let write = async |namespace: &str| {
        let path = format!("/api/v1/namespaces/{namespace}/configmaps?dryRun=All");
        plane.send("POST", &path, &json!({"metadata": {"name": "a"}})).await
    };
    until("it serves", || write("default")).await.unwrap();
    let frozen = json!({"metadata": {"name": "ice", "labels": {"example.com/frozen": "true"}}});
    plane.send("POST", "/api/v1/namespaces", &frozen).await.unwrap();
    assert!(write("ice").await.unwrap_err().to_string().contains("namespace ice is frozen"));
}

#[tokio::test]
async fn three_versions_convert_under_an_issuers_certificate() {
    let (plane, _pods) = install("three_versions", "backup-operator").await;
    // The test plays cert-manager.
    let (now, hour) = (jiff::Timestamp::now(), std::time::Duration::from_secs(3600));
    let root = Root::generate("issuer", now, hour).unwrap();
    let chain = root.issue(&["backup-operator.widgets.svc".into()], now, hour).unwrap();
    let data = [("tls.crt", chain.leaf().to_pem()), ("tls.key", chain.key().expose_pem())];
    stage::put_secret(&plane, "backup-operator", &data).await.unwrap();
    for target in [
        "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/backups.example.com",
        "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations/backup-operator",
    ] {
        let bundle = root.certificate().to_pem();
        let written = stage::set_bundles(&plane, target, &bundle, "cainjector").await.unwrap();
        let asked = &written["metadata"]["annotations"]["cert-manager.io/inject-ca-from"];
        assert_eq!(asked, "widgets/backup-operator");
    }

    let backups = |version| format!("/apis/example.com/{version}/namespaces/default/backups");
    let spec = json!({"cron": "@daily", "bucket": "cold"});
    let beta = json!({
        "apiVersion": "example.com/v1beta1",
        "kind": "Backup",
        "metadata": {"name": "a"},
        "spec": spec,
    });
    let created = || async { plane.send("POST", &backups("v1beta1"), &beta).await.map(drop) };
    until("it serves", created).await.unwrap();
    let alpha: Value = plane.get(&(backups("v1alpha1") + "/a")).await.unwrap();
    plane.send("PUT", &(backups("v1alpha1") + "/a"), &alpha).await.unwrap();
    let stored = plane.get(&(backups("v1") + "/a")).await.unwrap();
    assert_eq!(stored["spec"], json!({"schedule": "@daily", "target": "cold"}));

    let roundtrip =
        ["roundtrip", "crd/backups.example.com", "--direct", "--seed=1", "--count=3334"];
    let (code, report) = crate::evenkeel(&plane, &roundtrip).await;
    assert_eq!(
        (code, &report["generated"], &report["real"]),
        (0, &json!(10_002), &json!(1)),
        "{report:#}"
    );
}

#[tokio::test]
async fn the_command_is_a_kubectl_plugin() -> anyhow::Result<()> {
    let mut kubectl = tokio::process::Command::new(Tool::Kubectl.path().await?);
    kubectl.env_clear().env("PATH", Path::new(PROGRAM).with_file_name(""));
    let output = kubectl.args(["evenkeel", "lint", "--help"]).output().await?;
    let help = String::from_utf8(output.stdout)?;
    ensure!(help.contains("Usage: kubectl evenkeel lint"), "{help}");
    Ok(())
}
