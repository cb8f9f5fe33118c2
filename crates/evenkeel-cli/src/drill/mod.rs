//! `evenkeel drill`.

mod outcome;
mod verdict;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use evenkeel_cluster::drill::{Rehearsal, Scenario, Subject};
use evenkeel_cluster::{Progress, drill};
use evenkeel_diagnose::Command;
use serde_json::json;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use self::verdict::{Losses, Run};
use crate::connection::Connection;
use crate::health::Health;
use crate::output::Output;
use crate::terminal::confirmed;
use crate::{files, flags, output};

#[derive(Debug, clap::Args)]
pub(crate) struct Drill {
    /// The Deployment behind the webhooks.
    #[arg(value_name = "deployment/NAME")]
    deployment: String,
    /// Objects to write as dry runs. Give one that is changed or denied, so that a skip shows. The default
    /// is made-up objects.
    #[arg(long = "sample", value_name = "FILE")]
    samples: Vec<PathBuf>,
    /// What to do to it, in this order. A cold start comes last.
    #[arg(long = "scenario", value_parser = scenario_parser(), value_name = "NAME", num_args = 1..)]
    #[arg(value_delimiter = ',', default_values = ["rollout", "evict", "scale"])]
    scenarios: Vec<Scenario>,
    /// The most writes to send in a second.
    #[arg(long, default_value_t = 100, value_parser = clap::value_parser!(u32).range(1..=2000))]
    rate: u32,
    /// The longest that one scenario may take.
    #[arg(long, default_value = "5m", value_parser = at_most_an_hour, value_name = "DURATION")]
    timeout: Duration,
    /// How long to send the load before the first scenario, to show which calls fail in any case.
    #[arg(long, default_value = "10s", value_parser = at_most_an_hour, value_name = "DURATION")]
    undisturbed: Duration,
    /// Compare the result with an earlier run's, as -o json printed it.
    #[arg(long, value_name = "FILE")]
    compare: Option<PathBuf>,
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
        let earlier = self.compare.as_deref().map(Run::read).transpose()?;
        let config = &connection.config().await?;
        let kubectl_flags = &connection.kubectl_flags();
        let Self { rate, timeout, undisturbed, .. } = self;
        let drill = drill::Drill {
            config,
            rate,
            timeout,
            undisturbed,
            kubectl_flags,
            tell: &output::progress,
        };
        let subject = drill.find(&self.deployment, |it| self.offer_to_restore(it)).await?;
        if let Some(Run { deployment, .. }) = &earlier {
            ensure!(
                deployment == subject.deployment.name(),
                "--compare names a run on deployment/{deployment}: give one on this"
            );
        }
        self.scenarios.iter().try_for_each(|scenario| scenario.check(&subject))?;
        let asked = self.scenarios.len();
        let cannot_run = self.set_aside_what_cannot_run(&subject).await?;
        let rehearsal = if self.samples.is_empty() {
            Rehearsal::make_up(&subject).await?
        } else {
            Rehearsal::hold(&subject, &objects).await?
        };
        let context = connection.context_name();
        output::aside(format!("context {context}, at {}", config.cluster_url));
        self.announce(&subject, &rehearsal, &cannot_run);
        ensure!(self.yes || confirmed()?, "nothing was changed: answer yes, or say --yes");

