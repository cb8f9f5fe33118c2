//! The API server takes what `inject` makes of a pod's own resources and of its autoscaler.

use evenkeel_e2e::ordinary::Install;
use evenkeel_e2e::stage::{NAME, NAMESPACE, create_namespace};
use evenkeel_testkit::lab::{Cluster, ControlPlane};
use serde_json::{Value, json};

use crate::{PROGRAM, objects};

/// Injects and applies an install whose pod has these `resources`, and returns its autoscaler's metric.
async fn apply(cluster: &Cluster, resources: Value) -> Value {
    let mut install = objects(&Install::default().manifests().unwrap());
    let deployment = install.iter_mut().find(|it| it["kind"] == "Deployment").unwrap();
    deployment["spec"]["template"]["spec"]["resources"] = resources;
    let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": NAME});
    install.push(json!({
        "apiVersion": "autoscaling/v2",
        "kind": "HorizontalPodAutoscaler",
        "metadata": {"name": NAME, "namespace": NAMESPACE},
        "spec": {"scaleTargetRef": target, "maxReplicas": 3},
    }));
    let documents = String::from_iter(install.iter().map(|object| format!("---\n{object}\n")));
    let file = cluster.write_file("sized.yaml", documents).unwrap();
    let mut inject = cluster.command(PROGRAM);
    let output = inject.args(["evenkeel", "inject", "--image=IMAGE"]).arg(file).output().await;
    let injected = String::from_utf8(output.unwrap().stdout).unwrap();
    // Before 1.34 the API server drops a pod's own resources.
    cluster.kubectl_with(&["apply", "--validate=warn", "-f", "-"], &injected).await.unwrap();
    let scalers = format!("/apis/autoscaling/v2/namespaces/{NAMESPACE}/horizontalpodautoscalers");
    cluster.get(&format!("{scalers}/{NAME}")).await.unwrap()["spec"]["metrics"][0].take()
}

#[tokio::test]
async fn an_autoscaler_is_adapted_and_a_pod_with_resources_of_its_own_keeps_its_class() {
    let plane = ControlPlane::start().await.unwrap();
    create_namespace(&plane).await.unwrap();
    let metric = apply(&plane, Value::Null).await;
    assert_eq!(metric["containerResource"]["container"], "manager", "{metric}");

    let own = json!({"cpu": "100m", "memory": "64Mi"});
    let metric = apply(&plane, json!({"requests": own, "limits": own})).await;
    assert_eq!(metric["resource"]["target"]["averageUtilization"], 40, "{metric}");
    let deployment = format!("/apis/apps/v1/namespaces/{NAMESPACE}/deployments/{NAME}");
    let mut pod = plane.get(&deployment).await.unwrap()["spec"]["template"].take();
    pod["metadata"]["name"] = NAME.into();
    let pods = format!("/api/v1/namespaces/{NAMESPACE}/pods");
    let pod = plane.send("POST", &pods, &pod).await.unwrap();
    let class = if pod["spec"]["resources"].is_null() { "Burstable" } else { "Guaranteed" };
    assert_eq!(pod["status"]["qosClass"], class, "{pod}");
}
