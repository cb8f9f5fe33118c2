//! Leaves the CRDs so that they work without the operator.
//!
//! A chart keeps its CRDs, and with them the users' objects. One that is stored in an old version
//! could then be neither changed nor deleted, and would hold up its namespace for ever.

use evenkeel_core::install::barrier;
use evenkeel_core::registration::{TargetId, TargetKind};
use evenkeel_runtime::api::Address;
use evenkeel_runtime::migration::{Checked, Migration, MigrationError};
use kube::Client;
use serde_json::{Value, json};

use super::store;
use crate::error::Error;
use crate::migration::problem_in;

/// The most writes in a second. Helm waits five minutes for the Job.
const RATE: u32 = 1000;

/// It can be run again after a failure at any step.
pub(crate) async fn run(
    client: &Client,
    targets: &[TargetId],
    shutdown: impl Future<Output = ()>,
) -> Result<(), Error> {
    let freed = tokio::select! {
        freed = free(client, targets) => freed,
        () = shutdown => return Err(Error::Uninstall("the Job was stopped before it had finished".into())),
    };
    freed.map_err(|failure| match failure {
        MigrationError::Request(failed) => Error::of_request(failed, "uninstall"),
        MigrationError::Unfit(problem) => Error::Uninstall(problem),
    })
}

async fn free(client: &Client, targets: &[TargetId]) -> Result<(), MigrationError> {
    let targets = targets.iter().filter(|target| target.kind.has_webhooks());
    let (crds, configurations): (Vec<_>, Vec<_>) =
        targets.partition(|target| target.kind == TargetKind::Crd);
    // A first check comes before any change, in case the conversion is down or loses something.
    let mut converting = Vec::new();
    for &id in &crds {
        let crd = store::get(client, id).await?.unwrap_or_default();
        if crd["spec"]["conversion"]["strategy"] != "Webhook" {
            continue;
        }
        let mut migration = Migration::of(client, &id.name, None).await?;
        migration.rate = RATE;
        if migration.is_needed() {
            let checked = migration.check(&|_, _| {}).await?;
            if checked.has_lossy_conversion {
                require_sound(&migration, &checked)?;
            }
        }
        converting.push((id, migration));
    }
    // Helm would delete them next. Until then they could deny or change an object that is rewritten.
    let barriers = crds.iter().map(|crd| barrier::id(&crd.name));
    for configuration in configurations.into_iter().cloned().chain(barriers) {
        store::delete(client, &configuration).await?;
    }
    for (id, migration) in converting {
        if migration.is_needed() {
            let checked = migration.check(&|_, _| {}).await?;
            require_sound(&migration, &checked)?;
            let outcome = migration.run(&checked, None, &|_, _| {}).await?;
            if let Some(problem) = problem_in(&outcome) {
                return Err(MigrationError::Unfit(format!("{}: {problem}", id.name)));
            }
        }
        let Some(crd) = store::get(client, id).await? else { continue };
        store::patch(client, &Address::of_target(id), unconverted(&crd)).await?;
        tracing::info!("{id} now serves only its storage version, and needs no webhook");
    }
    Ok(())
}

/// The Job has nobody to ask, and takes no waiver.
fn require_sound(migration: &Migration, checked: &Checked) -> Result<(), MigrationError> {
    migration.require_sound(checked).map_err(|problem| {
        let name = &migration.definition.name;
        MigrationError::Unfit(format!("{problem}. To accept that, run evenkeel migrate crd/{name}"))
    })
}

/// The patch that turns conversion off. Another version would then show objects under the wrong
/// schema, and a write through it would drop their fields.
fn unconverted(crd: &Value) -> Value {
    let mut versions = crd["spec"]["versions"].as_array().cloned().unwrap_or_default();
    versions.iter_mut().for_each(|version| version["served"] = version["storage"].clone());
    json!({
        "metadata": {"resourceVersion": crd["metadata"]["resourceVersion"]},
        "spec": {"conversion": {"strategy": "None", "webhook": null}, "versions": versions},
    })
}
