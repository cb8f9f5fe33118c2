//! `evenkeel drill`.

mod outcome;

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
    /// Objects to write as dry runs. Give one that is changed or denied, so that a skip shows.
    #[arg(long = "sample", required = true, value_name = "FILE")]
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
        self.scenarios.iter().try_for_each(|scenario| scenario.check(&subject))?;
        let rehearsal = Rehearsal::hold(&subject, &objects).await?;
        let context = connection.context_name();
        output::aside(format!("context {context}, at {}", config.cluster_url));
        self.announce(&subject, &rehearsal);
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
        let asked = self.scenarios.len();
        if self.output == Output::Json {
            output::json(&json!({
                "context": context,
                "namespace": subject.namespace(),
                "deployment": subject.deployment.name(),
                "samples": rehearsal.summaries,
                "notSeen": rehearsal.blind_spots,
                "undisturbed": outcome::json(&baseline),
                "scenarios": Vec::from_iter(outcomes.iter().map(outcome::json)),
                "ok": !failed && complete == asked,
            }))?;
        }
        ensure!(!interrupted.is_cancelled(), "interrupted, and all that was changed is put back");
        ensure!(failed || complete == asked, "only {complete} of {asked} scenarios were finished");
        Ok(if failed { Health::Faulty } else { Health::Well })
    }

    fn offer_to_restore(&self, commands: &[Command]) -> Result<()> {
        output::aside("An earlier drill did not put everything back. This one will first:");
        commands.iter().for_each(|it| output::progress(Progress::Command(format!("  {it}"))));
        ensure!(self.yes || confirmed()?, "nothing was changed: answer yes, or run those yourself");
        Ok(())
    }

    fn announce(&self, subject: &Subject, rehearsal: &Rehearsal) {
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
