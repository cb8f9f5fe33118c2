//! The controller, which keeps each Widget's `status.summary` current.
//!
//! It elects no leader, and every replica reconciles. That is safe because the status follows from
//! the spec alone and each write is conditional on the revision that was read: of two replicas, one
//! writes, and the other gets a conflict and then finds nothing to do. If your reconciler has other
//! effects, elect a leader around the controller. Never make the webhooks wait for the election.

use std::sync::Arc;
use std::time::Duration;

use evenkeel::Gate;
use futures::StreamExt;
use kube::api::{Patch, PatchParams};
use kube::runtime::controller::{Action, Error};
use kube::runtime::{Controller, watcher};
use kube::{Api, Client, ResourceExt};
use serde_json::json;

use crate::widget::v1::Widget;

/// Reconciles for ever, and opens `synced` once the cache holds every Widget.
pub async fn run(client: Client, synced: Gate) {
    let controller =
        Controller::new(Api::<Widget>::all(client.clone()), watcher::Config::default());
    let cache = controller.store();
    let open_gate = async {
        if cache.wait_until_ready().await.is_ok() {
            synced.open();
        }
    };
    let retry = |_, _: &_, _| Action::requeue(Duration::from_secs(1));
    let reconciling = controller
        .run(reconcile, retry, Arc::new(client))
        .for_each(async |outcome| outcome.map(drop).unwrap_or_else(log));
    tokio::join!(open_gate, reconciling);
}

async fn reconcile(widget: Arc<Widget>, client: Arc<Client>) -> kube::Result<Action> {
    let color = widget.spec.color.as_deref().unwrap_or("colorless");
    let summary = format!("{} {color}", widget.spec.replicas);
    if widget.status.as_ref().is_some_and(|status| status.summary == summary) {
        return Ok(Action::await_change());
    }
    let api = Api::<Widget>::namespaced((*client).clone(), &widget.namespace().unwrap_or_default());
    let patch = json!({
        "metadata": {"resourceVersion": widget.resource_version()},
        "status": {"summary": summary},
    });
    match api.patch_status(&widget.name_any(), &PatchParams::default(), &Patch::Merge(patch)).await
    {
        // Someone else wrote or deleted it first, and the watch will bring that here.
        Err(kube::Error::Api(status)) if [404, 409].contains(&status.code) => {
            Ok(Action::await_change())
        }
        written => written.map(|_| Action::await_change()),
    }
}

fn log(error: Error<kube::Error, watcher::Error>) {
    match error {
        // A watch expires now and then, and the watcher lists again by itself.
        Error::QueueError(watcher::Error::WatchError(status)) if status.code == 410 => {}
        error => tracing::warn!("{:#}", anyhow::Error::from(error)),
    }
}
