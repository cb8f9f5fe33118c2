//! The tunnel through which a managed control plane reaches its nodes.

use std::ffi::OsString;

use anyhow::Result;
use serde_json::json;

use super::network::CONTROL_PLANE_IP;
use crate::sandbox::Sandbox;
use crate::servers::command;
use crate::tools;

const SOCKET: &str = "/run/konnectivity.sock";

/// busybox's arguments, on a node, that fail until its agent has reached the server.
pub(super) const CHECK_AGENT: &str = "wget -q -O - http://127.0.0.1:8093/readyz";

/// The flag that sends all that the API server dials in the cluster through the tunnel.
pub(super) fn api_server_flag(sandbox: &Sandbox) -> Result<&'static str> {
    let connection = json!({"proxyProtocol": "GRPC", "transport": {"uds": {"udsName": SOCKET}}});
    let egress = json!({
        "apiVersion": "apiserver.k8s.io/v1beta1",
        "kind": "EgressSelectorConfiguration",
        "egressSelections": [{"name": "cluster", "connection": connection}],
    });
    sandbox.write("egress.json", egress.to_string())?;
    Ok("--egress-selector-config-file=egress.json")
}

pub(super) async fn server() -> Result<Vec<OsString>> {
    let flags = format!(
        "--uds-name={SOCKET} --server-port=0 --cluster-cert=api.crt --cluster-key=api.key
         --agent-bind-address={CONTROL_PLANE_IP}"
    );
    Ok(command(tools::konnectivity().await?.join("server"), &flags))
}

/// It runs in the node's own network.
pub(super) async fn agent() -> Result<Vec<OsString>> {
    let flags = format!("--proxy-server-host={CONTROL_PLANE_IP} --ca-cert=api.crt");
    Ok(command(tools::konnectivity().await?.join("agent"), &flags))
}
