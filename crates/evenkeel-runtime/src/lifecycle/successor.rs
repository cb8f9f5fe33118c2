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
const PAUSE_AT_REST: Duration = Duration::from_secs(30);
const TIMEOUT: Duration = Duration::from_secs(5);

/// What a replica has read from its Deployment. With none to read, neither holds.
#[derive(Clone, Copy, Default)]
pub struct Scale {
    /// It asked for one replica when it was last read before the drain.
    pub is_sole: bool,
    /// It has a pod that is not leaving.
    pub has_successor: bool,
}

/// Keeps `known` current. Never ends.
pub async fn follow(
    deployments: Api<Deployment>,
    name: String,
    drain: DrainProgress,
    known: watch::Sender<Scale>,
) {
    let read = || api::within(TIMEOUT, deployments.get_scale(&name));
    // Ahead of time, since a pod that is deleted by force can read nothing.
    let at_rest = async {
        loop {
            if let Ok(scale) = read().await {
                let asked = scale.spec.and_then(|spec| spec.replicas);
                known.send_modify(|known| known.is_sole = asked == Some(1));
            }
            sleep(PAUSE_AT_REST).await;
        }
    };
    tokio::select! {
        () = drain.begun() => {}
        () = at_rest => {}
    }
    let set_successor = |exists| known.send_modify(|known| known.has_successor = exists);
    set_successor(true);
    loop {
        match read().await {
            // It counts the pods that are not terminating, ready or not.
            Ok(scale) => set_successor(scale.status.is_some_and(|it| it.replicas > 0)),
            // An uninstall deletes the Deployment, the Role and the account, in any order.
            Err(error) if api::is_refusal(&error) || is_not_found(&error) => {
                if known.borrow().has_successor {
                    tracing::info!("no successor is in sight: {}", api::describe(&error));
                }
                set_successor(false);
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
