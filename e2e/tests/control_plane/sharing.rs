//! The API server takes what `inject` makes of a pod's resources and of its autoscaler.

use std::process::Output;

use evenkeel_e2e::ordinary::Install;
use evenkeel_e2e::stage::{NAME, NAMESPACE, create_namespace};
use evenkeel_testkit::lab::{Cluster, ControlPlane};
use serde_json::{Value, json};

use crate::{PROGRAM, objects};

fn deployment_in(install: &mut [Value]) -> &mut Value {
    install.iter_mut().find(|object| object["kind"] == "Deployment").unwrap()
}

async fn inject(cluster: &Cluster, install: &[Value]) -> Output {
    let documents = String::from_iter(install.iter().map(|object| format!("---\n{object}\n")));
    let file = cluster.write_file("sized.yaml", documents).unwrap();
    let mut inject = cluster.command(PROGRAM);
    inject.args(["evenkeel", "inject", "--image=IMAGE"]).arg(file).output().await.unwrap()
}

/// Injects and applies an install whose pod has these `resources`, and returns its autoscaler's metric.
async fn apply(cluster: &Cluster, resources: Value) -> Value {
    let mut install = objects(&Install::default().manifests().unwrap());
    deployment_in(&mut install)["spec"]["template"]["spec"]["resources"] = resources;
    let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": NAME});
    install.push(json!({
        "apiVersion": "autoscaling/v2",
        "kind": "HorizontalPodAutoscaler",
        "metadata": {"name": NAME, "namespace": NAMESPACE},
        "spec": {"scaleTargetRef": target, "maxReplicas": 3},
    }));
    let injected = String::from_utf8(inject(cluster, &install).await.stdout).unwrap();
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

#[tokio::test]
async fn a_limit_range_gets_a_refusal_just_where_the_api_server_would_refuse_the_pod() {
    let plane = ControlPlane::start().await.unwrap();
    create_namespace(&plane).await.unwrap();
    let guaranteed = json!({"limits": {"cpu": "1", "memory": "128Mi"}});
    let burstable = json!({"requests": {"cpu": "300m"}, "limits": {"cpu": "500m"}});
    let cases = [
        (&guaranteed, "Container", json!({"min": {"cpu": "501m"}}), true),
        (&guaranteed, "Container", json!({"min": {"cpu": "0.5"}}), false),
        (&guaranteed, "Container", json!({"max": {"memory": "128Mi"}}), true),
        (&guaranteed, "Container", json!({"max": {"memory": "256Mi"}}), false),
        (&guaranteed, "Pod", json!({"max": {"cpu": "1499m"}}), true),
        (&guaranteed, "Pod", json!({"max": {"cpu": "1500m"}}), false),
        (&burstable, "Container", json!({"maxLimitRequestRatio": {"cpu": 2}}), true),
        (&burstable, "Container", json!({"maxLimitRequestRatio": {"cpu": 5}}), false),
        (&json!({}), "Container", json!({"default": {"cpu": "50m"}}), true),
        (&json!({}), "Container", json!({"max": {"cpu": "1"}}), false),
    ];
    for (at, (resources, kind, mut rule, is_refused)) in cases.into_iter().enumerate() {
        let mut install = objects(&Install::default().manifests().unwrap());
        deployment_in(&mut install)["spec"]["template"]["spec"]["containers"][0]["resources"] =
            resources.clone();
        let injected = String::from_utf8(inject(&plane, &install).await.stdout).unwrap();
        let mut pod = deployment_in(&mut objects(&injected))["spec"]["template"].take();
        pod["metadata"]["name"] = NAME.into();
        rule["type"] = kind.into();
        let range = json!({"apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": NAME}, "spec": {"limits": [rule]}});
        install.push(range.clone());
        let said = String::from_utf8(inject(&plane, &install).await.stderr).unwrap();
        assert_eq!(
            said.contains("could be created with the sidecar"),
            is_refused,
            "{rule}: {said}"
        );

        // In a namespace with no LimitRange in its cache, the API server looks them up afresh.
        let namespace = json!({"metadata": {"name": format!("case-{at}")}});
        plane.send("POST", "/api/v1/namespaces", &namespace).await.unwrap();
        let path = |rest| format!("/api/v1/namespaces/case-{at}/{rest}");
        plane.send("POST", &path("limitranges"), &range).await.unwrap();
        plane
            .send("POST", &path("serviceaccounts"), &json!({"metadata": {"name": NAME}}))
            .await
            .unwrap();
        let created = plane.send("POST", &path("pods"), &pod).await;
        assert_eq!(created.is_err(), is_refused, "{rule}: {created:?}");
    }
}
