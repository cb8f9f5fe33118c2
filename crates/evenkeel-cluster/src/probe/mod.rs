//! Calls webhooks, from here and through the API server. The doctor and the monitor do so too.

mod aftermath;
mod dial;
mod endpoints;
mod exchange;
mod pacing;
mod prober;
mod reach;
mod replicas;
mod single;
mod survey;
mod through_api;
mod verifier;

use std::time::Duration;

use anyhow::{Result, bail, ensure};
use evenkeel_core::pki::Bundle;
use evenkeel_core::registration::TargetKind;
use evenkeel_diagnose::{Evidence, Plan, Probed, Route, Symptom, Verdict};
use evenkeel_objects::{Inventory, Object, Source, Webhook};
use kube::{Client, Config};
use tokio::time::{Instant, sleep_until};

pub(crate) use self::pacing::Casualties;
use self::prober::add_note;
pub(crate) use self::prober::{Prober, Reviews};
pub use self::reach::Reach;
pub use self::replicas::Replicas;
pub(crate) use self::survey::{Counter, Survey, requests, resource_of};
use crate::api;
use crate::progress::{Progress, Tell};
use crate::snapshot::{Named, Snapshot, queries};

pub(crate) const POLL: Duration = Duration::from_millis(500);

/// The results of probing each webhook once.
type Round = Result<Vec<Probed>>;

/// Probes until all is well, or the `deadline` has passed.
#[expect(missing_docs, reason = "named as the command's flags")]
pub struct Probe {
    pub targets: Vec<Named>,
    pub samples: Vec<Object>,
    pub review: bool,
    pub dry_runs: bool,
    pub reach: Reach,
    pub deadline: Instant,
}

impl Probe {
    /// Probes the webhooks of the targets, or with none named, all of a cluster's.
    pub async fn cluster(&self, config: &Config, tell: Tell<'_>) -> Round {
        let client = api::client(config)?;
        self.repeat(async |casualties| self.round(config, &client, casualties).await, tell).await
    }

    /// Probes a URL that no cluster registers.
    pub async fn url(&self, url: &str, roots: Option<Bundle>, tell: Tell<'_>) -> Round {
        let inventory = Inventory::new([], Source::Files)?;
        let reviews = Reviews::brief_if(self.review);
        let round = async |casualties: &Casualties| {
            let prober = Prober::new(None, &inventory, &self.reach, reviews, casualties);
            Ok(vec![prober.url(url, roots.clone()).await])
        };
        self.repeat(round, tell).await
    }

    /// The first round in which all is well, or else the one that ends after the deadline.
    async fn repeat(&self, round: impl AsyncFn(&Casualties) -> Round, tell: Tell<'_>) -> Round {
        let casualties = Casualties::default();
        loop {
            let round = round(&casualties).await;
            let cause = match round.as_ref().map(|results| results.iter().find(|it| !it.ok)) {
                Ok(None) => return round,
                Ok(Some(failure)) => failure.cause.clone().unwrap_or_default(),
                Err(error) => format!("{error:#}"),
            };
            // After a casualty a later round would pass, since it would leave that server alone.
            if Instant::now() >= self.deadline || !casualties.reasons().is_empty() {
                return round;
            }
            tell(Progress::Waiting(format!("waiting: {cause}")));
            sleep_until(self.deadline.min(Instant::now() + POLL)).await;
        }
    }

    async fn round(&self, config: &Config, client: &Client, casualties: &Casualties) -> Round {
        let mut snapshot = Snapshot::of_targets(client, &self.targets).await?;
        let unlisted = std::mem::take(&mut snapshot.blind_spots).into_iter();
        let unlisted = unlisted
            .map(|cause| Probed { target: "cluster".into(), ..Probed::default() }.skipped(cause));
        snapshot.add(client, queries::for_probes).await?;
        if self.review && !self.targets.is_empty() {
            snapshot.add_crds_beside(client, &self.targets).await?;
        }
        let makes_dry_runs = self.dry_runs || !self.samples.is_empty();
        if self.review || makes_dry_runs {
            snapshot.add(client, |_| queries::namespaces()).await?;
        }
        let mut counter = None;
        if makes_dry_runs {
            snapshot.add_catalog(client).await;
            counter = Some(Counter::start(config).await?);
        }
        let inventory = snapshot.inventory()?;
        ensure!(
            self.targets.is_empty() || !inventory.webhooks.is_empty(),
            "what was named has no webhook"
        );
        let plans = if self.dry_runs { Plan::all(&inventory) } else { Plan::reads(&inventory) };
        let samples = requests(&self.samples, &inventory, client)?;
        let reviews = Reviews::brief_if(self.review);
        let prober = Prober::new(Some(client), &inventory, &self.reach, reviews, casualties);
        let mut survey = Survey::make(&prober, client, &plans, &samples).await;
        if let Some(counter) = &mut counter {
            // Without them, a result says that it proves nothing.
            _ = counter.add_to(&mut survey, &prober).await;
        }
        if let Some(idle) = survey.idle_samples.first() {
            bail!("{idle}");
        }
        let verdicts = Verdict::all(&inventory, &survey.evidence);
        let each = inventory.webhooks.iter().zip(survey.evidence).zip(verdicts);
        let probed =
            each.flat_map(|((it, seen), verdict)| results(it, seen, verdict, self.dry_runs));
        Ok(probed.chain(unlisted).collect())
    }
}

/// The probes of one webhook, each as the verdict has it.
fn results(webhook: &Webhook, evidence: Evidence, verdict: Verdict, dry_runs: bool) -> Vec<Probed> {
    let Evidence { probes: mut results, misses, .. } = evidence;
    results.retain(|result| !result.unready);
    let counted = verdict.failure.filter(|it| it.route == Route::ApiServer);
    for result in &mut results {
        let is_its =
            |other: &Probed| other.endpoint == result.endpoint && other.route == result.route;
        let is_outranked = verdict.api_server_passes && verdict.set_aside.iter().any(is_its);
        if let Some(failure) = counted.as_ref().filter(|_| result.is_inconclusive) {
            *result = Probed { endpoint: result.endpoint.take(), ..failure.clone() };
        } else if result.is_inconclusive && verdict.api_server_passes {
            result.is_inconclusive = false;
            result.note = None;
        } else if is_outranked {
            let cause = result.cause.take().unwrap_or_default();
            result.note = Some(format!("the API server gets through, although here {cause}"));
            result.ok = true;
            result.failed_layer = None;
        } else if result.symptom == Symptom::WantsClient && verdict.set_aside.iter().any(is_its) {
            // The API server may well have the certificate that we lack.
            result.failed_layer = None;
            result.note = Some("give one with --client-cert, or test through --sample".into());
        }
    }
    let is_untested = results.iter().all(|it| it.route != Route::ApiServer);
    let miss = misses.first().filter(|_| is_untested);
    match (miss, results.first_mut()) {
        // They are made where they can be, so one that cannot be is no reason to wait.
        (Some(miss), Some(first)) if dry_runs => {
            add_note(first, &format!("no dry run got to it, since {miss}"));
        }
        (Some(miss), _) if webhook.kind == TargetKind::Crd => {
            results.push(Probed::blank(webhook, Route::ApiServer).skipped(miss));
        }
        _ => {}
    }
    results
}
