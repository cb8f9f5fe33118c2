//! Asks a replica's Deployment how many pods it has. A successor that waits for a node or for
//! its image has no address yet, and so is in no EndpointSlice.

use std::time::Duration;

use k8s_openapi::api::apps::v1::Deployment;
use kube::Api;
use tokio::sync::watch;
use tokio::time::sleep;

use crate::api;
use crate::progress::DrainProgress;

const PAUSE: Duration = Duration::from_secs(1);
const TIMEOUT: Duration = Duration::from_secs(5);

/// Keeps `exists` current during the drain: whether there is a pod that is not leaving. Never ends.
pub async fn follow(
    deployments: Api<Deployment>,
    name: String,
    drain: DrainProgress,
    exists: watch::Sender<bool>,
) {
    drain.begun().await;
    exists.send_replace(true);
    loop {
        match api::within(TIMEOUT, deployments.get_scale(&name)).await {
            // It counts the pods that are not terminating, ready or not.
            Ok(scale) => _ = exists.send_replace(scale.status.is_some_and(|it| it.replicas > 0)),
            // An uninstall deletes the Deployment, the Role and the account, in any order.
            Err(error) if api::is_refusal(&error) || is_not_found(&error) => {
                if exists.send_replace(false) {
                    tracing::info!("no successor is in sight: {}", api::describe(&error));
                }
            }
            Err(error) => {
                tracing::debug!("cannot read deployment/{name}: {}", api::describe(&error))
            }
        }
        sleep(PAUSE).await;
    }
}

fn is_not_found(error: &kube::Error) -> bool {
    matches!(error, kube::Error::Api(status) if status.is_not_found())
}
