//! Upgrades beside imitations of what else writes to webhook configurations.

use evenkeel::{Install, Webhooks};
use evenkeel_e2e::charts::Helm;
use evenkeel_e2e::issuer::Layout;
use evenkeel_e2e::stage::{IMAGE, MUTATING, NAME, NAMESPACE, VALIDATING, create_namespace};
use evenkeel_e2e::traffic::{during, steady};
use evenkeel_e2e::{stage, traffic};
use evenkeel_testkit::lab::{Cluster, ControlPlane, StandIn, Tool};
use k8s_openapi::api::core::v1::Pod;
use serde_json::{Value, json};

use crate::{PROGRAM, assert_lossless, evenkeel};

const OPT_OUT: &str = "admissions.enforcer/disabled";

/// One pass of AKS's enforcer.
async fn enforce(cluster: &Cluster) {
    let mut configuration = cluster.get(VALIDATING).await.unwrap();
    if configuration["metadata"]["annotations"][OPT_OUT] == "true" {
        return;
    }
    let skip =
        json!({"key": "kubernetes.azure.com/managedby", "operator": "NotIn", "values": ["aks"]});
    configuration["webhooks"][0]["namespaceSelector"]["matchExpressions"]
        .as_array_mut()
        .unwrap()
        .push(skip);
    cluster
        .send("PUT", &format!("{VALIDATING}?fieldManager=admissionsenforcer"), &configuration)
        .await
        .unwrap();
}

#[tokio::test]
async fn the_aks_enforcer_makes_no_upgrade_conflict() {
    let plane = ControlPlane::start().await.unwrap();
    create_namespace(&plane).await.unwrap();
    let helm = Helm::on(&plane, Tool::Helm).unwrap();
    let webhooks = Webhooks::new(NAME).validate("pods.example.com", async |_: Pod, _| Ok(()));
    let chart = webhooks.chart("1.0.0", |namespace| Install::in_cluster(namespace, IMAGE)).unwrap();
    chart.write_to(helm.path("chart")).unwrap();
    helm.run("install pods chart").await.unwrap();
    enforce(&plane).await;
    helm.run("upgrade pods chart").await.unwrap();

    // The control, and the way out for an install from before the annotation.
    let plain = webhooks.manifests(Install::in_cluster(NAMESPACE, IMAGE)).unwrap().to_string();
    helm.write("old", "templates/all.yaml", &plain.replace(OPT_OUT, "example.com/ignored"))
        .unwrap();
    helm.run("upgrade pods old").await.unwrap();
    enforce(&plane).await;
    let conflict = helm.run("upgrade pods chart").await.unwrap_err().to_string();
    assert!(conflict.contains("conflict with \"admissionsenforcer\""), "{conflict}");
    helm.run("upgrade pods chart --force-conflicts").await.unwrap();
    enforce(&plane).await;
    helm.run("upgrade pods chart").await.unwrap();
}

/// One pass of cert-manager 1.21's injector, which applies each entry's name and bundle.
async fn inject_by_apply(cluster: &Cluster, bundle: &str) {
    for path in [MUTATING, VALIDATING] {
        let live = stage::set_bundles(cluster, path, bundle, "test").await.unwrap();
        let entry = |it: &Value| json!({"name": it["name"], "clientConfig": {"caBundle": it["clientConfig"]["caBundle"]}});
        let entries = Vec::from_iter(live["webhooks"].as_array().unwrap().iter().map(entry));
        let (version, kind) = (&live["apiVersion"], &live["kind"]);
        let applied = json!({"apiVersion": version, "kind": kind, "metadata": {"name": NAME}, "webhooks": entries});
        let apply =
            ["apply", "--server-side", "--field-manager=cert-manager-cainjector", "-f", "-"];
        cluster.kubectl_with(&apply, &applied.to_string()).await.unwrap();
    }
}

#[tokio::test]
async fn after_a_move_from_cert_manager_the_doctors_fix_lets_an_upgrade_remove_a_webhook() {
    let plane = ControlPlane::start().await.unwrap();
    create_namespace(&plane).await.unwrap();
    let helm = Helm::on(&plane, Tool::Helm).unwrap();
    let leftovers = async || {
        let (_, mut report) = evenkeel(&plane, &["doctor"]).await;
        let findings = report["findings"].as_array_mut().unwrap();
        Vec::from_iter(findings.drain(..).filter(|finding| finding["code"] == "leftover-owner"))
    };
    let following = stage::variant(&["--next-release", "--from-secret=theirs"]).unwrap().webhooks();
    let asking = |namespace: &str| {
        let install = widget_operator::install(namespace, IMAGE);
        install.annotate_targets("cert-manager.io/inject-ca-from", format!("{namespace}/theirs"))
    };
    following.chart("1.0.0", asking).unwrap().write_to(helm.path("following")).unwrap();
    helm.run("install widgets following").await.unwrap();
    let issued = Layout::CertManager.issue().unwrap();
    stage::put_secret(&plane, "theirs", &issued.secret).await.unwrap();
    inject_by_apply(&plane, &issued.bundle).await;
    helm.run("upgrade widgets following").await.unwrap();
    assert_eq!(leftovers().await, [] as [Value; 0], "it is still asked for");

    let own = ["--next-release", "--adopt=theirs"];
    helm.generate("own", &own).unwrap();
    helm.run("upgrade widgets own").await.unwrap();
    let pods = StandIn::new(&plane, NAMESPACE, NAME).await.unwrap();
    let pod = stage::template(PROGRAM.as_ref(), &["variant"])
        .args(own)
        .env("EVENKEEL_CHART_ROLE", "replica");
    pods.start_ready(&pod, 1).await.unwrap()[0]
        .shows("/metrics", "phase=\"steady\"} 1")
        .await
        .unwrap();
    traffic::await_serving(&plane).await.unwrap();
    let chart = helm.path("own/templates/registration.yaml");
    helm.generate("fewer", &["--adopt=theirs"]).unwrap();
    std::fs::copy(helm.path("fewer/templates/registration.yaml"), chart).unwrap();
    let stub = helm.run("upgrade widgets own").await.unwrap_err().to_string();
    assert!(stub.contains("webhooks[1].sideEffects: Required value"), "{stub}");

    let step = async {
        let findings = leftovers().await;
        assert_eq!(findings.len(), 2, "{findings:#?}");
        for part in ["command", "undo", "command"] {
            for finding in &findings {
                plane.paste(finding["fix"][part].as_str().unwrap()).await?;
            }
        }
        helm.run("upgrade widgets own").await
    };
    assert_lossless(during(&[&plane], steady(), step).await);
    assert_eq!(plane.get(VALIDATING).await.unwrap()["webhooks"].as_array().unwrap().len(), 1);
    assert_eq!(leftovers().await, [] as [Value; 0]);
}
