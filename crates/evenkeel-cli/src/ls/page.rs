//! One page that needs no other file. The macro escapes all text, and the page's policy forbids
//! scripts and requests besides.

use evenkeel_admission::listing::{Listing, Row, Traffic};
use evenkeel_core::text::one_line;
use evenkeel_diagnose::{Finding, Report};
use jiff::Timestamp;
use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::cells;
use super::cells::Cell;
use crate::output::{Tone, brief_time, counted};

const STYLE: &str = include_str!("page.css");
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'";

/// Of a chart, in pixels.
const HEIGHT: u64 = 28;
const WIDTH: usize = 108;

pub(super) fn render(
    context: &str,
    listing: &Listing,
    report: &Report,
    unseen_by_doctor: &[String],
    now: Timestamp,
) -> String {
    let title = format!("Webhooks of {}", plain(context));
    let policies = listing.rows.iter().filter(|row| row.role.is_a_policy()).count();
    let more = unseen_by_doctor.iter().filter(|it| !listing.not_seen.contains(it));
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta http-equiv="Content-Security-Policy" content=(POLICY);
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) }
                style { (PreEscaped(STYLE)) }
            }
            body {
                h1 { (title) }
                p.faint {
                    (counted(listing.rows.len() - policies, "webhook")) ", "
                    (policies) @if policies == 1 { " policy" } @else { " policies" } " and "
                    (counted(report.findings.len(), "finding"))
                    ", on " (now.strftime("%F at %R UTC")) ". The costliest come first."
                }
                div.scrolls { (table(&listing.rows, now)) }
                ul.faint { @for note in cells::notes(listing, now) { li { (note) } } }
                h2 { "What the doctor found" }
                @if report.findings.is_empty() {
                    p { "Nothing." }
                } @else {
                    p.faint { code { "evenkeel doctor" } " prints the command for each fix, and how to undo it." }
                }
                @for found in &report.findings { (finding(found)) }
                h2 { "What this page does not cover" }
                ul {
                    @for gap in listing.not_seen.iter().chain(more) { li { "Not seen: " (plain(gap)) } }
                    @for open in &report.undecided {
                        li { "Undecided for " (plain(&open.webhook)) ": " (plain(&open.reason)) }
                    }
                    @for untested in &report.not_tested {
                        li {
                            "Not tested"
                            @if !untested.webhooks.is_empty() { " for " (plain(&untested.webhooks.join(", "))) }
                            ": " (plain(&untested.what))
                        }
                    }
                }
            }
        }
    };
    page.into_string() + "\n"
}

fn table(rows: &[Row], now: Timestamp) -> Markup {
    let states = |row| {
        [
            cells::fails(row),
            cells::ready(row),
            cells::certificate(row, now),
            cells::mode_and_version(row),
        ]
    };
    let numbers = [
        cells::calls,
        cells::denied,
        cells::failed_closed,
        cells::failed_open,
        cells::mean,
        cells::p99,
    ];
    html! {
        table {
            thead { tr {
                @for title in ["Name", "Covers", "Fails", "Ready", "Certificate", "evenkeel"] { th { (title) } }
                @for title in ["Calls", "Denied", "Failed closed", "Failed open", "Mean", "p99"] {
                    th.number { (title) }
                }
                th { "Latency" }
            } }
            tbody { @for row in rows { tr {
                td.prose {
                    strong { (plain(&row.name)) }
                    small { (row.role) @if let Some(server) = &row.server { ", at " (plain(server)) } }
                }
                td.prose {
                    @if row.in_force { (plain(&cells::resources(row).join(", "))) } @else { "nothing" }
                    small { (plain(&Vec::from_iter(row.operations.iter().cloned()).join(", "))) }
                    @for limit in &row.limited_by { small { (plain(limit)) } }
                }
                @for cell in states(row) { td { (toned(&cell)) } }
                @for cell in numbers { td.number { (toned(&cell(row))) } }
                td { @if let Some(traffic) = row.traffic.as_ref().filter(|it| it.calls > 0) { (chart(traffic)) } }
            } } }
        }
    }
}

fn toned(cell: &Cell) -> Markup {
    let class = cell.tone.map(|tone| if matches!(tone, Tone::Bad) { "error" } else { "warning" });
    html! { span class=[class] { (plain(&cell.text)) } }
}

/// A bar for each of the API server's buckets. One that holds any call is never invisible.
fn chart(traffic: &Traffic) -> Markup {
    let buckets = &traffic.buckets;
    let most = buckets.iter().map(|bucket| bucket.calls).max().unwrap_or(0).max(1);
    let step = WIDTH / buckets.len().max(1);
    let bounds = Vec::from_iter(buckets.iter().filter_map(|it| it.up_to_seconds).map(brief_time));
    html! {
        svg role="img" aria-label="Calls by how long they took" width=(WIDTH) height=(HEIGHT) {
            @for (at, bucket) in buckets.iter().enumerate() {
                @let height = if bucket.calls == 0 { 1 } else { 3 + bucket.calls * (HEIGHT - 3) / most };
                @let is_slow = bucket.up_to_seconds.is_none_or(|bound| bound > 1.0);
                rect .empty[bucket.calls == 0] .slow[is_slow]
                    x=(at * step) y=(HEIGHT - height) width=(step.saturating_sub(1)) height=(height) {
                    title {
                        (bucket.calls)
                        @if let Some(bound) = bounds.get(at) { " up to " (bound) } @else { " slower still" }
                    }
                }
            }
        }
        small.axis { @for bound in [bounds.first(), bounds.last()].into_iter().flatten() { span { (bound) } } }
    }
}

/// Its commands are left out. They name the files of whoever ran this, and go stale.
fn finding(finding: &Finding) -> Markup {
    html! {
        section {
            h3 {
                span class=(finding.severity) { (finding.severity) }
                " " code { (finding.code) } " " (plain(&finding.object))
                @if let Some(namespace) = &finding.namespace { " in " (plain(namespace)) }
            }
            dl {
                @if !finding.webhooks.is_empty() { dt { "Webhook" } dd { (plain(&finding.webhooks.join(", "))) } }
                dt { "Problem" } dd { (plain(&finding.message)) }
                @if let Some(blocks) = &finding.blocks { dt { "Now" } dd { (plain(blocks)) } }
                dt { "Fix" } dd { (plain(&finding.fix.advice)) }
            }
        }
    }
}

/// Without the characters that reorder a line, which escaping leaves.
fn plain(text: &str) -> String {
    one_line(text, 10_000)
}
