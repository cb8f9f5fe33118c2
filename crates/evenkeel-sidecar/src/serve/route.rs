//! Has the API server dial the sidecar's port, before the pod takes the place of one with another.
//!
//! The kubelet's probes come from the node, so they show nothing of a firewall or a NetworkPolicy.

use std::time::Duration;

use evenkeel_runtime::{Handle, REPORT_PATH, api};
use kube::Client;
use tokio::time::sleep;

use super::application::Application;

const TIMEOUT: Duration = Duration::from_secs(5);
const PAUSE: Duration = Duration::from_millis(500);

/// From the API server to this pod's port.
pub(super) struct Route {
    namespace: String,
    pod: String,
    port: u16,
}

impl Route {
    /// It counts as unproven from now on.
    pub fn new(namespace: String, pod: String, port: u16, application: &Application) -> Self {
        let why = format!("the API server has yet to reach port {port}");
        application.conditions.send_modify(|all| all.unproven_route = Some(why));
        Self { namespace, pod, port }
    }

    /// Tries until the API server gets through, or the replica is Ready since no peer has another port.
    pub async fn prove(&self, client: &Client, application: &Application, replica: &Handle) {
        while !replica.verdict().was_ready {
            let Err(cause) = self.dial(client).await else { break };
            let why = format!(
                "the API server does not reach port {} ({cause}): open it in the firewall and in each \
                 NetworkPolicy, or inject with --port",
                self.port
            );
            application.conditions.send_modify(|all| all.unproven_route = Some(why));
            sleep(PAUSE).await;
        }
        application.conditions.send_modify(|all| all.unproven_route = None);
    }

    async fn dial(&self, client: &Client) -> Result<(), String> {
        let Self { namespace, pod, port } = self;
        let path =
            format!("/api/v1/namespaces/{namespace}/pods/https:{pod}:{port}/proxy{REPORT_PATH}");
        let request = http::Request::get(path).body(Vec::new()).map_err(|it| it.to_string())?;
        let reply = api::within(TIMEOUT, client.request_text(request)).await;
        reply.map(drop).map_err(|error| api::describe(&error))
    }
}
