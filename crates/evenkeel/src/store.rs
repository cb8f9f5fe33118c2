//! The library's own requests. Each has a time limit, and an error that names its object.

use std::time::Duration;

use evenkeel_core::registration::TargetId;
use evenkeel_runtime::api::{Address, FailedRequest, collection, patch_of, within};
use k8s_openapi::api::core::v1::Namespace;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, ListParams, Patch, PatchParams};
use kube::{Api, Client};
use serde_json::{Value, json};

const TIME_LIMIT: Duration = Duration::from_secs(60);

/// Helm takes the fields of this manager back when it installs again. Any other's would conflict.
const FIELD_MANAGER: &str = "helm";

/// What `request` gives. `action` names it and its object.
async fn insist<T>(
    action: String,
    request: impl Future<Output = kube::Result<T>>,
) -> Result<T, FailedRequest> {
    let answer = within(TIME_LIMIT, request).await;
    answer.map_err(|error| FailedRequest { action, cause: Box::new(error) })
}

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

pub(crate) async fn get(client: &Client, id: &TargetId) -> Result<Option<Value>, FailedRequest> {
    get_at(client, &Address::of_target(id)).await
}

pub(crate) async fn get_at(client: &Client, at: &Address) -> Result<Option<Value>, FailedRequest> {
    let api = at.api::<DynamicObject>(client);
    Ok(attempt(format!("get {at}"), api.get(&at.name)).await?.map(|object| json!(object)))
}

pub(crate) async fn delete(client: &Client, id: &TargetId) -> Result<(), FailedRequest> {
    delete_at(client, &Address::of_target(id)).await
}

pub(crate) async fn delete_at(client: &Client, at: &Address) -> Result<(), FailedRequest> {
    let api = at.api::<DynamicObject>(client);
    attempt(format!("delete {at}"), api.delete(&at.name, &Default::default())).await.map(drop)
}

/// Sends a merge patch for a chart.
pub(crate) async fn patch(
    client: &Client,
    object: &Address,
    change: Value,
) -> Result<(), FailedRequest> {
    patch_as(client, object, change, FIELD_MANAGER).await
}

/// Sends a JSON patch if `change` is a list, or else a merge patch.
pub(crate) async fn patch_as(
    client: &Client,
    object: &Address,
    change: Value,
    manager: &str,
) -> Result<(), FailedRequest> {
    let (api, params) = (object.api::<DynamicObject>(client), PatchParams::apply(manager));
    let request = async { api.patch(&object.name, &params, &patch_of(change)?).await };
    attempt(format!("patch {object}"), request).await.map(drop)
}

/// Applies `object` on the server's side, by force.
pub(crate) async fn apply(
    client: &Client,
    id: &TargetId,
    object: &Value,
    manager: &str,
) -> Result<(), FailedRequest> {
    let api = Address::of_target(id).api::<DynamicObject>(client);
    let (params, object) = (PatchParams::apply(manager).force(), Patch::Apply(object));
    insist(format!("apply {id}"), api.patch(&id.name, &params, &object)).await.map(drop)
}

/// Fails unless the namespace exists.
pub(crate) async fn require_namespace(client: &Client, name: &str) -> Result<(), FailedRequest> {
    let namespaces = Api::<Namespace>::all(client.clone());
    insist(format!("get namespace/{name}"), namespaces.get(name)).await.map(drop)
}

/// Whether `crd` has an object. The storage version is asked for, which needs no conversion.
pub(crate) async fn has_objects(client: &Client, crd: &Value) -> Result<bool, FailedRequest> {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let (spec, names) = (&crd["spec"], &crd["spec"]["names"]);
    let mut versions = spec["versions"].as_array().into_iter().flatten();
    let stored = versions.find(|version| version["storage"] == true).unwrap_or_default();
    let kind =
        GroupVersionKind::gvk(&text(&spec["group"]), &text(&stored["name"]), &text(&names["kind"]));
    let resource = ApiResource::from_gvk_with_plural(&kind, &text(&names["plural"]));
    let (api, one) =
        (collection::<DynamicObject>(client, &resource, None), ListParams::default().limit(1));
    Ok(!insist(format!("list {}", resource.plural), api.list(&one)).await?.items.is_empty())
}
