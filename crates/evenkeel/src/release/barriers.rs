//! Lifts the [barriers](barrier) that a chart has put up.

use std::time::Duration;

use evenkeel_core::backoff::doubled;
use evenkeel_core::install::barrier;
use evenkeel_core::registration::{TargetId, TargetKind};
use evenkeel_runtime::api::FailedRequest;
use kube::Client;

use crate::gate::Gates;
use crate::store;

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

/// Lifts the barrier of each CRD among `targets`. From this call until then, the replica is not
/// Ready, so that `helm install --wait` does not return.
pub(crate) fn lift(
    client: Client,
    targets: Vec<TargetId>,
    conditions: Gates,
) -> impl Future<Output = ()> {
    let report = move |why| conditions.send_modify(|all| all.unfinished_install = why);
    report(Some("it has yet to look for a barrier".into()));
    async move {
        for crd in targets.iter().filter(|target| target.kind == TargetKind::Crd) {
            for tries in 1..u32::MAX {
                match try_to_lift(&client, &crd.name).await {
                    Ok(None) => break,
                    Ok(Some(awaited)) => report(Some(format!(
                        "{awaited} has no rule for {} yet: let Helm finish, or if no release \
                         is to register one, delete {}",
                        crd.name,
                        barrier::id(&crd.name)
                    ))),
                    Err(failure) => report(Some(failure.to_string())),
                }
                tokio::time::sleep(doubled(FIRST_PAUSE, tries, LONGEST_PAUSE)).await;
            }
        }
        report(None);
    }
}

/// Returns the configuration that the barrier must stay up for, if there is one.
async fn try_to_lift(client: &Client, crd: &str) -> Result<Option<TargetId>, FailedRequest> {
    let id = barrier::id(crd);
    let Some(standing) = store::get(client, &id).await? else { return Ok(None) };
    for awaited in barrier::awaited(&standing) {
        let configuration = store::get(client, &awaited).await?.unwrap_or_default();
        if !barrier::is_checked_by(crd, awaited.kind, &configuration) {
            return Ok(Some(awaited));
        }
    }
    store::delete(client, &id).await?;
    tracing::info!("the webhooks for {crd} are registered, so {id} is deleted");
    Ok(None)
}
