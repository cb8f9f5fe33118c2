//! `evenkeel probe`, and the probing that `doctor` and `monitor` share with it.

mod aftermath;
mod dial;
mod endpoints;
mod exchange;
mod flags;
mod pacing;
mod prober;
mod replicas;
mod survey;
mod through_api;
mod verifier;

use std::io::IsTerminal;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use evenkeel_core::registration::TargetKind;
use evenkeel_diagnose::{Evidence, Plan, Probed, Route, Symptom, Verdict};
use evenkeel_objects::{Object, Webhook};
use serde_json::json;
use tokio::time::{Instant, sleep_until};

pub(crate) use self::flags::{Reach, Samples, requests, roots_in};
pub(crate) use self::pacing::Casualties;
pub(crate) use self::prober::{Prober, Reviews};
pub(crate) use self::replicas::Replicas;
pub(crate) use self::survey::{Counter, Survey};
use crate::cluster::{Named, Snapshot, queries};
use crate::connection::Connection;
use crate::health::Health;
use crate::output;
use crate::output::{Output, Tone, counted};

pub(crate) const POLL: Duration = Duration::from_millis(500);

#[derive(Debug, clap::Args)]
pub(crate) struct Probe {
    /// Configurations or CRDs, such as validating/NAME, mutating/NAME or crd/NAME. The default is
    /// all.
    #[arg(value_name = "KIND/NAME")]
    targets: Vec<Named>,
    /// Probe this URL, with no cluster.
    #[arg(long, conflicts_with_all = ["targets", "sample"])]
    url: Option<String>,
    /// The CAs to trust for --url, in PEM, in place of the system's.
    #[arg(long, requires = "url", value_name = "FILE")]
    ca_file: Option<PathBuf>,
    /// Also send a dry-run review to each webhook that declares no side effects.
    #[arg(long)]
    review: bool,
    /// Also have the API server call each webhook, in a dry run of a made-up object, where you may
    /// create one.
    #[arg(long, conflicts_with = "url")]
    dry_runs: bool,
    /// Probe again until all is well, for at most this long.
    #[arg(long, value_parser = crate::flags::duration, value_name = "DURATION")]
    wait: Option<Duration>,
    #[command(flatten)]
    reach: Reach,
    #[command(flatten)]
    samples: Samples,
    /// How to print the result.
    #[arg(long, short, value_enum, default_value = "text")]
    output: Output,
}

impl Probe {
    /// The probe that tells whether an install of `targets` is done.
    pub fn of_install(targets: Vec<Named>) -> Self {
        Self {
            targets,
            url: None,
            ca_file: None,
            review: false,
            dry_runs: true,
            wait: None,
            reach: Reach::default(),
            samples: Samples::default(),
            output: Output::Text,
        }
    }

    pub async fn execute(self, connection: &Connection) -> Result<Health> {
        let deadline = Instant::now() + self.wait.unwrap_or_default();
        let results = self.repeat_until(connection, deadline).await?;
        match self.output {
            Output::Text => print(&results)?,
            Output::Json => output::json(&json!({"results": results}))?,
        }
        if results.iter().any(|result| result.failed_layer.is_some()) {
            return Ok(Health::Faulty);
        }
        if let Some(cause) = results.iter().find_map(|result| result.cause.as_ref()) {
            bail!("not everything could be probed: {cause}");
        }
        Ok(Health::Well)
    }

    /// The first round in which all is well, or else the one that ends after `deadline`.
    pub async fn repeat_until(
        &self,
        connection: &Connection,
        deadline: Instant,
    ) -> Result<Vec<Probed>> {
        let (roots, samples) =
            (self.ca_file.as_deref().map(roots_in).transpose()?, self.samples.read()?);
        let client = if self.url.is_none() { Some(connection.client().await?) } else { None };
        let (reviews, casualties) = (Reviews::brief_if(self.review), Casualties::default());
        loop {
            let prober = Prober::new(client.clone(), &self.reach, reviews, &casualties);
            let round = match (&self.url, &client) {
                (None, Some(client)) => self.round(&prober, connection, client, &samples).await,
                (url, _) => {
                    Ok(vec![prober.url(url.as_deref().unwrap_or_default(), roots.clone()).await])
                }
            };
            let waiting = match &round {
                Ok(results) => results
                    .iter()
                    .find(|result| !result.ok)
                    .map(|result| result.cause.clone().unwrap_or_default()),
                Err(error) => Some(format!("{error:#}")),
            };
            // A later round would pass, since it would leave that server alone.
            let may_wait = Instant::now() < deadline && casualties.reasons().is_empty();
            let Some(cause) = waiting.filter(|_| may_wait) else { return round };
            if std::io::stderr().is_terminal() {
                output::aside(format_args!("waiting: {cause}"));
            }
            sleep_until(deadline.min(Instant::now() + POLL)).await;
        }
    }

