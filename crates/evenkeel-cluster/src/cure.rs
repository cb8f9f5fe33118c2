//! Makes the writes of the doctor's commands, as kubectl would.

use anyhow::{Context, Result, bail};
use evenkeel_core::registration::TargetKind;
use evenkeel_diagnose::{FIELD_MANAGER, Step, Target};
use evenkeel_objects::{Kind, Object};
use evenkeel_runtime::api::{collection, patch_of, target_resource};
use kube::api::{
    ApiResource, DeleteParams, DynamicObject, GroupVersionKind, Patch, PatchParams, PostParams,
};
use kube::{Api, Client};
use serde_json::{Value, json};

use crate::api::{api_error, in_time};

/// Makes one `step` that writes objects.
pub async fn write(client: &Client, step: &Step) -> Result<()> {
    match step {
        Step::Patch(targets, operations) => {
            for target in targets {
                patch(client, target, patch_of(operations.clone().into())?).await?;
            }
        }
        Step::Merge(target, change) => {
            patch(client, target, Patch::Strategic(change.clone())).await?
        }
        Step::Restart(target) => {
            let now = jiff::Timestamp::now().to_string();
            let annotations = json!({"kubectl.kubernetes.io/restartedAt": now});
            let change = json!({"spec": {"template": {"metadata": {"annotations": annotations}}}});
            patch(client, target, Patch::Merge(change)).await?;
        }
        Step::Delete(targets) => {
            for target in targets {
                let deleted =
                    in_time(api_of(client, target)?.delete(&target.name, &DeleteParams::default()))
                        .await;
                deleted
                    .map_err(api_error)
                    .with_context(|| format!("cannot delete {}", target.reference()))?;
            }
        }
        Step::Create(object) => {
            let target = Target::of(&Object::live(object.clone()));
            let object = serde_json::from_value(object.clone())?;
            let created =
                in_time(api_of(client, &target)?.create(&PostParams::default(), &object)).await;
            created
                .map_err(api_error)
                .with_context(|| format!("cannot create {}", target.reference()))?;
        }
        Step::Run(_) | Step::Own(_) => bail!("that step is no write: run it yourself"),
    }
    Ok(())
}

async fn patch(client: &Client, target: &Target, change: Patch<Value>) -> Result<()> {
    let params =
        PatchParams { field_manager: Some(FIELD_MANAGER.into()), ..PatchParams::default() };
    let patched = in_time(api_of(client, target)?.patch(&target.name, &params, &change)).await;
    patched
        .map(drop)
        .map_err(api_error)
        .with_context(|| format!("cannot patch {}", target.reference()))
}

fn api_of(client: &Client, target: &Target) -> Result<Api<DynamicObject>> {
    let (group, version) = target.api_version.split_once('/').unwrap_or(("", &target.api_version));
    let resource = match TargetKind::of(group, &target.kind) {
        Some(kind) => target_resource(kind),
        None => {
            let kind = Kind::of(group, &target.kind)
                .with_context(|| format!("{} is of no known kind", target.reference()))?;
            ApiResource::from_gvk_with_plural(
                &GroupVersionKind::gvk(group, version, kind.name),
                &kind.plural(),
            )
        }
    };
    Ok(collection(client, &resource, Some(target.namespace.as_str()).filter(|it| !it.is_empty())))
}
