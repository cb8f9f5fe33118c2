//! `evenkeel drill`: disturbs a webhook's Deployment under load, and counts what fails.

mod advice;
mod certificate;
mod fail_open;
mod journal;
mod outcome;
mod place;
mod rehearsal;
mod scenario;
mod subject;
mod undo;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use kube::Config;
use serde_json::json;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;
use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;

use self::journal::Journal;
use self::outcome::Outcome;
use self::rehearsal::Rehearsal;
use self::scenario::Scenario;
use self::subject::Subject;
use self::undo::Undo;
use crate::connection::Connection;
use crate::health::Health;
use crate::load::{Load, Pace, Tally};
use crate::output::Output;
use crate::terminal::confirmed;
use crate::{connection, files, output};

/// They send in step, so that the API server keeps connections to several replicas.
const WORKERS: u32 = 16;

/// How long calls must pass after an event before it counts as over.
const CALM: Duration = Duration::from_secs(2);

#[derive(Debug, clap::Args)]
pub(crate) struct Drill {
    /// The Deployment behind the webhooks.
    #[arg(value_name = "deployment/NAME")]
    deployment: String,
    /// Objects to write as dry runs. Give one that is changed or denied, so that a skip shows.
    #[arg(long = "sample", required = true, value_name = "FILE")]
    samples: Vec<PathBuf>,
    /// What to do to it, in this order. A cold start comes last.
    #[arg(long = "scenario", value_enum, value_name = "NAME", num_args = 1..)]
    #[arg(value_delimiter = ',', default_values = ["rollout", "evict", "scale"])]
    scenarios: Vec<Scenario>,
    /// The most writes to send in a second.
    #[arg(long, default_value_t = 100, value_parser = clap::value_parser!(u32).range(1..=2000))]
    rate: u32,
    /// The longest that one scenario may take.
    #[arg(long, default_value = "5m", value_parser = at_most_an_hour, value_name = "DURATION")]
    timeout: Duration,
    /// Do not ask first.
    #[arg(long, short)]
    yes: bool,
    /// How to print the result.
    #[arg(long, short, value_enum, default_value = "text")]
    output: Output,
}

impl Drill {
    pub async fn execute(mut self, connection: &Connection) -> Result<Health> {
        self.scenarios = Scenario::in_order(self.scenarios);
        let objects = files::read_manifests(&self.samples)?;
        let config = connection.config().await?;
        let find =
            async || Subject::find(connection::client(config.clone())?, &self.deployment).await;
        let (mut subject, flags) = (find().await?, connection.kubectl_flags());
        let journal = Journal::of(&subject);
        if self.finish_earlier_run(&subject, Undo::new(&subject, &flags, &journal)).await? {
            subject = find().await?;
        }
        for scenario in &self.scenarios {
            scenario.check(&subject)?;
        }
        let rehearsal = Rehearsal::hold(&subject, &objects).await?;
        let context = connection.context_name();
        self.announce(&context, &config, &subject, &rehearsal);
        ensure!(self.yes || confirmed()?, "nothing was changed: answer yes, or say --yes");

        let (interrupted, mut outcomes) = (interruption()?, Vec::new());
        for &scenario in &self.scenarios {
            let undo = Undo::new(&subject, &flags, &journal);
            let outcome =
                self.run(scenario, &config, &subject, &rehearsal, undo, &interrupted).await?;
            if self.output == Output::Text {
                outcome.print()?;
            }
            outcomes.push(outcome);
            // A Deployment that has not recovered is not to be disturbed again.
            if interrupted.is_cancelled() || !subject.is_settled().await.unwrap_or(false) {
                break;
            }
        }
        for skipped in &self.scenarios[outcomes.len()..] {
            output::aside(format!("{skipped} was not run"));
        }
        let failed = outcomes.iter().any(|outcome| outcome.failed > 0);
        let complete = outcomes.iter().filter(|outcome| outcome.unfinished.is_none()).count();
        if self.output == Output::Json {
            output::json(&json!({
                "context": context,
                "namespace": subject.namespace(),
                "deployment": subject.deployment.name(),
                "samples": rehearsal.summaries,
                "notSeen": rehearsal.blind_spots,
                "scenarios": outcomes,
                "ok": !failed && complete == self.scenarios.len(),
            }))?;
        }
        let asked = self.scenarios.len();
        ensure!(!interrupted.is_cancelled(), "interrupted, and all that was changed is put back");
        ensure!(failed || complete == asked, "only {complete} of {asked} scenarios were finished");
        Ok(if failed { Health::Faulty } else { Health::Well })
    }

