//! `evenkeel doctor`.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use evenkeel_core::registration::TargetKind;
use evenkeel_diagnose::{Plan, Request, Verdict};
use evenkeel_objects::{Inventory, Object};
use evenkeel_runtime::api::target_resource;
use futures::future::join_all;
use futures::{StreamExt, TryStreamExt};
use kube::api::{DynamicObject, WatchEvent, WatchParams};
use kube::{Api, Client};
use serde_json::json;

use crate::cluster::{Snapshot, queries};
use crate::connection::{Connection, api_error};
use crate::health::Health;
use crate::output::Output;
use crate::probe::{Casualties, Counter, Prober, Reach, Reviews, Samples, Survey};
use crate::report::Reporting;
use crate::{cluster, output, probe, report};

/// How many changes to one kind of target are kept, which is far more than it takes to show a fight.
const MOST_REVISIONS: usize = 2000;

#[derive(Debug, clap::Args)]
pub(crate) struct Doctor {
    #[command(flatten)]
    reach: Reach,
    #[command(flatten)]
    samples: Samples,
    /// Count it as a fault if a handler fails on a made-up object, even where no call of the API
    /// server's shows that.
    #[arg(long)]
    review: bool,
    /// How long to watch for failed calls, and for writers that fight over a field.
    #[arg(long, default_value = "2s", value_parser = crate::flags::duration, value_name = "DURATION")]
    observe: Duration,
    #[command(flatten)]
    reporting: Reporting,
    /// How to print the result.
    #[arg(long, short, value_enum, default_value = "text")]
    output: Output,
}

impl Doctor {
    pub async fn execute(self, connection: &Connection) -> Result<Health> {
        let (client, samples) = (connection.client().await?, self.samples.read()?);
        let mut snapshot = Snapshot::of_targets(&client, &[]).await?;
        let mut counter = Counter::start(connection.client().await?).await;
        snapshot.add(&client, queries::for_rules).await?;
        snapshot.add(&client, queries::for_doctor).await?;
        snapshot.add_catalog(&client).await;
        let inventory = snapshot.inventory()?;

        let samples = probe::requests(&samples, &inventory, &client)?;
        let casualties = Casualties::default();
        let prober = Prober::new(Some(client.clone()), &self.reach, Reviews::Patient, &casualties);
        let mut survey = self.survey(&client, &prober, &mut snapshot, &inventory, &samples).await;
        let mut uncounted = counter.add_to(&mut survey, &prober, &inventory).await.err();
        // A second look would not show the replica that went down in the first.
        let is_unharmed = casualties.reasons().is_empty();
        if let Some(wait) = time_for_old_calls(&inventory, &survey).filter(|_| is_unharmed) {
            output::aside(format_args!("waiting {wait:?}, to tell old failed calls from new ones"));
            tokio::time::sleep(wait).await;
            let mut counter = Counter::start(connection.client().await?).await;
            survey = self.survey(&client, &prober, &mut snapshot, &inventory, &samples).await;
            uncounted = counter.add_to(&mut survey, &prober, &inventory).await.err();
        }
        let uncounted = uncounted.map(|error| format!("{error:#}"));
        let not_seen = snapshot.all_blind_spots(survey.blind_spots().chain(uncounted));

        let mut report =
            evenkeel_diagnose::diagnose(&inventory, &survey.evidence, jiff::Timestamp::now());
        report.waive(&self.reporting.waive);
        report.findings.iter_mut().for_each(|finding| finding.fix.aim(&connection.kubectl_flags()));
        survey
            .idle_samples
            .iter()
            .for_each(|idle| report.leave_untested(format!("a sample: {idle}"), None));
        match self.output {
            Output::Text => report::print(&report, inventory.webhooks.len(), &not_seen)?,
            Output::Json => {
                let mut json = report::json(&report, &inventory);
                json["earlierFailures"] = json!(report.earlier_failures);
                json["notSeen"] = json!(not_seen);
                json["results"] = json!(Vec::from_iter(survey.results()));
                output::json(&json)?;
            }
        }
        match (self.reporting.health(&report), survey.idle_samples.first()) {
            (Health::Well, Some(idle)) => bail!("{idle}"),
            (health, _) => Ok(health),
        }
    }

    /// Probes, and meanwhile watches the targets.
    async fn survey(
        &self,
        client: &Client,
        prober: &Prober,
        snapshot: &mut Snapshot,
        inventory: &Inventory,
        samples: &[Request],
    ) -> Survey {
        let plans = Plan::all(inventory);
        let watches =
            snapshot.revisions.iter().map(|(kind, since)| self.watch(client, *kind, since));
        let (mut survey, watched) = tokio::join!(
            Survey::make(prober, client, inventory, &plans, samples),
            join_all(watches)
        );
        let mut revisions = Vec::new();
        for changes in watched {
            match changes.context("cannot watch for contested fields") {
                Ok(changes) => revisions.extend(changes),
                Err(error) => snapshot.blind_spots.push(format!("{error:#}")),
            }
        }
        for (evidence, webhook) in survey.evidence.iter_mut().zip(&inventory.webhooks) {
            let is_its =
                |it: &&Arc<Object>| it.at("/metadata/uid") == webhook.object.at("/metadata/uid");
            evidence.revisions = revisions.iter().filter(is_its).cloned().collect();
            evidence.is_strict = self.review;
        }
        survey
    }

    /// The targets of `kind` after each change.
    async fn watch(
        &self,
        client: &Client,
        kind: TargetKind,
        since: &str,
    ) -> Result<Vec<Arc<Object>>> {
        let (resource, mut revisions) = (target_resource(kind), Vec::new());
        let watching = async {
            let api = Api::<DynamicObject>::all_with(client.clone(), &resource);
            let mut events =
                api.watch(&WatchParams::default(), since).await.map_err(api_error)?.boxed();
            while let Some(event) = events.try_next().await.map_err(api_error)? {
                match event {
                    WatchEvent::Modified(object) if revisions.len() < MOST_REVISIONS => {
                        revisions.push(cluster::slim(json!(object), &resource));
                    }
                    WatchEvent::Error(status) => bail!("{}", status.message),
                    _ => {}
                }
            }
            Ok(())
        };
        // The counts are watched for as long, whatever becomes of this.
        let (watched, ()) = tokio::join!(
            tokio::time::timeout(self.observe, watching),
            tokio::time::sleep(self.observe)
        );
        watched.unwrap_or(Ok(()))?;
        Ok(revisions)
    }
}

/// How long calls that began before this run may go on failing, if that may be all that was seen.
fn time_for_old_calls(inventory: &Inventory, survey: &Survey) -> Option<Duration> {
    let verdicts = Verdict::all(inventory, &survey.evidence);
    let each = inventory.webhooks.iter().zip(&survey.evidence).zip(&verdicts);
    each.filter_map(|((webhook, evidence), verdict)| verdict.time_for_old_calls(webhook, evidence))
        .max()
}
