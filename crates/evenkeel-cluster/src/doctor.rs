//! Gathers the evidence from which a cluster's webhooks are diagnosed.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use evenkeel_core::registration::TargetKind;
use evenkeel_diagnose::{Evidence, Layer, Plan, Request, Stored, Verdict};
use evenkeel_objects::{Inventory, Object, ServiceBackend};
use evenkeel_runtime::api::target_resource;
use futures::future::join_all;
use futures::{StreamExt, TryStreamExt};
use kube::api::{DynamicObject, WatchEvent, WatchParams};
use kube::{Api, Client, Config};
use serde_json::json;
use tokio::time::{sleep, timeout};

use crate::api::api_error;
use crate::probe::{Casualties, Counter, Prober, Reach, Reviews, Survey, requests};
use crate::progress::{Progress, Tell};
use crate::snapshot::{Snapshot, get_secret_metadata, queries, slim};
use crate::stored::Reading;
use crate::{api, stored};

/// How many changes to one kind of target are kept, which is far more than it takes to show a fight.
const MOST_REVISIONS: usize = 2000;

type Revisions = Vec<Arc<Object>>;

/// How to examine a cluster.
#[expect(missing_docs, reason = "named as the command's flags")]
pub struct Doctor {
    pub reach: Reach,
    pub samples: Vec<Object>,
    pub review: bool,
    pub observe: Duration,
    pub read_for: Duration,
}

/// What the doctor saw.
pub struct Examination {
    /// What was read.
    pub inventory: Inventory,
    /// One item for each of the inventory's webhooks.
    pub evidence: Vec<Evidence>,
    /// What the objects of each CRD showed.
    pub stored: Vec<Stored>,
    /// What could not be read or probed.
    pub not_seen: Vec<String>,
    /// Why each sample that got to no webhook did not.
    pub idle_samples: Vec<String>,
}

impl Doctor {
    /// Reads the cluster, probes every webhook, and watches for failed calls.
    pub async fn examine(&self, config: &Config, tell: Tell<'_>) -> Result<Examination> {
        let casualties = Casualties::default();
        let first = self.look(config, &casualties, tell).await?;
        // Probes of pods that were on their way out read like a firewall, or like a crash that we caused.
        let emptied = emptied_servers(config, &first).await.unwrap_or_default();
        if emptied.is_empty() || !casualties.are_among(&emptied) {
            return Ok(first);
        }
        tell(Progress::Note("looking again, since pods were deleted meanwhile".into()));
        self.look(config, &Casualties::default(), tell).await
    }

    async fn look(
        &self,
        config: &Config,
        casualties: &Casualties,
        tell: Tell<'_>,
    ) -> Result<Examination> {
        let client = api::client(config)?;
        let mut snapshot = Snapshot::of_targets(&client, &[]).await?;
        let mut counter = Counter::start(config).await?;
        snapshot.add(&client, queries::for_backends).await?;
        snapshot.add(&client, queries::for_doctor).await?;
        snapshot.add_catalog(&client).await;
        let inventory = snapshot.inventory()?;

        let samples = requests(&self.samples, &inventory, &client)?;
        let prober =
            Prober::new(Some(&client), &inventory, &self.reach, Reviews::Patient, casualties);
        let (mut survey, mut reading) =
            self.survey(&client, &prober, &mut snapshot, &samples).await;
        let mut uncounted = counter.add_to(&mut survey, &prober).await.err();
        // A second look would not show the replica that went down in the first.
        let is_unharmed = casualties.reasons().is_empty();
        if let Some(wait) = time_for_old_calls(&inventory, &survey).filter(|_| is_unharmed) {
            let note = format!("waiting {wait:?}, to tell old failed calls from new ones");
            tell(Progress::Note(note));
            sleep(wait).await;
            counter = Counter::start(config).await?;
            (survey, reading) = self.survey(&client, &prober, &mut snapshot, &samples).await;
            uncounted = counter.add_to(&mut survey, &prober).await.err();
        }
        let uncounted = uncounted.map(|error| format!("{error:#}"));
        add_secrets(&client, &inventory, &mut survey.evidence, &mut snapshot.blind_spots).await;
        let Reading { stored, not_seen } = reading;
        let not_seen =
            snapshot.all_blind_spots(survey.blind_spots().chain(uncounted).chain(not_seen));
        let Survey { evidence, idle_samples, .. } = survey;
        Ok(Examination { inventory, evidence, stored, not_seen, idle_samples })
    }

