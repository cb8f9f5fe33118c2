//! The requests of a release's tasks. Each has a time limit, and an error that names its object.

use std::time::Duration;

use evenkeel_core::registration::TargetId;
use evenkeel_runtime::api::{Address, FailedRequest, within};
use kube::Client;
use kube::api::{DynamicObject, Patch, PatchParams};
use serde_json::{Value, json};

const TIME_LIMIT: Duration = Duration::from_secs(60);

/// Helm takes the fields of this manager back when it installs again. Any other's would conflict.
const FIELD_MANAGER: &str = "helm";

/// What `request` gives, or `None` if its object does not exist. `action` names both.
async fn attempt<T>(
    action: String,
    request: impl Future<Output = kube::Result<T>>,
) -> Result<Option<T>, FailedRequest> {
    match within(TIME_LIMIT, request).await {
        Ok(answer) => Ok(Some(answer)),
        Err(kube::Error::Api(status)) if status.code == 404 => Ok(None),
        Err(error) => Err(FailedRequest { action, cause: Box::new(error) }),
    }
}

pub(super) async fn get(client: &Client, id: &TargetId) -> Result<Option<Value>, FailedRequest> {
    get_at(client, &Address::of_target(id)).await
}

pub(super) async fn get_at(client: &Client, at: &Address) -> Result<Option<Value>, FailedRequest> {
    let api = at.api::<DynamicObject>(client);
    Ok(attempt(format!("get {at}"), api.get(&at.name)).await?.map(|object| json!(object)))
}

pub(super) async fn delete(client: &Client, id: &TargetId) -> Result<(), FailedRequest> {
    let api = Address::of_target(id).api::<DynamicObject>(client);
    attempt(format!("delete {id}"), api.delete(&id.name, &Default::default())).await.map(drop)
}

/// Sends a merge patch.
pub(super) async fn patch(
    client: &Client,
    object: &Address,
    change: Value,
) -> Result<(), FailedRequest> {
    let (api, params) = (object.api::<DynamicObject>(client), PatchParams::apply(FIELD_MANAGER));
    attempt(format!("patch {object}"), api.patch(&object.name, &params, &Patch::Merge(change)))
        .await
        .map(drop)
}
