//! `evenkeel lint`.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use evenkeel_diagnose::Packed;
use evenkeel_objects::{Installer, Inventory, Source, manifest, olm};

use crate::health::Health;
use crate::report::Reporting;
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

#[derive(Debug, Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
    Sarif,
}

impl Lint {
    /// `namespace` is for the objects that name none, as with `kubectl apply`.
    pub fn execute(self, namespace: Option<&str>) -> Result<Health> {
        let files = files::expand(&self.paths)?;
        files.iter().try_for_each(|file| check_rendered(file))?;
        let objects = files::read_objects(&files, Packed::new)?;
        // Most likely the command before us in a pipe has failed, and CI must not pass on that.
        ensure!(
            !objects.is_empty(),
            "the input holds no Kubernetes object: check the path, or what renders it"
        );
        let objects = Packed::unpack(objects, namespace);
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

/// kustomize's sources are not what is applied: their names are yet to change, and a patch looks like
/// an object with most of its fields missing.
fn check_rendered(file: &Path) -> Result<()> {
    if files::is_kustomization(file)
        && let Some(field) = manifest::transformer_in(&files::read(file)?)
    {
        bail!(
            "{} has {field}, so these files are not what is applied. Render them first: kustomize \
             build FOLDER | evenkeel lint -",
            file.display()
        );
    }
    Ok(())
}
