//! What the soak does to the operator.

use std::path::Path;

use anyhow::{Context, Result};
use evenkeel_e2e::on_node::{await_rollout, kubectl};
use evenkeel_e2e::stage::{CRD, NAMESPACE, SECRET};
use evenkeel_e2e::{on_node, stage};
use evenkeel_testkit::{Node, until};
use serde_json::json;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Upset {
    Rollout,
    Eviction,
    Scaling,
    Rotation,
    Revocation,
    SecretDeletion,
    CrdReplacement,
}

impl Upset {
    pub const OF_PODS: [Self; 3] = [Self::Rollout, Self::Eviction, Self::Scaling];
    pub const OF_TRUST: [Self; 4] =
        [Self::Rotation, Self::Revocation, Self::SecretDeletion, Self::CrdReplacement];

    pub async fn cause(
        self,
        node: &Node,
        program: &Path,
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
