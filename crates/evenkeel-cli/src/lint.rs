//! `evenkeel lint`.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, ensure};
use evenkeel_diagnose::Packed;
use evenkeel_objects::{Installer, Inventory, Source, olm};

use crate::health::Health;
use crate::report::{Format, Reporting};
use crate::{files, output, report, sarif};

#[derive(Debug, clap::Args)]
pub(crate) struct Lint {
    /// Files, folders, or - for stdin. They are checked together, as one install. A
    /// ClusterServiceVersion stands for what OLM would make of it.
    #[arg(required = true, value_name = "FILE|DIR|-")]
    paths: Vec<PathBuf>,
    /// What applies them. An unsafe order is then an error, and otherwise a warning.
    #[arg(long, value_enum)]
    installer: Option<Installer>,
    #[command(flatten)]
    reporting: Reporting,
    /// How to print the result.
    #[arg(long, short, value_enum, default_value = "text")]
    output: Format,
}

impl Lint {
    /// `namespace` is for the objects that name none, as with `kubectl apply`.
    pub fn execute(self, namespace: Option<&str>) -> Result<Health> {
        let objects = Packed::unpack(files::read_rendered(&self.paths)?, namespace);
        ensure!(
            self.installer != Some(Installer::Olm) || objects.iter().any(olm::is_a_csv),
            "the input holds no ClusterServiceVersion: give the bundle's folder, or another --installer"
        );
        let objects = Vec::from_iter(olm::installed(objects, namespace)?.into_iter().map(Arc::new));
        let inventory = Inventory::new(objects.iter().cloned(), Source::Files)?;
        let now = jiff::Timestamp::now();
        let mut report = evenkeel_diagnose::lint_files(&inventory, &objects, self.installer, now);
        report.waive(&self.reporting.waive);
        match self.output {
            Format::Text => report::print(&report, inventory.webhooks.len(), &[])?,
            Format::Json => output::json(&report::json(&report, &inventory))?,
            Format::Sarif => output::json(&sarif::log(&report))?,
        }
        Ok(self.reporting.health(&report))
    }
}
