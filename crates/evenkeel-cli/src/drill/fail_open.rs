//! The API server's own counts. Under `failurePolicy: Ignore`, a failed call shows nowhere else.

use std::time::Duration;

use super::subject::Subject;

const FAILED_OPEN: &str = "apiserver_admission_webhook_fail_open_count";
const CALLED: &str = "apiserver_admission_webhook_admission_duration_seconds_count";
const STARTED: &str = "process_start_time_seconds";

/// One reading of `/metrics`.
pub(super) struct Metrics(String);

/// Counts the calls that these webhooks let through unchecked.
pub(super) struct Witness(pub Vec<String>);

impl Metrics {
    /// Nothing, if the user may not read them.
    pub async fn read(subject: &Subject) -> Option<Self> {
        let request = http::Request::get("/metrics").body(Vec::new()).ok()?;
        let text =
            tokio::time::timeout(Duration::from_secs(30), subject.client.request_text(request));
        let text = text.await.ok()?.ok()?;
        let wanted =
            |line: &&str| [FAILED_OPEN, CALLED, STARTED].iter().any(|m| line.starts_with(m));
        Some(Self(Vec::from_iter(text.lines().filter(wanted)).join("\n")))
    }

    pub fn calls_since(&self, earlier: &Self, webhook: &str) -> Option<u64> {
        self.rise(earlier, CALLED, webhook)
    }

    pub fn failed_open_since(&self, earlier: &Self, webhook: &str) -> Option<u64> {
        self.rise(earlier, FAILED_OPEN, webhook)
    }

    /// Nothing, if the readings are of two API servers.
    fn rise(&self, earlier: &Self, metric: &str, webhook: &str) -> Option<u64> {
        let name = format!("name=\"{webhook}\"");
        let rise = self.sum(metric, &name) - earlier.sum(metric, &name);
        (self.sum(STARTED, "") == earlier.sum(STARTED, "")).then_some(rise as u64)
    }

    fn sum(&self, metric: &str, label: &str) -> f64 {
        let series = self.0.lines().filter(|line| line.starts_with(metric) && line.contains(label));
        series.filter_map(|line| line.rsplit(' ').next()?.parse::<f64>().ok()).sum()
    }
}

impl Witness {
    pub async fn read(&self, subject: &Subject) -> Option<Metrics> {
        if self.0.is_empty() { None } else { Metrics::read(subject).await }
    }

    /// Nothing, if the readings are missing or of two API servers.
    pub async fn since(&self, subject: &Subject, earlier: Option<Metrics>) -> Option<u64> {
        let readings = self.read(subject).await.zip(earlier);
        // One write may fail open at several webhooks, and counts once.
        self.0.iter().try_fold(0, |most, name| {
            let (now, earlier) = readings.as_ref()?;
            Some(now.failed_open_since(earlier, name)?.max(most))
        })
    }
}
