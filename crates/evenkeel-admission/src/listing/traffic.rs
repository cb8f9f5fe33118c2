//! What one API server has counted of a webhook's calls since it started.

use evenkeel_diagnose::Counts;
use evenkeel_objects::Webhook;
use serde::Serialize;

/// The calls to one webhook.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Traffic {
    /// All of them.
    pub calls: u64,
    /// Those that failed, and so failed their request.
    pub failed: u64,
    /// Those that failed, and whose request went on unchecked.
    pub failed_open: u64,
    /// How long they all took.
    pub seconds: f64,
    /// How many took how long, from the quickest up.
    pub buckets: Vec<Bucket>,
}

/// The calls that took longer than those of the bucket before.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Bucket {
    /// How long they took at most. The last bucket has no bound.
    pub up_to_seconds: Option<f64>,
    /// How many.
    pub calls: u64,
}

impl Traffic {
    pub(super) fn of(webhook: &Webhook, counts: &Counts) -> Self {
        let (calls, latency) = (counts.of(webhook), counts.latency_of(webhook));
        let mut buckets = Vec::new();
        let mut quicker = 0;
        for (milliseconds, within) in latency.within {
            let up_to_seconds = (milliseconds < u64::MAX).then_some(milliseconds as f64 / 1000.0);
            buckets.push(Bucket { up_to_seconds, calls: within.saturating_sub(quicker) });
            quicker = within;
        }
        Self {
            calls: calls.made,
            failed: calls.failed + calls.bad_patches,
            failed_open: calls.failed_open,
            seconds: latency.seconds,
            buckets,
        }
    }

    /// How long a call took on average, if there was one.
    pub fn mean_seconds(&self) -> Option<f64> {
        (self.calls > 0).then(|| self.seconds / self.calls as f64)
    }

    /// The bucket that holds the 99th percentile.
    pub fn slow_bucket(&self) -> Option<Bucket> {
        let all: u64 = self.buckets.iter().map(|bucket| bucket.calls).sum();
        let mut so_far = 0;
        self.buckets.iter().copied().filter(|bucket| bucket.calls > 0).find(|bucket| {
            so_far += bucket.calls;
            so_far * 100 >= all * 99
        })
    }
}
