//! `evenkeel doctor`.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;
use evenkeel_core::registration::{TargetKind, bundle_writer};
use evenkeel_diagnose::{BundleWrite, Evidence, Inventory, Webhook};
use evenkeel_runtime::api::target_resource;
use futures::future::join_all;
use futures::{StreamExt, TryStreamExt};
use kube::api::{DynamicObject, WatchEvent, WatchParams};
use kube::{Api, Client};
use serde_json::json;

use crate::cluster::{Snapshot, kinds_for_rules};
use crate::connection::{Connection, api_error};
use crate::health::Health;
use crate::output::Output;
use crate::probe::{Prober, Reach, Samples};
use crate::report::Reporting;
use crate::{cluster, output, report};

#[derive(Debug, clap::Args)]
pub(crate) struct Doctor {
    #[command(flatten)]
    reach: Reach,
    #[command(flatten)]
    samples: Samples,
    /// Also send a dry-run review to each webhook that declares no side effects.
    #[arg(long)]
    review: bool,
    /// How long to watch for writers that contest a caBundle.
    #[arg(long, default_value = "2s", value_parser = crate::flags::duration, value_name = "DURATION")]
    observe: Duration,
    #[command(flatten)]
    reporting: Reporting,
}

impl Doctor {
    pub async fn execute(self, connection: &Connection) -> Result<Health> {
        let (client, samples) = (connection.client().await?, self.samples.read()?);
        let mut snapshot = Snapshot::of_targets(&client, &[]).await?;
        snapshot.add_backends(&client, &kinds_for_rules()).await?;
        snapshot.add_namespaces(&client).await;
        let inventory = snapshot.inventory()?;

        let prober = Prober::new(Some(client.clone()), &self.reach, self.review);
        let watches = snapshot
            .revisions
            .iter()
            .map(|(kind, since)| self.watch(&client, &inventory, *kind, since));
        let (probes, watched) =
            tokio::join!(prober.by_every_route(&inventory, &samples), join_all(watches));
        let mut evidence: Vec<_> =
            probes?.into_iter().map(|probes| Evidence { probes, writes: Vec::new() }).collect();
        for writes in watched {
            match writes {
                Ok(writes) => {
                    writes.into_iter().for_each(|(index, write)| evidence[index].writes.push(write))
                }
                Err(error) => snapshot
                    .blind_spots
                    .push(format!("cannot watch for contested bundles: {error}")),
            }
        }
        let results: Vec<_> = evidence.iter().flat_map(|evidence| &evidence.probes).collect();
        for skipped in results.iter().filter(|result| result.was_skipped()) {
            snapshot.blind_spots.extend(skipped.cause.clone());
        }
        snapshot.blind_spots.sort();
        snapshot.blind_spots.dedup();

        let mut report = evenkeel_diagnose::diagnose(&inventory, &evidence, jiff::Timestamp::now());
        report.waive(&self.reporting.waive);
        report.findings.iter_mut().for_each(|finding| finding.fix.aim(&connection.kubectl_flags()));
        match self.reporting.output {
            Output::Text => {
                snapshot
                    .blind_spots
                    .iter()
                    .try_for_each(|spot| output::line(format_args!("not seen: {spot}")))?;
                report::print(&report, inventory.webhooks.len())?;
            }
            Output::Json => output::json(&json!({
                "webhooks": inventory.webhooks,
                "findings": report.findings,
                "undecided": report.undecided,
                "notSeen": snapshot.blind_spots,
                "results": results,
            }))?,
        }
        Ok(self.reporting.health(&report))
    }

    /// The changes to bundles in targets of `kind`, by the webhook's index in the inventory.
    async fn watch(
        &self,
        client: &Client,
        inventory: &Inventory,
        kind: TargetKind,
        since: &str,
    ) -> Result<Vec<(usize, BundleWrite)>> {
        let key = |webhook: &Webhook| (webhook.object.reference(), webhook.name.clone());
        let known = inventory.webhooks.iter().enumerate();
        let mut bundles: BTreeMap<_, _> =
            known.map(|(index, w)| (key(w), (index, w.bundle().unwrap_or_default()))).collect();
        let (resource, mut writes) = (target_resource(kind), Vec::new());
        let watching = async {
            let api = Api::<DynamicObject>::all_with(client.clone(), &resource);
            let mut events =
                api.watch(&WatchParams::default(), since).await.map_err(api_error)?.boxed();
            while let Some(event) = events.try_next().await.map_err(api_error)? {
                let object = match event {
                    WatchEvent::Modified(object) => cluster::slim(json!(object), &resource),
                    WatchEvent::Error(status) => anyhow::bail!("{}", status.message),
                    _ => continue,
                };
                for webhook in Webhook::all_in(&object)? {
                    let new = webhook.bundle().unwrap_or_default();
                    let Some((index, old)) =
                        bundles.get_mut(&key(&webhook)).filter(|(_, old)| *old != new)
                    else {
                        continue;
                    };
                    let writer = bundle_writer(&object.value, "")
                        .unwrap_or("a writer that removes it".into());
                    writes.push((
                        *index,
                        BundleWrite {
                            writer,
                            displaces: old.iter().any(|root| !new.contains(root)),
                        },
                    ));
                    *old = new;
                }
            }
            Ok(())
        };
        tokio::time::timeout(self.observe, watching).await.unwrap_or(Ok(()))?;
        Ok(writes)
    }
}
