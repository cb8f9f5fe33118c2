//! An operator on a node with real pods.

use std::path::Path;

use anyhow::{Result, ensure};
use evenkeel_objects::manifest;
use evenkeel_testkit::lab::{Cluster, Node, until};
use serde_json::json;

use crate::stage::{IMAGE, NAME, NAMESPACE, create_namespace};
use crate::traffic;

/// Installs the example as a user would, and waits until it serves. `program` is `evenkeel-e2e`.
pub async fn install(program: &Path, replicas: usize) -> Result<Node> {
    let node = start(IMAGE, program, &["widget-operator"]).await?;
    let args = format!(
        "widget-operator manifests --namespace {NAMESPACE} --image {IMAGE} --replicas {replicas}"
    );
    let manifests = node.command(program).args(args.split(' ')).output().await?.stdout;
    roll_out(&node, &String::from_utf8(manifests)?).await?;
    traffic::await_serving(&node).await?;
    Ok(node)
}

/// A node with the operator's namespace and one image.
pub async fn start(image: &str, program: &Path, args: &[&str]) -> Result<Node> {
    let node = Node::start().await?;
    node.load_image(image, program, args).await?;
    create_namespace(&node).await?;
    Ok(node)
}

/// Runs kubectl in the operator's namespace.
pub async fn kubectl(cluster: &Cluster, command: &str) -> Result<String> {
    cluster.kubectl(&command.split(' ').chain(["-n", NAMESPACE]).collect::<Vec<_>>()).await
}

/// Applies `manifests`, and waits for the rollout.
pub async fn roll_out(node: &Node, manifests: &str) -> Result<()> {
    check_requests(manifests)?;
    node.apply(manifests).await?;
    await_rollout(node).await
}

/// The pods of all the nodes on a machine share its cores by their requests. A container with none
/// gets a fiftieth of what a busy one with 100m does, so that its probes time out on every pod at
/// once, and its Service is left with no endpoint.
fn check_requests(manifests: &str) -> Result<()> {
    for object in manifest::read("the manifests", manifests.as_bytes())? {
        for container in object.items("/spec/template/spec/containers") {
            let request = &container["resources"]["requests"]["cpu"];
            ensure!(!request.is_null(), "{} would starve: request CPU for it", object.reference());
        }
    }
    Ok(())
}

/// The probes of the operator's pods that have timed out, which shows that they were starved.
pub async fn late_probes(cluster: &Cluster) -> Result<Vec<String>> {
    let events = kubectl(cluster, "get events --field-selector=reason=Unhealthy").await?;
    Ok(events.lines().filter(|event| event.contains("Timeout")).map(str::to_owned).collect())
}

/// One rollout.
pub async fn restart(node: &Node) -> Result<()> {
    kubectl(node, "rollout restart deployment/widget-operator").await?;
    await_rollout(node).await
}

/// Waits for the new pods, and until it is [safe to dial](Node::await_route) their Service. The old
/// ones may still be draining when it returns.
pub async fn await_rollout(node: &Node) -> Result<()> {
    kubectl(node, "rollout status deployment/widget-operator --timeout=180s").await?;
    node.await_route(NAMESPACE, NAME).await
}

/// Kills a container's process, and waits until its pod is Ready again.
pub async fn kill_and_await_restart(node: &Node, pod: &str, container: &str) -> Result<()> {
    node.kill_container(NAMESPACE, pod, container).await?;
    let status = format!(r#".status.containerStatuses[?(@.name=="{container}")]"#);
    let restarted = format!("--for=jsonpath={{{status}.restartCount}}=1");
    kubectl(node, &format!("wait pod/{pod} {restarted} --timeout=90s")).await?;
    kubectl(node, &format!("wait pod/{pod} --for=condition=Ready --timeout=90s")).await.map(drop)
}

/// Evicts a pod as a node drain does, and waits until it is gone and has been replaced.
pub async fn evict(node: &Node, pod: &str) -> Result<()> {
    let eviction =
        json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod}});
    let path = format!("/api/v1/namespaces/{NAMESPACE}/pods/{pod}/eviction");
    node.send("POST", &path, &eviction).await?;
    kubectl(node, &format!("wait pod/{pod} --for=delete --timeout=90s")).await?;
    await_rollout(node).await
}

/// What a container has logged by the time that it exits.
pub async fn last_words(node: &Node, pod: &str, container: &str) -> Result<String> {
    kubectl(node, &format!("logs --follow {pod} -c {container}")).await
}

/// The names of the operator's pods.
pub async fn pods(cluster: &Cluster) -> Result<Vec<String>> {
    let list = cluster.get(&format!("/api/v1/namespaces/{NAMESPACE}/pods")).await?;
    let pods = list["items"].as_array().into_iter().flatten();
    Ok(pods.filter_map(|pod| pod["metadata"]["name"].as_str().map(str::to_owned)).collect())
}

/// Waits until there are just `count` pods.
pub async fn await_count(cluster: &Cluster, count: usize) -> Result<()> {
    let counted = || async {
        let pods = pods(cluster).await?;
        ensure!(pods.len() == count, "there are {pods:?}");
        Ok(())
    };
    until(&format!("there are {count} pods"), counted).await
}
