//! Finds the replicas of a CRD's conversion webhook.

use anyhow::{Context, Result};
use evenkeel_core::registration::TargetKind;
use evenkeel_runtime::api::target_resource;
use kube::Client;
use serde_json::Value;

use crate::cluster::{Snapshot, queries, slim};
use crate::probe::{Reach, Replicas};

pub(super) async fn replicas_of(crd: &Value, client: &Client, reach: &Reach) -> Result<Replicas> {
    let crd = slim(crd.clone(), &target_resource(TargetKind::Crd));
    let mut snapshot = Snapshot::of_known(vec![crd], &[], Vec::new());
    snapshot.add(client, queries::for_probes).await?;
    let inventory = snapshot.inventory()?;
    let webhook = inventory.webhooks.first().context("the CRD has no conversion webhook")?;
    Replicas::of(webhook, &inventory, client, reach)
}
