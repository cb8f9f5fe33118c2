//! The admission policy that holds an account that steers to its own Service and pods.

use anyhow::ensure;
use evenkeel_e2e::stage::{IMAGE, NAME, NAMESPACE};
use evenkeel_testkit::lab::until;
use serde_json::{Value, json};

use crate::restraint::{Account, plane_with, remove, set};

const STEERS: &str = "evenkeel.dev/steers";
const PODS: &str = "/api/v1/namespaces/widgets/pods";
const SLICES: &str = "/apis/discovery.k8s.io/v1/namespaces/widgets/endpointslices";

fn ready(status: &str) -> Value {
    set("/status/conditions/0/status", status)
}

#[tokio::test]
async fn the_account_can_list_only_for_its_service_and_only_mark_its_own_pods_unready() {
    let install = widget_operator::install(NAMESPACE, IMAGE).steer();
    let plane = plane_with(widget_operator::webhooks::webhooks().manifests(install).unwrap()).await;
    plane
        .kubectl(&["label", "namespace", NAMESPACE, "pod-security.kubernetes.io/enforce-"])
        .await
        .unwrap();
    for (name, label, account, status) in [
        ("ours", STEERS, NAME, "True"),
        ("unready", STEERS, NAME, "False"),
        ("other-label", "app", NAME, "True"),
        ("other-account", STEERS, "database", "True"),
    ] {
        let pod = json!({
            "metadata": {"name": name, "labels": {label: "true"}},
            "spec": {"serviceAccountName": account, "containers": [{"name": "a", "image": "a"}]},
        });
        plane.send("POST", PODS, &pod).await.unwrap();
        let conditions =
            json!([{"type": "Ready", "status": status}, {"type": "Initialized", "status": "True"}]);
        plane
            .send("PATCH", &format!("{PODS}/{name}/status"), &set("/status/conditions", conditions))
            .await
            .unwrap();
    }
    for name in ["widget-operator.steer", "widget-operator-x2x4b"] {
        let metadata = json!({"name": name, "labels": {"kubernetes.io/service-name": NAME}});
        plane
            .send("POST", SLICES, &json!({"metadata": metadata, "addressType": "IPv4"}))
            .await
            .unwrap();
    }
    let account = Account::new(&plane, NAMESPACE, NAME);
    let is_refused = async |target: &str, patch: &Value, says: &str| {
        let answer = account.patch(target, patch).await;
        ensure!(
            answer.as_ref().is_err_and(|it| it.to_string().contains(says)),
            "{patch}: {answer:?}"
        );
        Ok(())
    };
    let (shared, status) =
        (format!("{SLICES}/widget-operator.steer"), |pod| format!("{PODS}/{pod}/status"));
    let elsewhere = set("/metadata/labels/kubernetes.io~1service-name", "database");
    until("the policy is in force", || is_refused(&shared, &elsewhere, "only its own Service"))
        .await
        .unwrap();

    let listing = set("/endpoints", json!([{"addresses": ["192.0.2.1"]}]));
    account.patch(&shared, &listing).await.unwrap();
    is_refused(&format!("{SLICES}/widget-operator-x2x4b"), &listing, "cannot patch").await.unwrap();
    account.patch(&status("ours"), &ready("False")).await.unwrap();
    for (pod, patch) in [
        ("other-label", ready("False")),
        ("other-account", ready("False")),
        ("unready", ready("True")),
        ("unready", set("/metadata/labels/app", "database")),
        ("unready", set("/status/phase", "Failed")),
        ("unready", set("/status/podIP", "192.0.2.1")),
        ("unready", remove("/status/conditions/1")),
    ] {
        is_refused(&status(pod), &patch, "only mark its own pods").await.unwrap();
    }
}