    /// Probes, and meanwhile watches the targets and reads the custom objects.
    async fn survey(
        &self,
        client: &Client,
        prober: &Prober<'_>,
        snapshot: &mut Snapshot,
        samples: &[Request],
    ) -> (Survey, Reading) {
        let plans = Plan::all(prober.inventory);
        let watches =
            snapshot.revisions.iter().map(|(kind, since)| self.watch(client, *kind, since));
        let probing = Survey::make(prober, client, &plans, samples);
        let crds = Vec::from_iter(prober.inventory.crds.iter().map(Arc::as_ref));
        let has_an_unserved_version = crds.iter().any(|crd| crd.versions().any(|it| !it.is_served));
        let reading = stored::read(client, &crds, has_an_unserved_version, self.read_for);
        let (mut survey, watched, reading) = tokio::join!(probing, join_all(watches), reading);
        let mut revisions = Vec::new();
        for changes in watched {
            match changes.context("cannot watch for contested fields") {
                Ok(changes) => revisions.extend(changes),
                Err(error) => snapshot.blind_spots.push(format!("{error:#}")),
            }
        }
        for (evidence, webhook) in survey.evidence.iter_mut().zip(&prober.inventory.webhooks) {
            let is_its =
                |it: &&Arc<Object>| it.at("/metadata/uid") == webhook.object.at("/metadata/uid");
            evidence.revisions = revisions.iter().filter(is_its).cloned().collect();
            evidence.is_strict = self.review;
            let is_its = |it: &&Stored| webhook.kind == TargetKind::Crd && it.crd == webhook.name;
            let failures = reading.stored.iter().filter(is_its).flat_map(|it| &it.failures);
            // First, since a list's failure may name its object.
            evidence.probes.splice(..0, failures.filter_map(|failure| failure.as_probe(webhook)));
        }
        (survey, reading)
    }

    /// The targets of `kind` after each change.
    async fn watch(&self, client: &Client, kind: TargetKind, since: &str) -> Result<Revisions> {
        let resource = target_resource(kind);
        let mut revisions = Vec::new();
        let watching = async {
            let api = Api::<DynamicObject>::all_with(client.clone(), &resource);
            let mut events =
                api.watch(&WatchParams::default(), since).await.map_err(api_error)?.boxed();
            while let Some(event) = events.try_next().await.map_err(api_error)? {
                match event {
                    WatchEvent::Modified(object) if revisions.len() < MOST_REVISIONS => {
                        revisions.push(slim(json!(object), &resource));
                    }
                    WatchEvent::Error(status) => bail!("{}", status.message),
                    _ => {}
                }
            }
            Ok(())
        };
        // The counts are watched for as long, whatever becomes of this.
        let (watched, ()) = tokio::join!(timeout(self.observe, watching), sleep(self.observe));
        watched.unwrap_or(Ok(()))?;
        Ok(revisions)
    }
}

/// The servers that failed a probe, and whose pods have all been deleted since they were listed.
async fn emptied_servers(config: &Config, seen: &Examination) -> Result<BTreeSet<String>> {
    let mut failed = Vec::new();
    for (webhook, evidence) in seen.inventory.webhooks.iter().zip(&seen.evidence) {
        if evidence.probes.iter().any(|probe| probe.failed_layer > Some(Layer::Endpoints))
            && let Some(backend) = ServiceBackend::of(webhook, &seen.inventory)
        {
            failed.push((webhook.server(), backend.pods(&seen.inventory)));
        }
    }
    failed.retain(|(_, pods)| !pods.is_empty());
    if failed.is_empty() {
        return Ok(BTreeSet::new());
    }

    let client = api::client(config)?;
    let mut snapshot = Snapshot::of_targets(&client, &[]).await?;
    snapshot.add(&client, queries::for_backends).await?;
    snapshot.add(&client, queries::for_doctor).await?;
    ensure!(snapshot.blind_spots.is_empty(), "a pod that was not read may still be there");
    let now = snapshot.inventory()?;
    let stays = |pod: &Object| {
        now.everywhere("Pod").any(|it| {
            it.at("/metadata/uid") == pod.at("/metadata/uid")
                && it.at("/metadata/deletionTimestamp").is_null()
        })
    };
    failed.retain(|(_, pods)| !pods.iter().any(|pod| stays(pod.object)));
    Ok(failed.into_iter().map(|(server, _)| server).collect())
}

/// For each webhook whose certificate is at fault, reads the metadata of the Secrets that its pods mount.
async fn add_secrets(
    client: &Client,
    inventory: &Inventory,
    evidence: &mut [Evidence],
    blind_spots: &mut Vec<String>,
) {
    let mut known = BTreeMap::new();
    let verdicts = Verdict::all(inventory, evidence);
    for ((webhook, evidence), verdict) in inventory.webhooks.iter().zip(evidence).zip(verdicts) {
        let Some(backend) =
            verdict.is_distrusted().then(|| ServiceBackend::of(webhook, inventory)).flatten()
        else {
            continue;
        };
        let namespace = backend.reference.namespace.as_str();
        for name in backend.servers().into_iter().flat_map(|it| it.spec.mounted_secrets()) {
            let secret = match known.entry((namespace, name)) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(place) => {
                    let read = get_secret_metadata(client, namespace, name).await;
                    let read = read.inspect_err(|error| blind_spots.push(format!("{error:#}")));
                    place.insert(read.ok().flatten())
                }
            };
            evidence.secrets.extend(secret.clone());
        }
    }
}

/// How long calls that began before this run may go on failing, if that may be all that was seen.
fn time_for_old_calls(inventory: &Inventory, survey: &Survey) -> Option<Duration> {
    let verdicts = Verdict::all(inventory, &survey.evidence);
    let each = inventory.webhooks.iter().zip(&survey.evidence).zip(&verdicts);
    each.filter_map(|((webhook, evidence), verdict)| verdict.time_for_old_calls(webhook, evidence))
        .max()
}
