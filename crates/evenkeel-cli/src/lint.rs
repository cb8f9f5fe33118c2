//! `evenkeel lint`.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, ensure};
use evenkeel_diagnose::{Installer, Inventory, Source};
use serde_json::json;

use crate::health::Health;
use crate::output::Output;
use crate::report::Reporting;
use crate::{files, output, report};

/// The namespaced kinds that the rules look at.
const NAMESPACED: [&str; 7] = [
    "Service",
    "Deployment",
    "StatefulSet",
    "DaemonSet",
    "HorizontalPodAutoscaler",
    "NetworkPolicy",
    "PodDisruptionBudget",
];

#[derive(Debug, clap::Args)]
pub(crate) struct Lint {
    /// Files, folders, or - for stdin. They are checked together, as one install.
    #[arg(required = true, value_name = "FILE|DIR|-")]
    paths: Vec<PathBuf>,
    /// What applies them. An unsafe order is then an error, and otherwise a warning.
    #[arg(long, value_enum)]
    installer: Option<Installer>,
    #[command(flatten)]
    reporting: Reporting,
}

impl Lint {
    /// `namespace` is for the objects that name none, as with `kubectl apply`.
    pub fn execute(self, namespace: Option<&str>) -> Result<Health> {
        let mut objects = files::read_manifests(&self.paths)?;
        // Most likely the command before us in a pipe has failed, and CI must not pass on that.
        ensure!(
            !objects.is_empty(),
            "the input holds no Kubernetes object: check the path, or what renders it"
        );
        for object in objects
            .iter_mut()
            .filter(|o| o.namespace().is_empty() && NAMESPACED.contains(&o.kind()))
        {
            if let Some((namespace, metadata)) =
                namespace.zip(object.value["metadata"].as_object_mut())
            {
                metadata.insert("namespace".into(), namespace.into());
            }
        }
        let objects = Vec::from_iter(objects.into_iter().map(Arc::new));
        let inventory = Inventory::new(objects.iter().cloned(), Source::Files)?;
        let mut report = evenkeel_diagnose::lint(&inventory, jiff::Timestamp::now());
        report.check_order(&objects, &inventory, self.installer);
        report.waive(&self.reporting.waive);
        match self.reporting.output {
            Output::Text => report::print(&report, inventory.webhooks.len())?,
            Output::Json => {
                output::json(&json!({
                    "webhooks": inventory.webhooks,
                    "findings": report.findings,
                    "undecided": report.undecided,
                }))?;
            }
        }
        Ok(self.reporting.health(&report))
    }
}
