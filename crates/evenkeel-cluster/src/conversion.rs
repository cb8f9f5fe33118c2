//! Reads a CRD and its objects, and reaches its conversion webhook.

use anyhow::{Context, Result};
use evenkeel_core::registration::{TargetId, TargetKind};
use evenkeel_runtime::api::{Address, target_resource};
use evenkeel_runtime::migration::Objects;
use evenkeel_versions::{Definition, Origin, RoundTrips};
use kube::Client;
use serde_json::Value;

use crate::api::get;
use crate::probe::{Reach, Replicas};
use crate::snapshot::{Snapshot, queries, slim};

/// The CRD, with its schemas.
pub async fn get_crd(client: &Client, name: &str) -> Result<Value> {
    let address = Address::of_target(&TargetId { kind: TargetKind::Crd, name: name.into() });
    get(client, &address).await.with_context(|| format!("cannot get the CRD {name}"))
}

/// The replicas that the API server calls to convert the objects of `crd`.
pub async fn replicas_of(crd: &Value, client: &Client, reach: &Reach) -> Result<Replicas> {
    let crd = slim(crd.clone(), &target_resource(TargetKind::Crd));
    let mut snapshot = Snapshot::of_known(vec![crd], &[], Vec::new());
    snapshot.add(client, queries::for_probes).await?;
    let inventory = snapshot.inventory()?;
    let webhook = inventory.webhooks.first().context("the CRD has no conversion webhook")?;
    Replicas::of(webhook, &inventory, client, reach)
}

/// Sends the `most` first objects of each stored version on their trips. Returns what was not sent.
pub async fn send_real<'a>(
    client: &Client,
    definition: &'a Definition,
    most: usize,
    trips: &mut RoundTrips<'a>,
) -> Result<Vec<String>> {
    let mut unread = Vec::new();
    // An object shows what it would lose only in the version in which it is stored.
    for version in definition.versions.iter().filter(|it| most > 0 && definition.is_stored(it)) {
        if !version.served {
            unread.push(format!("the real objects in {}, which is not served", version.name));
            continue;
        }
        let objects = Objects::new(client, definition, version, 1);
        let mut pages = objects.pages();
        let mut left = most;
        let ended = loop {
            let mut page = match pages.next().await {
                Ok(Some(page)) => page,
                other => break other,
            };
            let has_more = page.len() > left;
            page.truncate(left);
            left -= page.len();
            trips.send(version, &page, Origin::Real).await?;
            if has_more {
                unread.push(format!("the real objects after the first {most}: raise --real"));
                break Ok(None);
            }
        };
        match ended {
            Err(error) if error.is_of_conversion() => {
                trips.note_unreadable(version, &error.to_string())
            }
            ended => unread.extend(ended.err().map(|error| error.to_string())),
        }
    }
    Ok(unread)
}
