//! Moves objects to their CRD's storage version after an upgrade has changed that.
//!
//! An uninstall turns conversion off, and runs nothing of the operator's first. An object that is
//! still in an old version is then read by the wrong schema, and its next write drops its fields.

use std::time::Duration;

use evenkeel_core::backoff::doubled;
use evenkeel_core::install::olm_bundle::converts;
use kube::Client;
use tokio::sync::watch;
use tokio::time::sleep;

use super::board::Board;
use super::guarded::Crds;
use crate::handle::Handle;
use crate::migration::{Migration, MigrationError};

const TASK: &str = "storage";
const FIRST_PAUSE: Duration = Duration::from_secs(10);
/// Each try sends a dry run for every object.
const LONGEST_PAUSE: Duration = Duration::from_secs(6 * 3600);

/// Never ends.
pub(super) async fn keep_current(
    client: Client,
    mut crds: watch::Receiver<Crds>,
    replica: Handle,
    board: Board,
) {
    let mut verdict = replica.verdict.clone();
    let mut failures = 0_u32;
    loop {
        // A replica from before the upgrade may not know the new version.
        _ = verdict.wait_for(|it| it.ready && it.gaps.versions.is_empty()).await;
        let known = crds.borrow_and_update().clone().unwrap_or_default();
        let mut problems = Vec::new();
        for name in known.iter().map(|crd| &crd.name) {
            if let Err(cause) = migrate(&client, name).await {
                problems.push(format!(
                    "an uninstall may damage the objects of {name} that are in an old version \
                     ({cause}): run evenkeel migrate crd/{name}"
                ));
            }
        }
        failures = if problems.is_empty() { 0 } else { failures.saturating_add(1) };
        board.set_problem(TASK, (!problems.is_empty()).then(|| problems.join("; ")));
        tokio::select! {
            Ok(()) = crds.changed() => {}
            () = sleep(doubled(FIRST_PAUSE, failures, LONGEST_PAUSE)), if failures > 0 => {}
            else => std::future::pending().await,
        }
    }
}

/// There is nobody to ask, so it rewrites nothing if any object would be damaged or altered.
async fn migrate(client: &Client, crd: &str) -> Result<(), MigrationError> {
    let migration = Migration::of(client, crd, None).await?;
    if !migration.is_needed() || !converts(&migration.crd) {
        return Ok(());
    }
    let checked = migration.check(&|_, _| {}).await?;
    let outcome = migration.run(&checked, None, &|_, _| {}).await?;
    tracing::info!(crd, outcome.rewritten, "a migration to the storage version has ended");
    outcome.problem().map_or(Ok(()), |problem| Err(MigrationError::Unfit(problem)))
}