    async fn round(
        &self,
        prober: &Prober,
        connection: &Connection,
        client: &kube::Client,
        samples: &[Object],
    ) -> Result<Vec<Probed>> {
        let mut snapshot = Snapshot::of_targets(client, &self.targets).await?;
        let unlisted = std::mem::take(&mut snapshot.blind_spots).into_iter();
        let unlisted = unlisted
            .map(|cause| Probed { target: "cluster".into(), ..Probed::default() }.skipped(cause));
        snapshot.add(client, queries::for_probes).await?;
        if self.review && !self.targets.is_empty() {
            snapshot.add_crds_beside(client, &self.targets).await?;
        }
        let makes_dry_runs = self.dry_runs || !samples.is_empty();
        if self.review || makes_dry_runs {
            snapshot.add(client, |_| queries::namespaces()).await?;
        }
        let mut counter = None;
        if makes_dry_runs {
            snapshot.add_catalog(client).await;
            counter = Some(Counter::start(connection.client().await?).await);
        }
        let inventory = snapshot.inventory()?;
        ensure!(
            self.targets.is_empty() || !inventory.webhooks.is_empty(),
            "what was named has no webhook"
        );
        let plans = if self.dry_runs { Plan::all(&inventory) } else { Plan::reads(&inventory) };
        let samples = requests(samples, &inventory, client)?;
        let mut survey = Survey::make(prober, client, &inventory, &plans, &samples).await;
        if let Some(counter) = &mut counter {
            // Without them, a result says that it proves nothing.
            _ = counter.add_to(&mut survey, prober, &inventory).await;
        }
        let verdicts = Verdict::all(&inventory, &survey.evidence);
        let each = inventory.webhooks.iter().zip(survey.evidence).zip(verdicts);
        let results = Vec::from_iter(
            each.flat_map(|((it, seen), verdict)| results(it, seen, verdict, self.dry_runs)),
        );
        if let Some(idle) = survey.idle_samples.first() {
            bail!("{idle}");
        }
        Ok(results.into_iter().chain(unlisted).collect())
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
            (result.is_inconclusive, result.note) = (false, None);
        } else if is_outranked {
            let cause = result.cause.take().unwrap_or_default();
            result.note = Some(format!("the API server gets through, although here {cause}"));
            (result.ok, result.failed_layer) = (true, None);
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
            let note = format!("no dry run got to it, since {miss}");
            first.note =
                Some(first.note.take().map_or(note.clone(), |own| format!("{own}; {note}")));
        }
        (Some(miss), _) if webhook.kind == TargetKind::Crd => {
            results.push(Probed::blank(webhook, Route::ApiServer).skipped(miss));
        }
        _ => {}
    }
    results
}

fn print(results: &[Probed]) -> std::io::Result<()> {
    for result in results {
        let name =
            result.webhook.iter().filter(|name| !result.target.ends_with(&format!("/{name}")));
        let endpoint = result.endpoint.iter().filter(|endpoint| **endpoint != result.target);
        let subject: Vec<&str> =
            [&result.target].into_iter().chain(name).chain(endpoint).map(String::as_str).collect();
        let subject = format!("{} ({})", subject.join(" "), result.route);
        match (result.ok, result.failed_layer) {
            (true, _) => output::headline(Tone::Good, "ok  ", subject)?,
            (false, Some(layer)) => {
                output::headline(Tone::Bad, "FAIL", format_args!("{subject} at {layer}"))?
            }
            (false, None) => output::headline(Tone::Doubtful, "skip", subject)?,
        }
        result
            .cause
            .iter()
            .chain(&result.note)
            .try_for_each(|text| output::line(format_args!("     {text}")))?;
    }
    let failed = results.iter().filter(|result| result.failed_layer.is_some()).count();
    output::line(format_args!("{}, {failed} failed", counted(results.len(), "probe")))?;
    let own_route = |result: &Probed| {
        results
            .iter()
            .any(|other| other.route == Route::ApiServer && other.webhook == result.webhook)
    };
    if failed == 0 && results.iter().any(|result| result.webhook.is_some() && !own_route(result)) {
        output::aside(
            "Only the api-server route shows that the API server gets through. \
             --dry-runs or --sample FILE tests it for admission.",
        );
    }
    Ok(())
}
