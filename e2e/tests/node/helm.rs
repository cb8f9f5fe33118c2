//! Helm on real pods: the generated chart, and another's chart through the post-renderer.

use evenkeel_cluster::load::Cause;
use evenkeel_e2e::charts::Helm;
use evenkeel_e2e::on_node::{await_count, await_rollout, kubectl};
use evenkeel_e2e::peer::Issuer;
use evenkeel_e2e::traffic::{during, steady, widget};
use evenkeel_e2e::{on_node, peer, stage, traffic};
use evenkeel_objects::manifest;
use evenkeel_testkit::lab::Tool;
use serde_json::json;

use crate::injected::{IMAGE, node_with_image};
use crate::{PROGRAM, assert_lossless};

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs root"]
async fn the_chart_serves_when_helm_returns_and_its_uninstall_leaves_nothing_stuck() {
    let node = on_node::start(stage::IMAGE, PROGRAM.as_ref(), &["widget-operator"]).await.unwrap();
    let helm = Helm::on(&node, Tool::Helm).unwrap();
    helm.generate("old", &["--stored-as=v1alpha1"]).unwrap();
    helm.run("install widgets old --wait").await.unwrap();
    assert_eq!(traffic::faults(&node).await, [], "the first calls after Helm");

    node.kubectl(&["create", "namespace", "shop"]).await.unwrap();
    let mut old = widget("v1alpha1", "old", json!({"size": 3}));
    old["metadata"]["finalizers"] = json!(["example.com/hold"]);
    node.send("POST", "/apis/example.com/v1alpha1/namespaces/shop/widgets", &old).await.unwrap();
    node.kubectl(&["wait", "-n", "shop", "widget/old", "--for=jsonpath={.status.summary}"])
        .await
        .unwrap();
    helm.generate("chart", &[]).unwrap();
    let upgrade =
        async { helm.run("upgrade widgets chart --set podLabels.a=b --wait").await.map(drop) };
    assert_lossless(&node, steady(), upgrade).await;

    helm.run("uninstall widgets --wait").await.unwrap();
    await_count(&node, 0).await.unwrap();
    let kinds = "all,roles,clusterroles,clusterrolebindings,mutatingwebhookconfigurations,\
                 validatingwebhookconfigurations,validatingadmissionpolicies";
    let left = kubectl(&node, &format!("get {kinds} -o name")).await.unwrap();
    assert!(!left.contains("widget"), "{left}");
    let path = "/apis/example.com/v1/namespaces/shop/widgets/old";
    assert_eq!(node.get(path).await.unwrap()["spec"], json!({"replicas": 3, "color": "blue"}));
    node.send("PATCH", path, &json!({"metadata": {"finalizers": null}})).await.unwrap();
    node.kubectl(&["delete", "namespace", "shop", "--timeout=90s"]).await.unwrap();
}

/// The Go peer as a chart, with its CRD in `crds/`, and a hook for each event that makes a Secret.
fn write_their_chart(helm: &Helm) {
    let yaml = peer::manifests(Issuer::CertController).unwrap();
    let yaml = yaml.replace("targetPort: 9443", "targetPort: webhook-server");
    for (index, object) in manifest::read("peer", yaml.as_bytes()).unwrap().iter_mut().enumerate() {
        let folder = if object.kind() == "CustomResourceDefinition" { "crds" } else { "templates" };
        if object.kind() == "Deployment" {
            object.value["spec"]["template"]["metadata"]["annotations"] =
                json!({"revision": "{{ .Release.Revision }}"});
        }
        helm.write("chart", &format!("{folder}/{index}.yaml"), &object.value.to_string()).unwrap();
    }
    let mut hooks = String::new();
    for mut object in
        manifest::read("job", peer::JOB.as_bytes()).unwrap().into_iter().map(|it| it.value)
    {
        if object["kind"] != "Job" {
            hooks += &format!("---\n{object}\n");
            continue;
        }
        for event in ["post-install", "pre-upgrade", "post-rollback", "pre-delete", "test"] {
            let annotations =
                json!({"helm.sh/hook": event, "helm.sh/hook-delete-policy": "hook-succeeded"});
            object["metadata"] = json!({"name": event, "annotations": annotations});
            object["spec"]["ttlSecondsAfterFinished"] = json!(null);
            object["spec"]["template"]["spec"]["containers"][0]["args"][1] =
                format!("-job=hook-{event}").into();
            hooks += &format!("---\n{object}\n");
        }
    }
    helm.write("chart", "templates/hooks.yaml", &hooks).unwrap();
}

async fn through_the_post_renderer(tool: Tool) {
    let node = node_with_image().await;
    node.load_image(peer::IMAGE, &peer::build(PROGRAM.as_ref()).await.unwrap(), &[]).await.unwrap();
    let mut helm = Helm::on(&node, tool).unwrap();
    let flag = helm.post_renderer(PROGRAM.as_ref()).await.unwrap();
    let rendered = format!("widgets chart {flag} --post-renderer-args=--image={IMAGE} --wait");
    write_their_chart(&helm);
    helm.run(&format!("install {rendered}")).await.unwrap();
    await_rollout(&node).await.unwrap();
    traffic::await_serving(&node).await.unwrap();
    let roll = async |line: &str| {
        helm.run(line).await?;
        await_rollout(&node).await
    };
    let life = async {
        roll(&format!("upgrade {rendered}")).await?;
        roll("rollback widgets 1 --wait").await?;
        roll("upgrade widgets chart --wait").await?;
        await_count(&node, 2).await
    };
    assert_lossless(&node, steady(), life).await;

    let move_in = async {
        roll("rollback widgets 1 --wait").await?;
        await_count(&node, 2).await
    };
    let dropped = during(&[&node], steady(), move_in).await.unwrap();
    println!("as the pods with no sidecar shut down: {dropped}");
    assert_eq!(dropped.failed(), dropped.count(Cause::Connection), "{dropped}");
    let sidecars = kubectl(&node, "get pods -o jsonpath={..containers[1].name}").await.unwrap();
    assert_eq!(sidecars, "evenkeel evenkeel");
    let secrets = kubectl(&node, "get secrets -o name").await.unwrap();
    let ran = Vec::from_iter(secrets.lines().filter_map(|line| line.strip_prefix("secret/hook-")));
    assert_eq!(ran, ["post-install", "post-rollback", "pre-upgrade"]);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs root and Go"]
async fn helm_4_installs_upgrades_and_rolls_back_through_the_plugin() {
    through_the_post_renderer(Tool::Helm).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs root and Go"]
async fn helm_3_installs_upgrades_and_rolls_back_through_the_script() {
    through_the_post_renderer(Tool::Helm3).await;
}
