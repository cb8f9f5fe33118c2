//! `doctor --fix`, and what becomes of its cures under an installer.

use anyhow::ensure;
use evenkeel_e2e::cases::Authority;
use evenkeel_e2e::charts::Helm;
use evenkeel_testkit::lab::{Cluster, ControlPlane, Tool, until};
use serde_json::json;

use crate::dropping::text_of;
use crate::evidence::{Server, glance};

const FIX: [&str; 5] = ["doctor", "--observe=1ms", "--fix", "--yes", "--wait=1s"];
const CONFIGURATIONS: &str =
    "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations";

/// Waits until a dry run of a pod whose name starts so is admitted, or refused.
async fn await_pod(cluster: &Cluster, namespace: &str, prefix: &str, is_admitted: bool) {
    let spec = json!({"containers": [{"name": "a", "image": "a"}]});
    let pod = json!({"metadata": {"generateName": prefix}, "spec": spec});
    let path = format!("/api/v1/namespaces/{namespace}/pods?dryRun=All");
    let is_so = || async {
        let answer = cluster.send("POST", &path, &pod).await;
        let is_refused = format!("{answer:?}").contains("failed calling webhook");
        ensure!(
            if is_admitted { answer.is_ok() } else { is_refused },
            "{prefix} in {namespace}: {answer:?}"
        );
        Ok(())
    };
    until("the API server follows", is_so).await.unwrap();
}

async fn await_write(cluster: &Cluster, passes: bool) {
    let is_so = || async {
        let object = json!({"metadata": {"name": "bad"}});
        let answer =
            cluster.send("POST", "/api/v1/namespaces/default/configmaps?dryRun=All", &object).await;
        ensure!(answer.is_ok() == passes, "{answer:?}");
        Ok(())
    };
    until("the API server follows", is_so).await.unwrap();
}

#[tokio::test]
async fn the_cure_for_a_webhook_that_blocks_itself_outlasts_helm_4_and_a_forced_apply() {
    let plane = ControlPlane::start().await.unwrap();
    plane.paste("kubectl create namespace widgets").await.unwrap();
    let grant = "kubectl create clusterrolebinding user --clusterrole=cluster-admin --user=user";
    plane.paste(grant).await.unwrap();
    plane.paste("kubectl create sa default -n widgets && kubectl create sa default").await.unwrap();
    let case = Authority::until(2100).unwrap().case("blocked-replicaset").unwrap();
    let manifests = case
        .replace("namespace: hooks", "namespace: widgets")
        .replace("hooks, apps", "widgets, default");
    let helm = Helm::on(&plane, Tool::Helm).unwrap();
    helm.write("gate", "templates/all.yaml", &manifests).unwrap();
    helm.run("install gate gate").await.unwrap();
    await_pod(&plane, "widgets", "gate-5d9f-", false).await;

    let (_, said) = text_of(&plane, &FIX).await;
    assert!(said.contains("  undo: kubectl patch"), "{said}");
    let lets_only_its_own_through = async || {
        await_pod(&plane, "widgets", "gate-5d9f-", true).await;
        await_pod(&plane, "widgets", "other-", false).await;
        await_pod(&plane, "widgets", "gate-5d9fish-", false).await;
        let by_a_user = "kubectl run -n widgets gate-5d9f-a --image=a --dry-run=server --as=user";
        assert!(
            plane
                .paste(by_a_user)
                .await
                .unwrap_err()
                .to_string()
                .contains("failed calling webhook")
        );
        await_pod(&plane, "default", "gate-5d9f-", false).await;
    };
    lets_only_its_own_through().await;
    let changed =
        manifests.replace("sideEffects: None", "sideEffects: None\n    timeoutSeconds: 5");
    helm.write("gate", "templates/all.yaml", &changed).unwrap();
    helm.run("upgrade gate gate").await.unwrap();
    plane
        .kubectl_with(&["apply", "--server-side", "--force-conflicts", "-f", "-"], &manifests)
        .await
        .unwrap();
    let webhook = plane.get(&format!("{CONFIGURATIONS}/gate")).await.unwrap()["webhooks"][0].take();
    assert_eq!(webhook["matchConditions"][0]["name"], "evenkeel.dev/exempt-own-pods");
    lets_only_its_own_through().await;

    let diagnosis = glance(&plane).await;
    assert!(!diagnosis.has("blocks-own-pods"), "{diagnosis}");
    let reminder = diagnosis.find("warning still-exempt", &[]).unwrap();
    plane.paste(reminder["fix"]["command"].as_str().unwrap()).await.unwrap();
    await_pod(&plane, "widgets", "gate-5d9f-", false).await;
    assert!(!glance(&plane).await.has("still-exempt"));
}

