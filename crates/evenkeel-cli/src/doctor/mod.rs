//! `evenkeel doctor`.

mod fix;
mod look;

use std::time::Duration;

use anyhow::{Result, bail, ensure};
use evenkeel_cluster::doctor::Examination;
use evenkeel_cluster::{doctor, probe};
use evenkeel_diagnose::Severity;
use evenkeel_objects::Object;
use kube::Config;
use serde_json::{Value, json};

use self::fix::Fixing;
use self::look::Examiner;
pub(crate) use self::look::Look;
use crate::connection::Connection;
use crate::flags::{Reach, Reading, Samples};
use crate::fleet::{Contexts, Survey};
use crate::health::Health;
use crate::output::{Output, counted};
use crate::report::Reporting;
use crate::{flags, output, report};

const OBSERVE: &str = "2s";

#[derive(Debug, clap::Args)]
pub(crate) struct Doctor {
    #[command(flatten)]
    contexts: Contexts,
    #[command(flatten)]
    reach: Reach,
    #[command(flatten)]
    samples: Samples,
    /// Count it as a fault if a handler fails on a made-up object, even where no call of the API
    /// server's shows that.
    #[arg(long)]
    review: bool,
    /// How long to watch for failed calls, and for writers that fight over a field.
    #[arg(long, default_value = OBSERVE, value_parser = flags::duration, value_name = "DURATION")]
    observe: Duration,
    #[command(flatten)]
    reading: Reading,
    #[command(flatten)]
    fixing: Fixing,
    #[command(flatten)]
    reporting: Reporting,
    /// How to print the result.
    #[arg(long, short, value_enum, default_value = "text")]
    output: Output,
}

/// One look, as with no flag but those of `reach`.
pub(crate) async fn look_by_default(config: &Config, reach: probe::Reach) -> Result<Look> {
    let doctor = doctor::Doctor {
        reach,
        samples: Vec::new(),
        review: false,
        observe: flags::duration(OBSERVE)?,
        read_for: flags::duration(flags::READ_FOR)?,
    };
    Examiner { doctor, config, waived: &[], kubectl_flags: Vec::new() }.look().await
}

impl Doctor {
    pub async fn execute(self, connection: &Connection) -> Result<Health> {
        ensure!(
            !self.fixing.fix || self.output == Output::Text,
            "--fix prints as it goes, and so has no JSON: run the doctor again for that"
        );
        let fleet = self.contexts.fleet(connection)?;
        ensure!(fleet.is_none() || !self.fixing.fix, "--fix is for one cluster: name one context");
        let round = Round { samples: self.samples.read()?, flags: self };
        let is_json = round.flags.output == Output::Json;
        if let Some(fleet) = fleet {
            return fleet.survey(round, is_json).await;
        }
        let look = round.look(connection).await?;
        if is_json {
            output::json(&round.json(&look))?;
        } else {
            round.print(&look)?;
        }
        round.health(&look)
    }
}

/// The flags, with the samples that they name, which are read once for all clusters.
struct Round {
    flags: Doctor,
    samples: Vec<Object>,
}

impl Round {
    fn health(&self, Look { seen, report }: &Look) -> Result<Health> {
        match (self.flags.reporting.health(report), seen.idle_samples.first()) {
            (Health::Well, Some(idle)) => bail!("{idle}"),
            (health, _) => Ok(health),
        }
    }
}

impl Survey for Round {
    type Found = Look;

    async fn look(&self, connection: &Connection) -> Result<Look> {
        let Self { flags, samples } = self;
        let config = &connection.config().await?;
        let doctor = doctor::Doctor {
            reach: flags.reach.options(),
            samples: samples.clone(),
            review: flags.review,
            observe: flags.observe,
            read_for: flags.reading.read_for,
        };
        let kubectl_flags = connection.kubectl_flags();
        let examiner = Examiner { doctor, config, waived: &flags.reporting.waive, kubectl_flags };
        if flags.fixing.fix {
            flags.fixing.treat(&examiner, &connection.context_name()).await
        } else {
            examiner.look().await
        }
    }

    fn print(&self, Look { seen, report }: &Look) -> std::io::Result<()> {
        report::print(report, seen.inventory.webhooks.len(), &seen.not_seen)
    }

    fn json(&self, Look { seen, report }: &Look) -> Value {
        let Examination { inventory, evidence, not_seen, .. } = seen;
        let mut json = report::json(report, inventory);
        json["earlierFailures"] = json!(report.earlier_failures);
        json["failedOpen"] = json!(report.failed_open);
        json["notSeen"] = json!(not_seen);
        json["results"] = json!(Vec::from_iter(evidence.iter().flat_map(|it| &it.probes)));
        json
    }

    fn summary(&self, look: &Look) -> Result<(Health, String)> {
        let Look { seen, report } = look;
        let errors = report.findings.iter().filter(|it| it.severity == Severity::Error).count();
        let summary = format!(
            "{}: {}, {}{}",
            counted(seen.inventory.webhooks.len(), "webhook"),
            counted(errors, "error"),
            counted(report.findings.len() - errors, "warning"),
            if seen.not_seen.is_empty() { "" } else { ", and not all was seen" }
        );
        Ok((self.health(look)?, summary))
    }
}
