//! Marks a dead peer's pod as not Ready, which Kubernetes itself does only after most of a minute.
//!
//! If the pod's kubelet is alive after all, it takes the mark back.

use std::time::Duration;

use k8s_openapi::api::core::v1::Pod;
use kube::api::{Patch, PatchParams};
use kube::{Api, Client};
use serde_json::json;

use crate::api;

/// Well inside the time for which a replica that was put out judges no other.
const TIMEOUT: Duration = Duration::from_secs(2);

pub(super) async fn mark_unready(
    client: &Client,
    namespace: &str,
    pod: &str,
    uid: &str,
    by: &str,
) -> kube::Result<()> {
    let ready = json!({
        "type": "Ready",
        "status": "False",
        "reason": "Unreachable",
        "message": format!("replica {by} cannot reach it, and it gives the API server no sign of life"),
        "lastTransitionTime": format!("{:.0}", jiff::Timestamp::now()),
    });
    let patch =
        Patch::Strategic(json!({"metadata": {"uid": uid}, "status": {"conditions": [ready]}}));
    let pods = Api::<Pod>::namespaced(client.clone(), namespace);
    api::within(TIMEOUT, pods.patch_status(pod, &PatchParams::default(), &patch)).await?;
    tracing::warn!("marked pod {pod} as not Ready, since its node does not answer");
    Ok(())
}
