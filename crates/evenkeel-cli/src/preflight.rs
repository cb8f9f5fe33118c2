//! `evenkeel preflight`.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use evenkeel_cluster::preflight;
use evenkeel_diagnose::{Packed, Release};
use evenkeel_objects::{Inventory, Source, olm};
use serde_json::json;

use crate::connection::Connection;
use crate::flags::{Reach, Reading};
use crate::health::Health;
use crate::report::{Format, Reporting};
use crate::{files, output, report, sarif};

#[derive(Debug, clap::Args)]
pub(crate) struct Preflight {
    /// The whole of the next release: files, folders, or - for stdin.
    #[arg(required = true, value_name = "FILE|DIR|-")]
    paths: Vec<PathBuf>,
    #[command(flatten)]
    reach: Reach,
    #[command(flatten)]
    reading: Reading,
    #[command(flatten)]
    reporting: Reporting,
    /// How to print the result.
    #[arg(long, short, value_enum, default_value = "text")]
    output: Format,
}

impl Preflight {
    pub async fn execute(self, connection: &Connection) -> Result<Health> {
        let packed = files::read_rendered(&self.paths)?;
        let config = connection.config().await?;
        let called = BTreeSet::from_iter(
            packed.iter().flat_map(Packed::called_namespaces).map(str::to_owned),
        );
        let only = called.first().filter(|_| called.len() == 1).map(String::as_str);
        let namespace = connection.namespace().or(only).unwrap_or(&config.default_namespace);
        let objects = packed.into_iter().map(|packed| packed.open(Some(namespace))).collect();
        let objects = Vec::from_iter(
            olm::installed(objects, connection.namespace())?.into_iter().map(Arc::new),
        );
        let written = Inventory::new(objects.iter().cloned(), Source::Files)?;

        let preflight =
            preflight::Preflight { reach: self.reach.options(), read_for: self.reading.read_for };
        let client = evenkeel_cluster::client(&config)?;
        let (upgrade, not_seen) = preflight.compare(&client, &Release::new(objects)).await?;
        let mut report = evenkeel_diagnose::preflight(&upgrade);
        if upgrade.is_first_install {
            let what = format!(
                "an upgrade, since nothing of the input was found behind a webhook or as one. Objects \
                 that name no namespace were looked for in {namespace}: -n names another"
            );
            report.leave_untested(what, None);
        }
        report.waive(&self.reporting.waive);
        report.findings.iter_mut().for_each(|finding| finding.fix.aim(&connection.kubectl_flags()));
        match self.output {
            Format::Text => report::print(&report, written.webhooks.len(), &not_seen)?,
            Format::Json => {
                let mut json = report::json(&report, &written);
                json["notSeen"] = json!(not_seen);
                output::json(&json)?;
            }
            Format::Sarif => {
                not_seen.iter().for_each(|gap| {
                    report.leave_untested(format!("what was not seen: {gap}"), None)
                });
                output::json(&sarif::log(&report))?;
            }
        }
        Ok(self.reporting.health(&report))
    }
}
