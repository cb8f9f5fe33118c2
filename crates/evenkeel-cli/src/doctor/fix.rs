//! `evenkeel doctor --fix`: applies one cure after another, until the outage is over.

use std::time::Duration;

use anyhow::{Result, ensure};
use clap::Parser;
use evenkeel_cluster::{Progress, cure};
use evenkeel_diagnose::{Command, Consent, Cure, Next, Step, Treatment};
use tokio::time::{Instant, sleep};

use super::look::{Examiner, Look};
use crate::certgen::Certgen;
use crate::connection::Connection;
use crate::health::Health;
use crate::terminal::confirmed;
use crate::versions::Migrate;
use crate::{flags, output};

/// Far more than any outage takes. It ends a run in which each cure brings on another finding.
const MOST_CURES: usize = 50;

/// The API servers learn of a changed webhook a moment after the write.
const PAUSE: Duration = Duration::from_secs(1);

/// How long calls may go on failing once no pod is on its way, as while kube-proxy catches up.
const AFTERMATH: Duration = Duration::from_secs(15);

#[derive(Debug, clap::Args)]
pub(super) struct Fixing {
    /// Show the first cure and its undo, ask, run it and look again, until the outage is over.
    #[arg(long)]
    pub fix: bool,
    /// Do not ask first.
    #[arg(long, short, requires = "fix")]
    yes: bool,
    /// Let a cure delete this object, or webhooks in it.
    #[arg(long, value_delimiter = ',', value_name = "KIND/NAME", requires = "fix")]
    delete: Vec<String>,
    /// Let this object have a last resort, which turns checks off, may cost data or rests on a guess.
    #[arg(long, value_delimiter = ',', value_name = "KIND/NAME", requires = "fix")]
    last_resort: Vec<String>,
    /// How long each cure may take to work, while its pods start.
    #[arg(long, default_value = "6m", value_parser = flags::duration, value_name = "DURATION")]
    wait: Duration,
}

/// The commands of ours that a cure can call.
#[derive(clap::Parser)]
struct Call {
    #[command(flatten)]
    connection: Connection,
    #[command(subcommand)]
    command: Called,
}

#[derive(clap::Subcommand)]
enum Called {
    Migrate(Migrate),
    Certgen(Certgen),
}

impl Fixing {
    /// Returns the last look.
    pub async fn treat(&self, examiner: &Examiner<'_>, context: &str) -> Result<Look> {
        let mut treatment = Treatment::new(self.delete.clone(), self.last_resort.clone());
        let mut look = examiner.look().await?;
        output::aside(format!("context {context}, at {}", examiner.config.cluster_url));
        while treatment.count() < MOST_CURES {
            let cure = match treatment.next(&look.report) {
                Next::Apply(cure) => cure,
                Next::Done => {
                    let has_cured = treatment.count() > 0;
                    output::aside(if has_cured {
                        "No request fails or goes unchecked any more."
                    } else {
                        "No request fails or goes unchecked, so nothing was changed."
                    });
                    break;
                }
                Next::Stop(withheld) => {
                    tell_of(&withheld);
                    break;
                }
            };
            announce(&cure);
            if !self.yes && !confirmed()? {
                output::aside("That was not run. Answer yes, or say --yes.");
                break;
            }
            treatment.record(&cure);
            self.run(cure.fix.command.as_ref(), examiner).await?;
            let after = self.await_effect(&cure, &treatment, examiner).await?;
            if let Some(casualty) =
                cure.casualty(&look.report, &after.report, &after.seen.inventory)
            {
                output::aside(format!(
                    "Calls to {casualty} fail now, and did not before that cure."
                ));
                self.take_back(&cure, examiner).await?;
                return examiner.look().await;
            }
            look = after;
        }
        Ok(look)
    }

