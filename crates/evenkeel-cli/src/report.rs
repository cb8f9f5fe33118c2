//! Prints findings, for `lint`, `doctor` and `preflight`.

use std::collections::BTreeMap;
use std::io;

use evenkeel_core::text::listed;
use evenkeel_diagnose::{Code, Command, Finding, Fix, Report, Severity};
use evenkeel_objects::Inventory;
use serde_json::{Value, json};

use crate::health::Health;
use crate::output;
use crate::output::{Tone, counted};

/// How many of a list a line names.
const NAMED: usize = 3;
const REPEATS: usize = 10;

/// The reminders of the doctor's own changes, which are never shortened.
const OF_OUR_CURES: [Code; 2] = [Code::StillFailingOpen, Code::StillExempt];

/// The warnings that most charts get. They come last, so that they bury nothing.
const COMMON: [Code; 3] = [Code::UnsafeOrder, Code::SingleReplica, Code::NoDrain];

#[derive(Debug, clap::Args)]
pub(crate) struct Reporting {
    /// The least severity that makes the command exit with 1.
    #[arg(long, value_enum, default_value = "error", value_name = "SEVERITY")]
    fail_on: FailOn,
    /// Do not report this code, unless calls are failing. The annotation evenkeel.dev/waive does that for one object.
    #[arg(long, value_delimiter = ',', value_name = "CODE")]
    pub waive: Vec<Code>,
}

#[derive(Debug, Clone, Copy, clap::ValueEnum)]
enum FailOn {
    Warning,
    Error,
    Never,
}

/// How the findings on files are printed.
#[derive(Debug, Clone, Copy, clap::ValueEnum)]
pub(crate) enum Format {
    Text,
    Json,
    Sarif,
}

impl Reporting {
    pub fn health(&self, report: &Report) -> Health {
        let fails = |finding: &Finding| match self.fail_on {
            FailOn::Warning => true,
            FailOn::Error => finding.severity == Severity::Error,
            FailOn::Never => false,
        };
        if report.findings.iter().any(fails) { Health::Faulty } else { Health::Well }
    }
}

/// What they all give for `-o json`.
pub(crate) fn json(report: &Report, inventory: &Inventory) -> Value {
    json!({
        "webhooks": inventory.webhooks,
        "findings": report.findings,
        "undecided": report.undecided,
        "notTested": report.not_tested,
    })
}

pub(crate) fn print(report: &Report, webhooks: usize, not_seen: &[String]) -> io::Result<()> {
    // In an outage, what can wait must not push its cause off the screen.
    let is_outage = report.findings.iter().any(|finding| finding.blocks.is_some());
    let can_wait = |finding: &&Finding| {
        is_outage && finding.severity == Severity::Warning && !OF_OUR_CURES.contains(&finding.code)
    };
    let (mut brief, whole): (Vec<_>, Vec<_>) = report.findings.iter().partition(can_wait);
    brief.sort_by_key(|finding| finding.code);
    let folded = fold(whole);
    folded.iter().try_for_each(|alike| print_finding(alike[0], &alike[1..]))?;
    let is_shortened = !brief.is_empty() || folded.iter().any(|alike| alike.len() > 1);
    for same in brief.chunk_by(|one, next| one.code == next.code) {
        let objects = listed(same.iter().map(|finding| &finding.object), NAMED);
        output::headline(
            Tone::Doubtful,
            Severity::Warning,
            format_args!("{} {objects}", same[0].code),
        )?;
    }
    for open in &report.undecided {
        let place = place(&open.file, open.line);
        output::line(format_args!(
            "undecided {} {place}{} {}: {}",
            open.code, open.object, open.webhook, open.reason
        ))?;
    }
    let count =
        |severity| report.findings.iter().filter(|finding| finding.severity == severity).count();
    output::line(format_args!(
        "{}: {}, {}{}, {} undecided",
        counted(webhooks, "webhook"),
        counted(count(Severity::Error), "error"),
        counted(count(Severity::Warning), "warning"),
        if is_shortened { " (in full with -o json)" } else { "" },
        report.undecided.len(),
    ))?;
    print_limits(report, not_seen)
}

