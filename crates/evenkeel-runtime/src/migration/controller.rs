//! Has the cluster's own controller rewrite the objects, where there is one.

use std::time::Duration;

use kube::api::{ApiResource, DynamicObject, GroupVersionKind};
use kube::{Api, Client};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::objects::{code_of, field, patiently};
use super::report::{Phase, Progress};
use crate::api::describe;

const POLL: Duration = Duration::from_millis(500);

/// The API can be served with no controller behind it.
const TIME_TO_BEGIN: Duration = Duration::from_secs(15);

/// The controller retries for ever while a webhook fails, and says so only in a message.
const TIME_TO_MOVE: Duration = Duration::from_secs(600);

/// Says whether it has rewritten them all. In any other case the caller does, and can then name the
/// object that is in the way.
pub(super) async fn migrate(client: &Client, crd: &Value, progress: Progress<'_>) -> bool {
    let kind = GroupVersionKind::gvk("storagemigration.k8s.io", "v1", "StorageVersionMigration");
    let resource = ApiResource::from_gvk(&kind);
    let api = Api::<DynamicObject>::all_with(client.clone(), &resource);
    // A run that was stopped finds its own again, and one for another spec does not.
    let name = format!("evenkeel-{}-{}", field(crd, "uid"), crd["metadata"]["generation"]);
    let target = json!({"group": crd["spec"]["group"], "resource": crd["spec"]["names"]["plural"]});
    let wanted = DynamicObject::new(&name, &resource).data(json!({"spec": {"resource": target}}));
    let params = Default::default();
    match patiently(|| api.create(&params, &wanted)).await {
        Err(error) if code_of(&error) != 409 => {
            tracing::debug!("there is no StorageVersionMigration to be had: {}", describe(&error));
            return false;
        }
        _ => {}
    }
    let has_succeeded = follow(&api, &name, progress).await;
    let params = Default::default();
    _ = patiently(|| api.delete(&name, &params)).await;
    has_succeeded
}

async fn follow(api: &Api<DynamicObject>, name: &str, progress: Progress<'_>) -> bool {
    let (mut last, mut deadline) = (Value::Null, Instant::now() + TIME_TO_BEGIN);
    while Instant::now() < deadline {
        progress(Phase::Waiting, 0);
        let Ok(mut migration) = patiently(|| api.get(name)).await else { return false };
        let conditions = migration.data["status"]["conditions"].take();
        let holds = |kind: &str| {
            conditions
                .as_array()
                .into_iter()
                .flatten()
                .any(|it| it["type"] == kind && it["status"] == "True")
        };
        if holds("Succeeded") || holds("Failed") {
            return holds("Succeeded");
        }
        if conditions != last {
            (last, deadline) = (conditions, Instant::now() + TIME_TO_MOVE);
        }
        sleep(POLL).await;
    }
    false
}
