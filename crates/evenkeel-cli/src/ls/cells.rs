//! The words in a row's cells, for the table and the page alike.

use evenkeel_admission::Role;
use evenkeel_admission::listing::{Listing, Mode, Row};
use jiff::{SignedDuration, Timestamp};

use crate::output::{Tone, brief_time};

/// What does not apply, or is not known.
const BLANK: &str = "-";

/// Some words, and whether they should catch the eye.
#[derive(Debug, Clone)]
pub(super) struct Cell {
    pub text: String,
    pub tone: Option<Tone>,
}

impl Cell {
    pub fn plain(text: impl ToString) -> Self {
        Self { text: text.to_string(), tone: None }
    }

    pub fn known(text: Option<impl ToString>) -> Self {
        text.map_or(Self::plain(BLANK), Self::plain)
    }

    fn toned_if(self, is_so: bool, tone: Tone) -> Self {
        Self { tone: self.tone.or(is_so.then_some(tone)), ..self }
    }
}

/// The resources without their groups, which a `*` needs all the same.
pub(super) fn resources(row: &Row) -> Vec<&str> {
    let mut names = Vec::new();
    for full in &row.resources {
        let name = match full.split_once('.') {
            Some((name, group)) if !name.starts_with('*') || group == "*" => name,
            _ => full,
        };
        names.extend((!names.contains(&name)).then_some(name));
    }
    names
}

pub(super) fn fails(row: &Row) -> Cell {
    Cell::plain(if row.failure_policy == "Fail" { "closed" } else { "open" })
}

pub(super) fn ready(row: &Row) -> Cell {
    let replicas = row.ready_replicas.zip(row.replicas);
    Cell::known(replicas.map(|(ready, all)| format!("{ready}/{all}")))
        .toned_if(row.ready_replicas == Some(0), Tone::Bad)
        .toned_if(row.ready_replicas < row.replicas, Tone::Doubtful)
}

pub(super) fn certificate(row: &Row, now: Timestamp) -> Cell {
    if row.certificate_problem.is_some() {
        return Cell::plain("bad").toned_if(true, Tone::Bad);
    }
    let left = row.certificate_expires.map(|end| end.duration_since(now));
    // Our own certificates last a day, and renew themselves.
    let is_ours = row.evenkeel.as_ref().is_some_and(|it| it.mode >= Mode::Own);
    let ends_soon = left.is_some_and(|it| it.as_hours() < if is_ours { 6 } else { 7 * 24 });
    Cell::known(left.map(age)).toned_if(ends_soon, Tone::Doubtful)
}

pub(super) fn calls(row: &Row) -> Cell {
    Cell::known(row.traffic.as_ref().map(|it| count(it.calls)))
}

pub(super) fn mean(row: &Row) -> Cell {
    let mean = row.traffic.as_ref().and_then(|it| it.mean_seconds());
    Cell::known(mean.map(brief_time)).toned_if(mean >= Some(1.0), Tone::Doubtful)
}

/// The API server keeps only buckets, so that is a bound.
pub(super) fn p99(row: &Row) -> Cell {
    let bucket = row.traffic.as_ref().and_then(|it| it.slow_bucket());
    Cell::known(
        bucket
            .map(|it| it.up_to_seconds.map_or("more".into(), |it| format!("<{}", brief_time(it)))),
    )
}

pub(super) fn total(row: &Row) -> Cell {
    Cell::known(row.traffic.as_ref().map(|it| brief_time(it.seconds)))
}

pub(super) fn denied(row: &Row) -> Cell {
    Cell::known(row.denied.filter(|_| row.role != Role::Conversion).map(count))
}

/// A webhook's failed calls have all ended one way, unless its policy has changed.
pub(super) fn failed(row: &Row) -> Cell {
    failures(row.traffic.as_ref().map(|it| it.failed + it.failed_open))
}

pub(super) fn failed_closed(row: &Row) -> Cell {
    failures(row.traffic.as_ref().map(|it| it.failed))
}

pub(super) fn failed_open(row: &Row) -> Cell {
    failures(row.traffic.as_ref().map(|it| it.failed_open))
}

fn failures(calls: Option<u64>) -> Cell {
    Cell::known(calls.map(count)).toned_if(calls > Some(0), Tone::Bad)
}

/// A `!` marks a mode that only some of the pods have.
pub(super) fn mode(row: &Row) -> Cell {
    let Some(protection) = &row.evenkeel else { return Cell::plain(BLANK) };
    let is_mixed = protection.pods_in_mode < protection.pods;
    Cell::plain(format!("{}{}", protection.mode, if is_mixed { "!" } else { "" }))
        .toned_if(is_mixed, Tone::Doubtful)
}

pub(super) fn version(row: &Row) -> Option<&str> {
    row.evenkeel.as_ref()?.version.as_deref()
}

pub(super) fn mode_and_version(row: &Row) -> Cell {
    let mode = mode(row);
    Cell {
        text: version(row).map_or(mode.text.clone(), |it| format!("{} {it}", mode.text)),
        ..mode
    }
}

/// What the cells leave unsaid.
pub(super) fn notes(listing: &Listing, now: Timestamp) -> Vec<String> {
    let rows = &listing.rows;
    let has = |is_so: fn(&Row) -> bool| rows.iter().any(is_so);
    let mut notes = Vec::new();
    if let Some(since) = listing.counted_since {
        notes.push(format!(
            "Counts are one API server's, since it started {} ago.",
            age(now.duration_since(since))
        ));
    }
    for (is_needed, note) in [
        (has(|row| row.shares_counts), "Webhooks of one name and type share their counts."),
        (has(|row| mode(row).text.ends_with('!')), "!: only some of its pods have evenkeel."),
        (
            has(|row| row.evenkeel.as_ref().is_some_and(|it| it.mode == Mode::Delay)),
            "delay: no sidecar, but a wait before SIGTERM, such as mode pod adds.",
        ),
        (has(Row::is_down), "A webhook is down: evenkeel doctor says why."),
        (
            has(|row| row.traffic.as_ref().is_some_and(|it| it.failed_open > 0)),
            "Calls have failed open: evenkeel audit finds what got in unchecked.",
        ),
    ] {
        notes.extend(is_needed.then(|| note.into()));
    }
    notes
}

/// In at most four characters.
fn count(number: u64) -> String {
    match number {
        ..10_000 => number.to_string(),
        10_000..1_000_000 => format!("{}k", number / 1000),
        1_000_000..1_000_000_000 => format!("{}M", number / 1_000_000),
        _ => format!("{}G", number / 1_000_000_000),
    }
}

fn age(time: SignedDuration) -> String {
    const DAY: i64 = 24 * 60;
    match time.as_mins() {
        ..2 => format!("{}s", time.as_secs().max(0)),
        minutes @ 2..120 => format!("{minutes}m"),
        minutes if minutes < 2 * DAY => format!("{}h", minutes / 60),
        minutes if minutes < 730 * DAY => format!("{}d", minutes / DAY),
        minutes => format!("{}y", minutes / DAY / 365),
    }
}
