//! Finds the registrations that point at our Services and are no targets.
//!
//! A Helm post-renderer never sees `crds/`, so a replica may not be told of a CRD that needs it.
//! These are only read. They decide which chain is served, and are named until they are declared.

use std::collections::BTreeSet;
use std::time::Duration;

use evenkeel_core::backoff::{doubled, jittered};
use evenkeel_core::registration::{TargetId, TargetKind};
use evenkeel_core::trust::Reading;
use kube::api::{DynamicObject, ListParams};
use kube::{Api, Client};
use tokio::sync::watch;
use tokio::time::sleep;

use super::findings::{Findings, may_call_a_webhook};
use super::store::Store;
use super::targets::Targets;
use crate::api;

const PAGE: u32 = 50;
const PAGE_TIMEOUT: Duration = Duration::from_secs(20);
const FIRST_RETRY: Duration = Duration::from_secs(1);

/// How often those that were found are read again, and a search that keeps failing is repeated.
const RECHECK: Duration = Duration::from_secs(30);

/// Searches once, and follows what it found. Never ends.
pub async fn follow(
    client: Client,
    declared: BTreeSet<TargetId>,
    mut targets: Targets,
    published: watch::Sender<Findings>,
) {
    let (store, mut failures) = (Store::new(client.clone()), 0_u32);
    let mut suspects = loop {
        match search(&client, &declared).await {
            Ok(suspects) => break suspects,
            // The RBAC of an earlier release does not allow it.
            Err(error) if api::is_refusal(&error) => {
                tracing::warn!("cannot look for undeclared targets: {}", api::describe(&error));
                published.send_replace(Findings::default());
            }
            Err(error) => tracing::info!(
                "the search for undeclared targets failed: {}",
                api::describe(&error)
            ),
        }
        failures = failures.saturating_add(1);
        sleep(jittered(doubled(FIRST_RETRY, failures, RECHECK * 20), fastrand::f64())).await;
    };
    loop {
        let (mut kept, mut is_complete) = (BTreeSet::new(), true);
        for (id, reading) in suspects.iter().zip(targets.read(&store, &suspects).await) {
            match reading {
                Reading::Present(target) if !target.slots.is_empty() => {
                    kept.insert(id.clone());
                }
                Reading::Failed(_) => {
                    kept.insert(id.clone());
                    is_complete = false;
                }
                _ => {}
            }
        }
        targets.keep_only(&kept);
        suspects = Vec::from_iter(kept);
        let is_searching = published.borrow().is_searching && !is_complete;
        let undeclared = targets.known().clone();
        published.send_replace(Findings { is_searching, undeclared, ..Findings::default() });
        sleep(if is_searching { FIRST_RETRY * 2 } else { RECHECK }).await;
    }
}

/// Lists only metadata, since the CRDs of a cluster can come to hundreds of megabytes.
async fn search(client: &Client, declared: &BTreeSet<TargetId>) -> kube::Result<Vec<TargetId>> {
    let mut suspects = Vec::new();
    for kind in TargetKind::with_webhooks() {
        let all = &Api::<DynamicObject>::all_with(client.clone(), &api::target_resource(kind));
        let list =
            |params| async move { api::within(PAGE_TIMEOUT, all.list_metadata(&params)).await };
        let mut pager = api::Pager::new(ListParams::default(), PAGE);
        while let Some(page) = pager.next(list).await? {
            let listed = page.items.into_iter().map(|object| object.metadata);
            let names = listed.filter(may_call_a_webhook).filter_map(|metadata| metadata.name);
            suspects.extend(names.map(|name| TargetId { kind, name }));
        }
    }
    suspects.retain(|id| !declared.contains(id));
    Ok(suspects)
}
