//! One look at a cluster, with the report on it.

use anyhow::Result;
use evenkeel_cluster::doctor::{Doctor, Examination};
use evenkeel_diagnose::{Code, Report};
use kube::Config;

use crate::output;

/// What every look of one run has in common.
pub(super) struct Examiner<'a> {
    pub doctor: Doctor,
    pub config: &'a Config,
    pub waived: &'a [Code],
    /// What takes kubectl to the same cluster.
    pub kubectl_flags: Vec<String>,
}

pub(crate) struct Look {
    pub seen: Examination,
    pub report: Report,
}

impl Examiner<'_> {
    pub async fn look(&self) -> Result<Look> {
        let seen = self.doctor.examine(self.config, &output::progress).await?;
        let now = jiff::Timestamp::now();
        let mut report =
            evenkeel_diagnose::diagnose(&seen.inventory, &seen.evidence, &seen.stored, now);
        report.waive(self.waived);
        report.findings.iter_mut().for_each(|finding| finding.fix.aim(&self.kubectl_flags));
        for idle in &seen.idle_samples {
            report.leave_untested(format!("a sample: {idle}"), None);
        }
        Ok(Look { seen, report })
    }
}
