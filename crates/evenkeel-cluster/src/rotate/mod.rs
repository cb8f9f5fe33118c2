//! Has a root replaced.
//!
//! The command only asks, with an annotation, and the replicas do the work. They know the
//! lifetimes and the targets, and they finish the job if the command is interrupted.

mod goal;
mod observer;

use std::time::Duration;

use anyhow::{Context, Result};
use evenkeel_core::trust::secret::{REVOKE_ANNOTATION, ROTATE_ANNOTATION};
use evenkeel_core::trust::{Record, secret};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Secret;
use kube::api::{Patch, PatchParams};
use kube::{Api, Client};
use serde::Serialize;
use serde_json::json;
use tokio::time::{sleep, timeout};

use self::goal::Goal;
use self::observer::Observer;
use crate::api::api_error;
use crate::progress::{Progress, Tell};

const POLL: Duration = Duration::from_millis(250);
const LAST_LOOK: Duration = Duration::from_secs(10);

/// How far a rotation has come. It is the form of `rotate -o json`.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
#[expect(missing_docs, reason = "named as in that JSON")]
pub struct Rotation {
    pub secret: String,
    pub old_root: String,
    pub new_root: Option<String>,
    pub revoke: bool,
    pub done: bool,
    pub waiting_for: Vec<String>,
}

/// Asks for a new root in the Secret `name`, in the client's namespace, and may `wait` for it.
pub async fn rotate(
    client: &Client,
    name: &str,
    revoke: bool,
    wait: Option<Duration>,
    tell: Tell<'_>,
) -> Result<Rotation> {
    let secret = format!("{}/{name}", client.default_namespace());
    let secrets = Api::<Secret>::default_namespaced(client.clone());
    let read = async || {
        read_record(&secrets, name).await.with_context(|| format!("cannot use secret {secret}"))
    };
    let record = read().await?;
    let goal = Goal { old: record.root.certificate().clone(), revoke };
    // Before the request, so that a user who may not wait is told before anything changes.
    let waiting = match wait {
        Some(wait) => Some((Observer::begin(client, name, record, tell).await?, wait)),
        None => None,
    };
    let old_root = goal.old.id().to_string();
    let annotation = if revoke { REVOKE_ANNOTATION } else { ROTATE_ANNOTATION };
    let request = Patch::Merge(json!({"metadata": {"annotations": {annotation: old_root}}}));
    let asked = secrets.patch_metadata(name, &PatchParams::default(), &request).await;
    asked.map_err(api_error).with_context(|| format!("cannot annotate secret {secret}"))?;

    let mut rotation = Rotation { secret: secret.clone(), old_root, revoke, ..Rotation::default() };
    let Some((observer, wait)) = waiting else { return Ok(rotation) };
    rotation.waiting_for = vec!["the API server to answer".to_owned()];
    let polling = async {
        loop {
            let looking = async {
                let record = read().await?;
                rotation.new_root =
                    Some(record.id().to_string()).filter(|id| *id != rotation.old_root);
                anyhow::Ok(goal.unmet(&record, &observer.bundles().await?, Timestamp::now()))
            };
            // A failed read is one more thing to wait for.
            let unmet = looking.await.unwrap_or_else(|it| vec![format!("the API server: {it:#}")]);
            if unmet.is_empty() {
                return;
            } else if unmet != rotation.waiting_for {
                tell(Progress::Waiting(format!("waiting for {}", unmet.join(", and "))));
            }
            rotation.waiting_for = unmet;
            sleep(POLL).await;
        }
    };
    if timeout(wait, polling).await.is_ok() {
        return Ok(Rotation { done: true, waiting_for: Vec::new(), ..rotation });
    }
    rotation
        .waiting_for
        .extend(timeout(LAST_LOOK, observer.complaints()).await.unwrap_or_default());
    Ok(rotation)
}

async fn read_record(secrets: &Api<Secret>, name: &str) -> Result<Record> {
    let data = secrets.get(name).await.map_err(api_error)?.data.unwrap_or_default();
    let data = data.into_iter().map(|(key, value)| (key, value.0)).collect();
    secret::decode(&data)?.context("it holds no root yet: start the operator, which makes one")
}
