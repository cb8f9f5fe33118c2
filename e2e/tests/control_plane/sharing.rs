//! The API server takes what `inject` makes of a pod's own resources and of its autoscaler.

use evenkeel_e2e::ordinary::Install;
use evenkeel_e2e::stage::{NAME, NAMESPACE, create_namespace};
use evenkeel_testkit::lab::ControlPlane;
use serde_json::json;

use crate::{PROGRAM, objects};

#[tokio::test]
async fn a_pod_with_resources_of_its_own_has_room_for_the_sidecar_and_keeps_its_class() {
    let plane = ControlPlane::start().await.unwrap();
    create_namespace(&plane).await.unwrap();
    let mut install = objects(&Install::default().manifests().unwrap());
    let deployment = install.iter_mut().find(|it| it["kind"] == "Deployment").unwrap();
    let own = json!({"cpu": "100m", "memory": "64Mi"});
    deployment["spec"]["template"]["spec"]["resources"] = json!({"requests": own, "limits": own});
    install.push(json!({
        "apiVersion": "autoscaling/v2",
        "kind": "HorizontalPodAutoscaler",
        "metadata": {"name": NAME, "namespace": NAMESPACE},
        "spec": {"scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": NAME}, "maxReplicas": 3},
    }));
    let documents = String::from_iter(install.iter().map(|object| format!("---\n{object}\n")));
    let file = plane.write_file("sized.yaml", documents).unwrap();
    let mut inject = plane.command(PROGRAM);
    let output = inject.args(["evenkeel", "inject", "--image=IMAGE"]).arg(file).output().await;
    let injected = String::from_utf8(output.unwrap().stdout).unwrap();
    plane.kubectl_with(&["apply", "--validate=false", "-f", "-"], &injected).await.unwrap();

    let scaler =
        format!("/apis/autoscaling/v2/namespaces/{NAMESPACE}/horizontalpodautoscalers/{NAME}");
    let metrics = plane.get(&scaler).await.unwrap()["spec"]["metrics"].take();
    assert_eq!(metrics[0]["containerResource"]["container"], "manager", "{metrics}");
    let deployment = format!("/apis/apps/v1/namespaces/{NAMESPACE}/deployments/{NAME}");
    let mut pod = plane.get(&deployment).await.unwrap()["spec"]["template"].take();
    pod["metadata"]["name"] = NAME.into();
    let pods = format!("/api/v1/namespaces/{NAMESPACE}/pods");
    let pod = plane.send("POST", &pods, &pod).await.unwrap();
    // Before 1.34 the API server drops a pod's own resources.
    let class = if pod["spec"]["resources"].is_null() { "Burstable" } else { "Guaranteed" };
    assert_eq!(pod["status"]["qosClass"], class, "{pod}");
}