#[tokio::test]
async fn a_stale_twin_and_a_last_resort_are_left_until_they_are_named() {
    let (plane, server) = (ControlPlane::start().await.unwrap(), Server::start().await);
    let current = server.webhook("new", "/allow", "configmaps", "Fail");
    let mut twin = current.clone();
    twin["metadata"]["name"] = "old".into();
    twin["webhooks"][0]["clientConfig"] =
        json!({"service": {"namespace": "default", "name": "gone"}});
    plane
        .apply(
            json!([current, twin])
                .as_array()
                .unwrap()
                .iter()
                .map(ToString::to_string)
                .collect::<String>(),
        )
        .await
        .unwrap();
    await_write(&plane, false).await;
    glance(&plane)
        .await
        .find("error stale-twin", &["twin of validatingwebhookconfiguration/new"])
        .unwrap();
    let (code, said) = text_of(&plane, &[&FIX[..], &["--last-resort=old"]].concat()).await;
    assert!(code == 1 && said.contains("--delete=validatingwebhookconfiguration/old"), "{said}");
    assert_eq!(text_of(&plane, &[&FIX[..], &["--delete=old"]].concat()).await.0, 0);
    await_write(&plane, true).await;

    // A namesake on other requests is no twin.
    twin["webhooks"][0]["rules"][0]["resources"] = json!(["limitranges"]);
    plane.apply(&twin).await.unwrap();
    assert_eq!(glance(&plane).await.errors(), ["no-service"]);
    plane.paste("kubectl delete validatingwebhookconfiguration old").await.unwrap();

    // Its two webhooks show that the patch keeps their order.
    let mut broken = server.webhook("broken", "/allow", "secrets", "Fail");
    let failing = server.webhook("failing", "/error", "configmaps", "Fail")["webhooks"][0].take();
    broken["webhooks"].as_array_mut().unwrap().push(failing);
    let args = ["apply", "--server-side", "--field-manager=kustomize-controller", "-f", "-"];
    plane.kubectl_with(&args, &broken.to_string()).await.unwrap();
    await_write(&plane, false).await;
    assert_eq!(text_of(&plane, &FIX).await.0, 1);
    await_write(&plane, false).await;
    text_of(&plane, &[&FIX[..], &["--last-resort=broken"]].concat()).await;
    plane.kubectl_with(&args, &broken.to_string()).await.unwrap();
    await_write(&plane, true).await;
    let webhooks = plane.get(&format!("{CONFIGURATIONS}/broken")).await.unwrap()["webhooks"].take();
    assert_eq!(webhooks[1]["matchConditions"][0]["expression"], "false");
    glance(&plane).await.find("error still-exempt", &["keeps every request from it"]).unwrap();
}

#[tokio::test]
async fn a_cure_that_makes_calls_fail_is_taken_back() {
    let (plane, server) = (ControlPlane::start().await.unwrap(), Server::start().await);
    plane.apply(server.webhook("typo", "/typo", "configmap", "Fail")).await.unwrap();
    let (code, said) = text_of(&plane, &FIX).await;
    assert!(code == 1 && said.contains("Its undo will be run"), "{said}");
    await_write(&plane, true).await;
}

#[tokio::test]
async fn a_condition_on_the_namespace_object_fails_every_request() {
    let (plane, server) = (ControlPlane::start().await.unwrap(), Server::start().await);
    let mut webhook = server.webhook("team", "/allow", "configmaps", "Fail");
    webhook["webhooks"][0]["matchConditions"] =
        json!([{"name": "a", "expression": "namespaceObject.metadata.name != 'a'"}]);
    plane.apply(&webhook).await.unwrap();
    await_write(&plane, false).await;
    let diagnosis = glance(&plane).await;
    assert_eq!(diagnosis.errors(), ["bad-match-condition"], "{diagnosis}");
    diagnosis.find("error bad-match-condition", &["always null", "these are refused"]).unwrap();
}
