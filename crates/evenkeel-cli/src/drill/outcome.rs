//! The result of one scenario, as text and as JSON.

use std::io;
use std::time::Duration;

use evenkeel_cluster::drill::{Outcome, Scenario};
use evenkeel_cluster::load::{Cause, Faults, Second, Tally};
use serde_json::{Value, json};

use crate::output;
use crate::output::Tone;

const TIMELINE_WIDTH: usize = 60;
const SHARES: [f64; 3] = [0.5, 0.99, 1.0];

pub(super) fn json(Outcome { scenario, tally, advice, unfinished }: &Outcome) -> Value {
    let [p50, p99, max] = tally.latencies(SHARES).map(|time| time.as_secs_f64());
    let failures = tally.faults.iter();
    let failures =
        failures.map(|(cause, it)| json!({"cause": cause, "count": it.count, "first": it.first}));
    json!({
        "name": name(scenario),
        "events": scenario.map_or(0, Scenario::events),
        "sent": tally.sent,
        "failed": tally.failed(),
        "failures": Vec::from_iter(failures),
        "longestOutageSeconds": longest_outage(tally).map(|time| time.as_secs_f64()),
        "latencySeconds": {"p50": p50, "p99": p99, "max": max},
        "timeline": tally.timeline,
        "advice": advice,
        "unfinished": unfinished,
    })
}

pub(super) fn print(Outcome { scenario, tally, advice, unfinished }: &Outcome) -> io::Result<()> {
    let failed = tally.failed();
    let (tone, word) = match (failed, unfinished) {
        (0, None) => (Tone::Good, "pass"),
        (0, Some(_)) => (Tone::Doubtful, "unfinished"),
        _ => (Tone::Bad, "fail"),
    };
    output::headline(
        tone,
        word,
        format!("{}: {failed} of {} calls failed", name(scenario), tally.sent),
    )?;
    let [p50, p99, max] = tally.latencies(SHARES);
    let mut lines = vec![
        format!("0s {} {}s", timeline(&tally.timeline), tally.timeline.len()),
        format!("latency p50 {p50:.1?}, p99 {p99:.1?}, max {max:.1?}"),
    ];
    let outage = longest_outage(tally).filter(|_| failed > 0);
    lines.extend(outage.map(|outage| format!("longest outage {outage:.1?}")));
    for (cause, Faults { count, first }) in &tally.faults {
        lines.push(format!("{count} {cause}, first: {first}"));
    }
    lines.extend(unfinished.iter().map(|cause| format!("unfinished: {cause}")));
    lines.extend(advice.iter().map(|advice| format!("fix: {advice}")));
    lines.iter().try_for_each(|line| output::line(format_args!("  {line}")))
}

fn name(scenario: &Option<Scenario>) -> String {
    scenario.map_or("undisturbed".into(), |scenario| scenario.to_string())
}

/// It is unknown where the only failures are those that no answer shows.
fn longest_outage(tally: &Tally) -> Option<Duration> {
    let is_known = tally.failed() == 0 || tally.failed() > tally.count(Cause::FailedOpen);
    is_known.then_some(tally.longest_outage)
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