    /// Offers to put back what a drill that was killed has left, and says whether there was any.
    async fn finish_earlier_run(&self, subject: &Subject, mut undo: Undo<'_>) -> Result<bool> {
        let commands = undo.resume().await?;
        if commands.is_empty() {
            return Ok(false);
        }
        output::aside("An earlier drill did not put everything back. This one will first:");
        commands.iter().for_each(|command| output::aside_whole(format_args!("  {command}")));
        ensure!(self.yes || confirmed()?, "nothing was changed: answer yes, or run those yourself");
        undo.run().await?;
        let recovered = timeout(self.timeout, subject.settled()).await;
        recovered.ok().context("all is put back, but the pods have not recovered: look at them")?;
        Ok(true)
    }

    fn announce(&self, context: &str, config: &Config, subject: &Subject, rehearsal: &Rehearsal) {
        output::aside(format!("context {context}, at {}", config.cluster_url));
        output::aside(format!("{} in {}", subject.deployment.reference(), subject.namespace()));
        rehearsal.summaries.iter().for_each(|summary| output::aside(format!("  {summary}")));
        rehearsal.blind_spots.iter().for_each(|spot| output::aside(format!("  not seen: {spot}")));
        output::aside(format!(
            "Under at most {} dry-run writes a second, for at most {:?} each, the drill will:",
            self.rate, self.timeout
        ));
        for scenario in &self.scenarios {
            output::aside(format!("  {scenario}: {}", scenario.plan()));
        }
        output::aside("Whatever fails for the drill's writes fails for real ones too.");
    }

    async fn run(
        &self,
        scenario: Scenario,
        config: &Config,
        subject: &Subject,
        rehearsal: &Rehearsal,
        mut undo: Undo<'_>,
        interrupted: &CancellationToken,
    ) -> Result<Outcome> {
        let pace = Pace {
            pause: Duration::from_secs(WORKERS.into()) / self.rate,
            max_calls: u64::MAX,
            max_time: self.timeout,
            ..Pace::flat_out(WORKERS as usize)
        };
        let failed_open = rehearsal.witness.read(subject).await;
        let load = Load::start(std::slice::from_ref(config), rehearsal.samples.clone(), pace)?;
        let mut progress = load.progress();
        let event = async {
            subject.settled().await;
            _ = progress.wait_for(|tally| tally.sent >= WORKERS.min(self.rate).into()).await;
            scenario.run(subject, &mut undo).await?;
            calm(&mut progress).await;
            anyhow::Ok(())
        };
        let mut unfinished =
            match interrupted.run_until_cancelled(timeout(self.timeout, event)).await {
                Some(Ok(result)) => result.err().map(|error| format!("{error:#}")),
                Some(Err(_)) => Some(format!(
                    "the pods or the calls had not recovered after {:?}: look at them, or raise \
                 --timeout",
                    self.timeout
                )),
                None => Some("it was interrupted".into()),
            };
        let (mut tally, restored) = tokio::join!(load.stop(), undo.run());
        restored?;
        match rehearsal.witness.since(subject, failed_open).await {
            Some(count) => tally.add_failed_open(count),
            None => _ = unfinished.get_or_insert(
                "calls that failed open could not be counted, since /metrics did not come from \
                 the same API server twice: run it again"
                    .into(),
            ),
        }
        Ok(Outcome::new(scenario, &tally, advice::after(scenario, &tally, subject), unfinished))
    }
}

/// Waits until calls have been passing for a while.
async fn calm(progress: &mut watch::Receiver<Tally>) {
    let (mut failed, mut since) = (progress.borrow().failed(), Instant::now());
    while progress.changed().await.is_ok() {
        if std::mem::replace(&mut failed, progress.borrow().failed()) != failed {
            since = Instant::now();
        } else if since.elapsed() >= CALM {
            return;
        }
    }
}

/// From here on a signal only cancels the token, so that nothing cuts the restoring short.
fn interruption() -> Result<CancellationToken> {
    let token = CancellationToken::new();
    for kind in [SignalKind::interrupt(), SignalKind::terminate(), SignalKind::hangup()] {
        let (mut signal, token) = (signal(kind)?, token.clone());
        tokio::spawn(async move {
            signal.recv().await;
            token.cancel();
        });
    }
    Ok(token)
}

fn at_most_an_hour(text: &str) -> Result<Duration> {
    let duration = crate::flags::duration(text)?;
    anyhow::ensure!(duration <= Duration::from_secs(3600), "expected at most 1h");
    Ok(duration)
}
