//! Counts the calls that fail open, which show only in the API server's own counts.

use evenkeel_diagnose::Counts;
use evenkeel_objects::Webhook;

use super::subject::Subject;
use crate::counts;

/// Counts the calls that these webhooks let through unchecked.
pub(super) struct Witness(pub Vec<Webhook>);

impl Witness {
    /// Nothing, if the user may not read the counts.
    pub async fn read(&self, subject: &Subject) -> Option<Counts> {
        if self.0.is_empty() { None } else { counts::read(&subject.client).await.ok() }
    }

    /// Nothing, if the readings are missing or of two API servers.
    pub async fn since(&self, subject: &Subject, earlier: Option<Counts>) -> Option<u64> {
        let readings = self.read(subject).await.zip(earlier);
        let rise = readings.and_then(|(now, earlier)| now.since(&earlier));
        // One write may fail open at several webhooks, and counts once.
        self.0.iter().try_fold(0, |most, it| Some(rise.as_ref()?.of(it).failed_open.max(most)))
    }
}
