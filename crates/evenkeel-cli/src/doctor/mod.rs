//! `evenkeel doctor`.

mod fix;
mod look;

use std::time::Duration;

use anyhow::{Result, bail, ensure};
use evenkeel_cluster::doctor::Examination;
use evenkeel_cluster::{doctor, probe};
use kube::Config;
use serde_json::json;

use self::fix::Fixing;
use self::look::Examiner;
pub(crate) use self::look::Look;
use crate::connection::Connection;
use crate::flags::{Reach, Reading, Samples};
use crate::health::Health;
use crate::output::Output;
use crate::report::Reporting;
use crate::{flags, output, report};

const OBSERVE: &str = "2s";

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
        let config = &connection.config().await?;
        let doctor = doctor::Doctor {
            reach: self.reach.options(),
            samples: self.samples.read()?,
            review: self.review,
            observe: self.observe,
            read_for: self.reading.read_for,
        };
        let kubectl_flags = connection.kubectl_flags();
        let examiner = Examiner { doctor, config, waived: &self.reporting.waive, kubectl_flags };
        let Look { seen, report } = if self.fixing.fix {
            self.fixing.treat(&examiner, &connection.context_name()).await?
        } else {
            examiner.look().await?
        };
        let Examination { inventory, evidence, not_seen, idle_samples, .. } = seen;
        match self.output {
            Output::Text => report::print(&report, inventory.webhooks.len(), &not_seen)?,
            Output::Json => {
                let mut json = report::json(&report, &inventory);
                json["earlierFailures"] = json!(report.earlier_failures);
                json["failedOpen"] = json!(report.failed_open);
                json["notSeen"] = json!(not_seen);
                json["results"] = json!(Vec::from_iter(evidence.iter().flat_map(|it| &it.probes)));
                output::json(&json)?;
            }
        }
        match (self.reporting.health(&report), idle_samples.first()) {
            (Health::Well, Some(idle)) => bail!("{idle}"),
            (health, _) => Ok(health),
        }
    }
}
