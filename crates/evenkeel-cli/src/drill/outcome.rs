//! The result of one scenario, as text and as JSON.

use std::io;
use std::time::Duration;

use serde::Serialize;

use super::scenario::Scenario;
use crate::load::{Cause, Faults, Second, Tally};
use crate::output;
use crate::output::Tone;

const TIMELINE_WIDTH: usize = 60;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Outcome {
    name: Scenario,
    events: u32,
    sent: u64,
    pub failed: u64,
    failures: Vec<Failures>,
    /// Unknown where the only failures are those that no answer shows.
    longest_outage_seconds: Option<f64>,
    latency_seconds: Latency,
    timeline: Vec<Second>,
    advice: Vec<String>,
    /// Why it did not run to its end.
    pub unfinished: Option<String>,
}

#[derive(Serialize)]
struct Failures {
    cause: Cause,
    count: u64,
    first: String,
}

#[derive(Serialize)]
struct Latency {
    p50: f64,
    p99: f64,
    max: f64,
}

impl Outcome {
    pub fn new(
        scenario: Scenario,
        tally: &Tally,
        advice: Vec<String>,
        unfinished: Option<String>,
    ) -> Self {
        let [p50, p99, max] = tally.latencies([0.5, 0.99, 1.0]).map(|time| time.as_secs_f64());
        let failures = tally.faults.iter().map(|(&cause, Faults { count, first })| Failures {
            cause,
            count: *count,
            first: first.clone(),
        });
        Self {
            name: scenario,
            events: scenario.events(),
            sent: tally.sent,
            failed: tally.failed(),
            failures: failures.collect(),
            longest_outage_seconds: (tally.failed() == 0
                || tally.failed() > tally.count(Cause::FailedOpen))
            .then_some(tally.longest_outage.as_secs_f64()),
            latency_seconds: Latency { p50, p99, max },
            timeline: tally.timeline.clone(),
            advice,
            unfinished,
        }
    }

    pub fn print(&self) -> io::Result<()> {
        let (tone, word) = match (self.failed, &self.unfinished) {
            (0, None) => (Tone::Good, "pass"),
            (0, Some(_)) => (Tone::Doubtful, "unfinished"),
            _ => (Tone::Bad, "fail"),
        };
        let Self { name, failed, sent, .. } = self;
        output::headline(tone, word, format_args!("{name}: {failed} of {sent} calls failed"))?;
        let Latency { p50, p99, max } = self.latency_seconds;
        let [p50, p99, max] = [p50, p99, max].map(Duration::from_secs_f64);
        let outage =
            self.longest_outage_seconds.filter(|_| *failed > 0).map(Duration::from_secs_f64);
        let mut lines = vec![
            format!("0s {} {}s", timeline(&self.timeline), self.timeline.len()),
            format!("latency p50 {p50:.1?}, p99 {p99:.1?}, max {max:.1?}"),
        ];
        lines.extend(outage.map(|outage| format!("longest outage {outage:.1?}")));
        for Failures { cause, count, first } in &self.failures {
            lines.push(format!("{count} {cause}, first: {first}"));
        }
        lines.extend(self.unfinished.iter().map(|cause| format!("unfinished: {cause}")));
        lines.extend(self.advice.iter().map(|advice| format!("fix: {advice}")));
        lines.iter().try_for_each(|line| output::line(format_args!("  {line}")))
    }
}

/// `.` where all passed, `x` where some failed, `X` where all did, and a blank where none was sent.
fn timeline(seconds: &[Second]) -> String {
    let mark = |span: &[Second]| {
        let sum = |count: fn(&Second) -> u64| span.iter().map(count).sum::<u64>();
        match (sum(|second| second.sent), sum(|second| second.failed)) {
            (0, _) => ' ',
            (_, 0) => '.',
            (sent, failed) if failed < sent => 'x',
            _ => 'X',
        }
    };
    seconds.chunks(seconds.len().div_ceil(TIMELINE_WIDTH).max(1)).map(mark).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_single_failure_shows_in_a_timeline_of_any_length() {
        let second = |(sent, failed)| Second { sent, failed };
        assert_eq!(timeline(&[(5, 0), (5, 1), (0, 0), (5, 5)].map(second)), ".x X");
        let long = Vec::from_iter((0..600).map(|at| second((100, u64::from(at == 599)))));
        assert_eq!(timeline(&long), ".".repeat(59) + "x");
    }
}
