//! Leaves the CRDs so that they work without the operator.
//!
//! A chart keeps its CRDs, and with them the users' objects. One that is stored in an old version
//! could then be neither changed nor deleted, and would hold up its namespace for ever.

use evenkeel_core::install::barrier;
use evenkeel_core::registration::{TargetId, TargetKind};
use evenkeel_runtime::api::{Address, FailedRequest, collection};
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, ListParams};
use kube::{Client, ResourceExt};
use serde_json::{Value, json};

use super::store;
use super::store::attempt;
use crate::error::Error;

/// Each object of a page may need a call to the webhook.
const PAGE: u32 = 100;

/// It can be run again after a failure at any step.
pub(crate) async fn run(
    client: &Client,
    targets: &[TargetId],
    shutdown: impl Future<Output = ()>,
) -> Result<(), Error> {
    tokio::select! {
        done = free(client, targets) => done.map_err(|failure| Error::of_request(failure, "uninstall")),
        () = shutdown => Err(Error::Uninstall("the Job was stopped before it had finished".into())),
    }
}

async fn free(client: &Client, targets: &[TargetId]) -> Result<(), FailedRequest> {
    let targets = targets.iter().filter(|target| target.kind.has_webhooks());
    let (crds, configurations): (Vec<_>, Vec<_>) =
        targets.partition(|target| target.kind == TargetKind::Crd);
    // Reading comes first, so that nothing has changed if conversion is down.
    let (mut converting, mut objects) = (Vec::new(), Vec::new());
    for id in &crds {
        let crd = store::get(client, id).await?.unwrap_or_default();
        if crd["spec"]["conversion"]["strategy"] != "Webhook" {
            continue;
        }
        if has_old_objects(&crd) {
            objects.extend(list(client, &resource_of(&crd)).await?);
        }
        converting.push((id, crd));
    }
    // Helm would delete them next. Until then they could deny or change an object that is rewritten.
    let barriers = crds.iter().map(|crd| barrier::id(&crd.name));
    for configuration in configurations.into_iter().cloned().chain(barriers) {
        store::delete(client, &configuration).await?;
    }
    for object in &objects {
        // A write that changes nothing still stores it in the storage version.
        store::patch(client, object, json!({})).await?;
    }
    for (id, crd) in converting {
        store::patch(client, &Address::of_target(id), unconverted(&crd)).await?;
        tracing::info!("{id} now serves only its storage version, and needs no webhook");
    }
    Ok(())
}

async fn list(client: &Client, resource: &ApiResource) -> Result<Vec<Address>, FailedRequest> {
    let everywhere = collection::<DynamicObject>(client, resource, None);
    let (mut paging, mut found) = (ListParams::default().limit(PAGE), Vec::new());
    let action = format!("list {}", resource.plural);
    while let Some(page) = attempt(action.clone(), everywhere.list_metadata(&paging)).await? {
        found.extend(page.items.iter().map(|object| Address {
            resource: resource.clone(),
            namespace: object.namespace(),
            name: object.name_any(),
        }));
        paging.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
        if paging.continue_token.is_none() {
            break;
        }
    }
    Ok(found)
}

fn versions(crd: &Value) -> impl Iterator<Item = &Value> {
    crd["spec"]["versions"].as_array().into_iter().flatten()
}

fn has_old_objects(crd: &Value) -> bool {
    let storage = versions(crd).filter(|version| version["storage"] == true);
    crd["status"]["storedVersions"]
        != Value::from_iter(storage.map(|version| version["name"].clone()))
}

/// In the storage version, if that is served: a round trip through another could lose a field.
fn resource_of(crd: &Value) -> ApiResource {
    let served = versions(crd).filter(|version| version["served"] == true);
    let version = served.max_by_key(|version| version["storage"] == true).unwrap_or(&Value::Null);
    let (spec, names) = (&crd["spec"], &crd["spec"]["names"]);
    let [group, version, kind, plural] =
        [&spec["group"], &version["name"], &names["kind"], &names["plural"]]
            .map(|field| field.as_str().unwrap_or_default());
    ApiResource::from_gvk_with_plural(&GroupVersionKind::gvk(group, version, kind), plural)
}

/// The patch that turns conversion off. Another version would then show objects under the wrong
/// schema, and a write through it would drop their fields.
fn unconverted(crd: &Value) -> Value {
    let mut versions = Vec::from_iter(versions(crd).cloned());
    versions.iter_mut().for_each(|version| version["served"] = version["storage"].clone());
    json!({
        "metadata": {"resourceVersion": crd["metadata"]["resourceVersion"]},
        "spec": {"conversion": {"strategy": "None", "webhook": null}, "versions": versions},
    })
}