/// Puts together the warnings of one code, unless each has a command of its own.
fn fold(mut findings: Vec<&Finding>) -> Vec<Vec<&Finding>> {
    let is_foldable = |it: &Finding| it.severity == Severity::Warning && it.fix.command.is_none();
    findings.sort_by_key(|it| it.severity == Severity::Warning && COMMON.contains(&it.code));
    let mut places = BTreeMap::new();
    let mut folded = Vec::<Vec<_>>::new();
    for finding in findings {
        // Beside the common ones, only those that say the very same are repeats.
        let words =
            (!COMMON.contains(&finding.code)).then_some((&finding.message, &finding.fix.advice));
        let next = folded.len();
        let place = if is_foldable(finding) {
            *places.entry((finding.code, words)).or_insert(next)
        } else {
            next
        };
        if place == next {
            folded.push(Vec::new());
        }
        folded[place].push(finding);
    }
    folded
}

/// What the findings do not cover.
fn print_limits(report: &Report, not_seen: &[String]) -> io::Result<()> {
    if !report.earlier_failures.is_empty() {
        let each =
            report.earlier_failures.iter().map(|it| format!("{} to {}", it.calls, it.webhook));
        let calls = listed(each, NAMED);
        output::line(format_args!(
            "earlier: calls failed before this run, and none in it: {calls}"
        ))?;
    }
    if !report.failed_open.is_empty() {
        output::line(format_args!(
            "failed open: {}. Once calls succeed, evenkeel audit finds what got in unchecked",
            listed(&report.failed_open, NAMED)
        ))?;
    }
    not_seen.iter().try_for_each(|spot| output::line(format_args!("not seen: {spot}")))?;
    report.not_tested.iter().try_for_each(|untested| match &untested.webhooks[..] {
        [] => output::line(format_args!("not tested: {}", untested.what)),
        some => {
            output::line(format_args!("not tested for {}: {}", listed(some, NAMED), untested.what))
        }
    })
}

fn print_finding(finding: &Finding, repeats: &[&Finding]) -> io::Result<()> {
    let Finding { code, object, fix, .. } = finding;
    let tone = if finding.severity == Severity::Error { Tone::Bad } else { Tone::Doubtful };
    let namespace =
        finding.namespace.as_ref().map(|namespace| format!(" in {namespace}")).unwrap_or_default();
    output::headline(
        tone,
        finding.severity,
        format_args!("{code} {}{object}{namespace}", place(&finding.file, finding.line)),
    )?;
    if finding.registrations.contains(object) {
        row("also", &listed(finding.registrations.iter().filter(|other| *other != object), NAMED))?;
    }
    row("webhook", &listed(&finding.webhooks, NAMED))?;
    row("problem", &finding.message)?;
    row("now", finding.blocks.as_deref().unwrap_or_default())?;
    row("stuck", &listed(&finding.stuck, NAMED))?;
    let places = repeats.iter().map(|it| format!("{}{}", place(&it.file, it.line), it.object));
    row("repeats", &listed(places, REPEATS))?;
    print_fix("fix", fix)?;
    fix.last_resort.iter().try_for_each(|last| print_fix("or else", last))?;
    output::line("")
}

fn print_fix(label: &str, fix: &Fix) -> io::Result<()> {
    row(label, &fix.advice)?;
    let commands = [("look", &fix.look), ("run", &fix.command), ("undo", &fix.undo)];
    commands.into_iter().try_for_each(|(label, command)| {
        row(label, &command.as_ref().map(Command::to_string).unwrap_or_default())
    })
}

pub(crate) fn row(label: &str, text: &str) -> io::Result<()> {
    match text {
        "" => Ok(()),
        _ => output::line(format_args!("  {:<9}{text}", format!("{label}:"))),
    }
}

fn place(file: &Option<String>, line: Option<usize>) -> String {
    file.as_ref().zip(line).map(|(file, line)| format!("{file}:{line} ")).unwrap_or_default()
}