    /// Looks until the outage is over, or until `cure` has done all that it will.
    async fn await_effect(
        &self,
        cure: &Cure,
        treatment: &Treatment,
        examiner: &Examiner<'_>,
    ) -> Result<Look> {
        let deadline = Instant::now() + self.wait;
        let mut calm_since = Instant::now();
        let mut offered: Option<Box<Cure>> = None;
        loop {
            sleep(PAUSE).await;
            let look = examiner.look().await?;
            let is_busy = cure.is_taking_effect(&look.seen.inventory, &look.report);
            if is_busy {
                calm_since = Instant::now();
            }
            let next = treatment.next(&look.report);
            let has_ended = match &next {
                Next::Done => cure.is_proven(&look.report),
                // One look can catch the cluster between two states, so it takes two that agree.
                Next::Apply(next) => {
                    !is_busy && offered.as_ref().is_some_and(|it| it.is_like(next))
                }
                Next::Stop(_) => false,
            };
            if has_ended || calm_since.elapsed() > AFTERMATH || Instant::now() > deadline {
                return Ok(look);
            }
            offered =
                if let Next::Apply(next) = next { Some(next).filter(|_| !is_busy) } else { None };
            output::progress(Progress::Waiting("waiting for that to take effect".into()));
        }
    }

    async fn take_back(&self, cure: &Cure, examiner: &Examiner<'_>) -> Result<()> {
        if cure.fix.undo.is_none() {
            output::aside("It has no undo, so nothing more is tried.");
            return Ok(());
        }
        output::aside("Its undo will be run.");
        if self.yes || confirmed()? {
            self.run(cure.fix.undo.as_ref(), examiner).await?;
            sleep(PAUSE).await;
        }
        Ok(())
    }

    async fn run(&self, command: Option<&Command>, examiner: &Examiner<'_>) -> Result<()> {
        let client = evenkeel_cluster::client(examiner.config)?;
        for (index, step) in command.iter().flat_map(|command| command.steps()).enumerate() {
            if index > 0 {
                sleep(PAUSE).await;
            }
            match step {
                Step::Own(args) => self.call(&args, &examiner.kubectl_flags).await?,
                write => cure::write(&client, &write).await?,
            }
        }
        Ok(())
    }

    async fn call(&self, args: &[String], flags: &[String]) -> Result<()> {
        let mut line = [&["evenkeel".to_owned()], flags, args].concat();
        // A migration says what it would alter, and so asks a question of its own.
        line.extend((self.yes && args[0] == "migrate").then(|| "--yes".into()));
        let Call { connection, command } = Call::try_parse_from(line)?;
        let health = match command {
            Called::Migrate(migrate) => migrate.execute(&connection).await?,
            Called::Certgen(certgen) => certgen.execute(&connection).await,
        };
        // A migration also exits with 1 for what it has only found, which the next look will show.
        ensure!(
            matches!(health, Health::Well) || args[0] == "migrate",
            "evenkeel {} failed, so the rest of the cure was not run",
            args[0]
        );
        Ok(())
    }
}

fn announce(cure: &Cure) {
    let Cure { finding, fix } = cure;
    output::aside(format!("{} {}: {}", finding.code, finding.object, finding.message));
    output::aside(format!("  now:  {}", finding.blocks.as_deref().unwrap_or_default()));
    output::aside(format!("  fix:  {}", fix.advice));
    let undo = fix.undo.as_ref().map_or("there is none".into(), Command::to_string);
    let command = fix.command.as_ref().map(Command::to_string).unwrap_or_default();
    output::progress(Progress::Command(format!("  run:  {command}")));
    output::progress(Progress::Command(format!("  undo: {undo}")));
    if cure.turns_checks_on() {
        output::aside("The webhook may then deny requests that pass now.");
    }
}

fn tell_of(withheld: &[Cure]) {
    output::aside("No cure is left that a command can bring about by itself.");
    for cure in withheld {
        let (what, flag) = match cure.fix.consent {
            Some(Consent::Delete) => ("deletes something", "--delete"),
            _ => ("is a last resort", "--last-resort"),
        };
        let objects = cure.objects().join(",");
        output::progress(Progress::Command(format!(
            "A command for {} {what}. Read its advice, and to have it run, add {flag}={objects}",
            cure.finding.code
        )));
    }
}
