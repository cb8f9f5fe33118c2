//! `evenkeel doctor`.

use std::time::Duration;

use anyhow::{Result, bail};
use evenkeel_cluster::doctor;
use evenkeel_cluster::doctor::Examination;
use serde_json::json;

use crate::connection::Connection;
use crate::flags::{Reach, Samples};
use crate::health::Health;
use crate::output::Output;
use crate::report::Reporting;
use crate::{flags, output, report};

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
    #[arg(long, default_value = "2s", value_parser = flags::duration, value_name = "DURATION")]
    observe: Duration,
    #[command(flatten)]
    reporting: Reporting,
    /// How to print the result.
    #[arg(long, short, value_enum, default_value = "text")]
    output: Output,
}

impl Doctor {
    pub async fn execute(self, connection: &Connection) -> Result<Health> {
        let config = connection.config().await?;
        let Self { review, observe, .. } = self;
        let samples = self.samples.read()?;
        let doctor = doctor::Doctor { reach: self.reach.options(), samples, review, observe };
        let Examination { inventory, evidence, not_seen, idle_samples } =
            doctor.examine(&config, &output::progress).await?;

        let mut report = evenkeel_diagnose::diagnose(&inventory, &evidence, jiff::Timestamp::now());
        report.waive(&self.reporting.waive);
        report.findings.iter_mut().for_each(|finding| finding.fix.aim(&connection.kubectl_flags()));
        for idle in &idle_samples {
            report.leave_untested(format!("a sample: {idle}"), None);
        }
        match self.output {
            Output::Text => report::print(&report, inventory.webhooks.len(), &not_seen)?,
            Output::Json => {
                let mut json = report::json(&report, &inventory);
                json["earlierFailures"] = json!(report.earlier_failures);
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