        let interrupted = interruption()?;
        let baseline = drill.run(None, &subject, &rehearsal, &interrupted).await?;
        if self.output == Output::Text {
            outcome::print(&baseline)?;
        }
        // A scenario would be blamed for calls that fail without it.
        let is_sound = baseline.tally.failed() == 0 && !interrupted.is_cancelled();
        let mut outcomes = Vec::new();
        for &scenario in self.scenarios.iter().filter(|_| is_sound) {
            let outcome = drill.run(Some(scenario), &subject, &rehearsal, &interrupted).await?;
            if self.output == Output::Text {
                outcome::print(&outcome)?;
            }
            outcomes.push(outcome);
            // A Deployment that has not recovered is not to be disturbed again.
            if interrupted.is_cancelled() || !subject.is_settled().await {
                break;
            }
        }
        for skipped in &self.scenarios[outcomes.len()..] {
            output::aside(format!("{skipped} was not run"));
        }
        let failed = outcomes.iter().chain([&baseline]).any(|outcome| outcome.tally.failed() > 0);
        let complete = outcomes.iter().filter(|outcome| outcome.unfinished.is_none()).count();
        let run = Run {
            deployment: subject.deployment.name().into(),
            scenarios: outcomes.iter().filter_map(Losses::of).collect(),
        };
        let verdict = if baseline.tally.failed() > 0 {
            "calls fail with nothing disturbed, so no scenario was run".into()
        } else {
            run.verdict(asked, subject.has_evenkeel(), earlier.as_ref())
        };
        if self.output == Output::Text {
            earlier
                .iter()
                .flat_map(|earlier| run.compared_with(earlier))
                .try_for_each(output::line)?;
            output::line(format_args!("verdict: {verdict}"))?;
        } else {
            output::json(&json!({
                "context": context,
                "namespace": subject.namespace(),
                "deployment": subject.deployment.name(),
                "samples": rehearsal.summaries,
                "notSeen": rehearsal.blind_spots,
                "undisturbed": outcome::json(&baseline),
                "scenarios": Vec::from_iter(outcomes.iter().map(outcome::json)),
                "cannotRun": cannot_run,
                "verdict": verdict,
                "ok": !failed && complete == asked,
            }))?;
        }
        ensure!(!interrupted.is_cancelled(), "interrupted, and all that was changed is put back");
        ensure!(failed || complete == asked, "only {complete} of {asked} scenarios were finished");
        Ok(if failed { Health::Faulty } else { Health::Well })
    }

    /// Returns each such scenario, with the reason.
    async fn set_aside_what_cannot_run(&mut self, subject: &Subject) -> Result<Vec<String>> {
        let mut cannot_run = Vec::new();
        for scenario in std::mem::take(&mut self.scenarios) {
            match scenario.obstacle(subject).await {
                Some(why) => cannot_run.push(format!("{scenario} cannot run, since {why}")),
                None => self.scenarios.push(scenario),
            }
        }
        ensure!(!self.scenarios.is_empty(), "{}", cannot_run.join("; "));
        Ok(cannot_run)
    }

    fn offer_to_restore(&self, commands: &[Command]) -> Result<()> {
        output::aside("An earlier drill did not put everything back. This one will first:");
        commands.iter().for_each(|it| output::progress(Progress::Command(format!("  {it}"))));
        ensure!(self.yes || confirmed()?, "nothing was changed: answer yes, or run those yourself");
        Ok(())
    }

    fn announce(&self, subject: &Subject, rehearsal: &Rehearsal, cannot_run: &[String]) {
        output::aside(format!("{} in {}", subject.deployment.reference(), subject.namespace()));
        rehearsal.summaries.iter().for_each(|summary| output::aside(format!("  {summary}")));
        rehearsal.blind_spots.iter().for_each(|spot| output::aside(format!("  not seen: {spot}")));
        output::aside(format!(
            "Under at most {} dry-run writes a second, for at most {:?} each, the drill will:",
            self.rate, self.timeout
        ));
        output::aside(format!(
            "  first: disturb nothing for {:?}, and stop if a call fails",
            self.undisturbed
        ));
        for scenario in &self.scenarios {
            output::aside(format!("  {scenario}: {}", scenario.plan()));
        }
        cannot_run.iter().for_each(output::aside);
        output::aside("Whatever fails for the drill's writes fails for real ones too.");
    }
}

fn scenario_parser() -> impl TypedValueParser<Value = Scenario> {
    PossibleValuesParser::new(Scenario::NAMES).try_map(|name| serde_json::from_value(name.into()))
}

/// From here on a signal only cancels the token, so that nothing cuts the restoring short.
fn interruption() -> Result<CancellationToken> {
    let token = CancellationToken::new();
    for kind in [SignalKind::interrupt(), SignalKind::terminate(), SignalKind::hangup()] {
        let mut signal = signal(kind)?;
        let token = token.clone();
        tokio::spawn(async move {
            signal.recv().await;
            token.cancel();
        });
    }
    Ok(token)
}

fn at_most_an_hour(text: &str) -> Result<Duration> {
    let duration = flags::duration(text)?;
    ensure!(duration <= Duration::from_secs(3600), "expected at most 1h");
    Ok(duration)
}
