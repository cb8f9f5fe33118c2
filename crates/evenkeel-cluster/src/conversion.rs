//! Reads a CRD and its objects, for round trips.

use anyhow::{Context, Result};
use evenkeel_core::registration::{TargetId, TargetKind};
use evenkeel_runtime::api::Address;
use evenkeel_runtime::migration::Objects;
use evenkeel_versions::{Definition, Origin, RoundTrips};
use kube::Client;
use serde_json::Value;

use crate::api::get;

/// The CRD, with its schemas.
pub async fn get_crd(client: &Client, name: &str) -> Result<Value> {
    let address = Address::of_target(&TargetId { kind: TargetKind::Crd, name: name.into() });
    get(client, &address).await.with_context(|| format!("cannot get the CRD {name}"))
}

/// Sends up to `most` objects of each stored version on their trips. Returns what was not sent.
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
        let cause = loop {
            let mut page = match pages.next().await {
                Ok(Some(page)) => page,
                Err(error) if error.is_of_conversion() => {
                    trips.note_unreadable(version, &error.to_string());
                    break None;
                }
                ended => break ended.err().map(|error| error.to_string()),
            };
            let has_more = page.len() > left;
            page.truncate(left);
            left -= page.len();
            trips.send(version, &page, Origin::Real).await?;
            if has_more {
                break Some(format!("the real objects after the first {most}: raise --real"));
            }
        };
        unread.extend(cause);
    }
    Ok(unread)
}
