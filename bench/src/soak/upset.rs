//! What the soak does to the operator.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use evenkeel_e2e::on_node::{await_rollout, kubectl};
use evenkeel_e2e::stage::{CRD, NAME, NAMESPACE, SECRET};
use evenkeel_e2e::{on_node, stage};
use evenkeel_testkit::lab::{Node, until};
use serde_json::{Value, json};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Upset {
    Rollout,
    Eviction,
    Scaling,
    BadRelease,
    StrayPod,
    Rotation,
    Revocation,
    SecretDeletion,
    CrdReplacement,
    RestoredBackup,
}

impl Upset {
    pub const OF_PODS: [Self; 5] =
        [Self::Rollout, Self::Eviction, Self::Scaling, Self::BadRelease, Self::StrayPod];
    pub const OF_TRUST: [Self; 5] = [
        Self::Rotation,
        Self::Revocation,
        Self::SecretDeletion,
        Self::CrdReplacement,
        Self::RestoredBackup,
    ];

    /// `backups` are the states that the root Secret has been in.
    pub async fn cause(
        self,
        node: &Node,
        program: &Path,
        backups: &[Value],
        random: &mut fastrand::Rng,
    ) -> Result<()> {
        match self {
            Self::Rollout => on_node::restart(node).await,
            Self::Eviction => {
                let choice = random.u32(..) as usize;
                until("a pod is evicted", || evict(node, choice)).await?;
                await_rollout(node).await
            }
            Self::Scaling => {
                let replicas = random.u8(1..=3);
                kubectl(node, &format!("scale deployment/widget-operator --replicas={replicas}"))
                    .await?;
                await_rollout(node).await
            }
            Self::BadRelease => release_badly(node).await,
            Self::StrayPod => roll_beside_a_stray(node).await,
            Self::RestoredBackup => {
                restore(node, random.choice(backups).context("there is no backup")?).await
            }
            Self::Rotation => stage::rotate(node, program, &[]).await,
            Self::Revocation => stage::rotate(node, program, &["--revoke"]).await,
            Self::SecretDeletion => {
                kubectl(node, "delete secret widget-operator-root --wait=false").await?;
                until("the Secret is back", || node.get(SECRET)).await.map(drop)
            }
            Self::CrdReplacement => until("the CRD is replaced", || replace_crd(node)).await,
        }
    }
}

fn deployment() -> String {
    format!("/apis/apps/v1/namespaces/{NAMESPACE}/deployments/{NAME}")
}

/// A release that serves none of the registered paths, and its rollback once it has stalled.
async fn release_badly(node: &Node) -> Result<()> {
    let stalled = async || {
        let events =
            format!("/api/v1/namespaces/{NAMESPACE}/events?fieldSelector=reason%3DNotReady");
        Ok::<_, anyhow::Error>(
            node.get(&events).await?["items"].as_array().cloned().unwrap_or_default(),
        )
    };
    let earlier = stalled().await?;
    let set = |field, value| json!({"op": "add", "path": format!("/spec/template/spec/containers/0/{field}"), "value": value});
    let release = [
        set("command", json!(["/evenkeel-e2e"])),
        set("args", json!(["variant", "--kubebuilder-paths"])),
    ];
    node.send("PATCH", &deployment(), &release.into()).await?;
    let has_stalled = || async {
        let is_new = |it: &Value| {
            !earlier.contains(it) && it["message"].to_string().contains("cannot answer")
        };
        ensure!(stalled().await?.iter().any(is_new), "no pod has said so");
        Ok(())
    };
    until("the rollout has stalled", has_stalled).await?;
    kubectl(node, "rollout undo deployment/widget-operator").await?;
    await_rollout(node).await
}

/// A rollout, while a Ready pod has the Service's labels and not its port.
async fn roll_beside_a_stray(node: &Node) -> Result<()> {
    let mut pod = node.get(&deployment()).await?["spec"]["template"].take();
    pod["metadata"]["name"] = "stray".into();
    for field in ["ports", "livenessProbe", "readinessProbe", "startupProbe"] {
        pod["spec"]["containers"][0][field].take();
    }
    node.send("POST", &format!("/api/v1/namespaces/{NAMESPACE}/pods"), &pod).await?;
    kubectl(node, "wait pod/stray --for=condition=Ready --timeout=90s").await?;
    on_node::restart(node).await?;
    kubectl(node, "delete pod/stray --grace-period=1").await.map(drop)
}

async fn restore(node: &Node, backup: &Value) -> Result<()> {
    let root = async || Ok::<_, anyhow::Error>(node.get(SECRET).await?["data"]["ca.crt"].take());
    let is_current = root().await? == backup["data"]["ca.crt"];
    node.send("PATCH", SECRET, &json!({"data": backup["data"]})).await?;
    let is_refused = || async {
        ensure!(is_current || root().await? != backup["data"]["ca.crt"], "it is still there");
        Ok(())
    };
    until("the replicas have refused the backup", is_refused).await
}

/// The disruption budget may say no for a while.
async fn evict(node: &Node, choice: usize) -> Result<()> {
    let pods = format!("/api/v1/namespaces/{NAMESPACE}/pods");
    let list = node.get(&format!("{pods}?labelSelector=app.kubernetes.io/name")).await?;
    let all = list["items"].as_array().into_iter().flatten().map(|pod| &pod["metadata"]);
    let live = Vec::from_iter(all.filter(|pod| pod["deletionTimestamp"].is_null()));
    let name = live.get(choice % live.len().max(1)).and_then(|pod| pod["name"].as_str());
    let name = name.context("there is no pod")?;
    let eviction =
        json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}});
    node.send("POST", &format!("{pods}/{name}/eviction"), &eviction).await.map(drop)
}

/// As `kubectl replace` does it with the manifest, which has no bundle. It may lose a race.
async fn replace_crd(node: &Node) -> Result<()> {
    let mut crd = node.get(CRD).await?;
    let config = crd["spec"]["conversion"]["webhook"]["clientConfig"].as_object_mut();
    config.and_then(|config| config.remove("caBundle")).context("the CRD has no bundle")?;
    node.send("PUT", CRD, &crd).await.map(drop)
}
