//! Finds the replicas of a CRD's conversion webhook, and shows the calls to them.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::{Context, Result};
use evenkeel_core::registration::TargetKind;
use evenkeel_runtime::api::target_resource;
use evenkeel_versions::{Converter, Converting, Version};
use kube::Client;
use serde_json::Value;

use crate::cluster::{Snapshot, queries, slim};
use crate::probe::{Reach, Replicas};
use crate::terminal::Ticker;

pub(super) async fn replicas_of(crd: &Value, client: &Client, reach: &Reach) -> Result<Replicas> {
    let crd = slim(crd.clone(), &target_resource(TargetKind::Crd));
    let mut snapshot = Snapshot::of_known(vec![crd], &[], Vec::new());
    snapshot.add(client, queries::for_probes).await?;
    let inventory = snapshot.inventory()?;
    let webhook = inventory.webhooks.first().context("the CRD has no conversion webhook")?;
    Replicas::of(webhook, &inventory, client, reach)
}

/// Shows progress at each call, since one batch can take thousands if it has faults to make small.
pub(super) struct Counting {
    converter: Box<dyn Converter>,
    pub ticker: Ticker,
    calls: AtomicUsize,
}

impl Counting {
    pub fn new(converter: Box<dyn Converter>, ticker: Ticker) -> Self {
        Self { converter, ticker, calls: AtomicUsize::new(0) }
    }
}

impl Converter for Counting {
    fn replicas(&self) -> Vec<String> {
        self.converter.replicas()
    }

    fn convert<'a>(
        &'a self,
        replica: usize,
        objects: &'a [Value],
        to: &'a Version,
    ) -> Converting<'a> {
        self.ticker.show(format_args!("converting: call {}", self.calls.fetch_add(1, Relaxed) + 1));
        self.converter.convert(replica, objects, to)
    }
}
