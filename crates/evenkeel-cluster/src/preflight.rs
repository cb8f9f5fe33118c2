//! Gathers what a release is compared with. It only reads.

use std::time::Duration;

use anyhow::{Result, ensure};
use evenkeel_diagnose::{Dial, Layer, Probed, Release, Symptom, Upgrade};
use futures::future::join_all;
use kube::Client;
use tokio::time::timeout;

use crate::api::api_error;
use crate::probe::{Casualties, Prober, Reach, Reviews, Survey};
use crate::snapshot::{Snapshot, escape, queries};
use crate::stored;

/// How to compare.
#[expect(missing_docs, reason = "named as the command's flags")]
pub struct Preflight {
    pub reach: Reach,
    pub read_for: Duration,
}

impl Preflight {
    /// The cluster before and after `release`, and what could not be read of it.
    pub async fn compare(
        &self,
        client: &Client,
        release: &Release,
    ) -> Result<(Upgrade, Vec<String>)> {
        let mut snapshot = Snapshot::of_targets(client, &[]).await?;
        ensure!(
            snapshot.blind_spots.is_empty(),
            "{}. Without that, an upgrade would pass for a first install",
            snapshot.blind_spots.join("; ")
        );
        snapshot.add_catalog(client).await;
        let upgrade = |snapshot: &Snapshot| -> Result<Upgrade> {
            Ok(Upgrade::new(
                snapshot.inventory()?,
                snapshot.objects(),
                release,
                jiff::Timestamp::now(),
            )?)
        };
        // What the second round asks for follows from what the first has found.
        for _ in 0..2 {
            let next = upgrade(&snapshot)?.next;
            snapshot.add(client, |live| queries::for_preflight(live, &next)).await?;
        }
        let mut upgrade = upgrade(&snapshot)?;

        let mut probed = upgrade.live.clone();
        probed.webhooks = upgrade.webhooks_to_probe();
        let prober =
            Prober::new(Some(client), &probed, &self.reach, Reviews::None, &Casualties::default());
        let dials = upgrade.ports_to_dial().into_iter().map(async |dial| {
            let is_reached = self.reaches(client, &dial).await;
            Some((dial, is_reached?))
        });
        let crds = upgrade.crds_to_read();
        let (survey, reading, dials) = tokio::join!(
            Survey::make(&prober, client, &[], &[]),
            stored::read(client, &crds, upgrade.loses_a_version(), self.read_for),
            join_all(dials),
        );
        let not_seen = snapshot.all_blind_spots(survey.blind_spots().chain(reading.not_seen));
        for (webhook, evidence) in probed.webhooks.iter().zip(survey.evidence) {
            let is_certain = |it: &&Probed| {
                it.symptom == Symptom::Distrusted
                    || it.failed_layer.is_some_and(|it| it <= Layer::Endpoints)
            };
            if let Some(cause) =
                evidence.probes.iter().find(is_certain).and_then(|it| it.cause.clone())
            {
                upgrade.seen.faults.insert((webhook.target(), webhook.name.clone()), cause);
            }
            let served =
                evidence.probes.into_iter().filter(|it| !it.unready && !it.chain.is_empty());
            upgrade.seen.chains.insert(webhook.server(), served.map(|probe| probe.chain).collect());
        }
        upgrade.seen.stored = reading.stored;
        upgrade.seen.dials = dials.into_iter().flatten().collect();
        Ok((upgrade, not_seen))
    }

    /// A refused connection has got through. Silence counts only if the present port does answer.
    async fn reaches(&self, client: &Client, dial: &Dial) -> Option<bool> {
        let is_answered = async |port: u16| {
            let path = format!(
                "/api/v1/namespaces/{}/pods/{}:{port}/proxy/",
                escape(&dial.namespace),
                escape(&dial.pod)
            );
            let request = http::Request::get(path).body(Vec::new()).ok()?;
            let said = match timeout(self.reach.timeout, client.request_text(request)).await {
                Err(_) => return Some(false),
                Ok(Ok(_)) => return Some(true),
                Ok(Err(kube::Error::Api(status))) if [401, 403].contains(&status.code) => {
                    return None;
                }
                Ok(Err(error)) => api_error(error).to_string(),
            };
            let has = |words: &[&str]| words.iter().any(|word| said.contains(word));
            let is_unknown = has(&["Address is not allowed", "No agent available", "cannot reach"]);
            (!is_unknown).then(|| !has(&["i/o timeout", "no route to host"]))
        };
        match is_answered(dial.new_port).await? {
            true => Some(true),
            false => is_answered(dial.old_port).await?.then_some(false),
        }
    }
}
