//! Prints findings, for `lint` and `doctor`.

use std::io;

use evenkeel_diagnose::{Code, Finding, Report, Severity};

use crate::health::Health;
use crate::output;
use crate::output::{Output, Tone, counted};

#[derive(Debug, clap::Args)]
pub(crate) struct Reporting {
    /// The least severity that makes the command exit with 1.
    #[arg(long, value_enum, default_value = "error", value_name = "SEVERITY")]
    fail_on: FailOn,
    /// Do not report this code. The annotation evenkeel.dev/waive does that for one object.
    #[arg(long, value_delimiter = ',', value_name = "CODE")]
    pub waive: Vec<Code>,
    /// How to print the result.
    #[arg(long, short, value_enum, default_value = "text")]
    pub output: Output,
}

#[derive(Debug, Clone, Copy, clap::ValueEnum)]
enum FailOn {
    Warning,
    Error,
    Never,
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

pub(crate) fn print(report: &Report, webhooks: usize) -> io::Result<()> {
    report.findings.iter().try_for_each(print_finding)?;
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
        "{}: {}, {}, {} undecided",
        counted(webhooks, "webhook"),
        counted(count(Severity::Error), "error"),
        counted(count(Severity::Warning), "warning"),
        report.undecided.len(),
    ))
}

fn print_finding(finding: &Finding) -> io::Result<()> {
    let Finding { code, object, fix, .. } = finding;
    let tone = if finding.severity == Severity::Error { Tone::Bad } else { Tone::Doubtful };
    let namespace =
        finding.namespace.as_ref().map(|namespace| format!(" in {namespace}")).unwrap_or_default();
    output::headline(
        tone,
        finding.severity,
        format_args!("{code} {}{object}{namespace}", place(&finding.file, finding.line)),
    )?;
    let mut webhooks = finding.webhooks.iter().take(3).cloned().collect::<Vec<_>>().join(", ");
    if finding.webhooks.len() > 3 {
        webhooks += &format!(" and {} more", finding.webhooks.len() - 3);
    }
    let rows = [
        ("webhook", Some(webhooks).filter(|names| !names.is_empty())),
        ("problem", Some(finding.message.clone())),
        ("now", finding.blocks.clone()),
        ("fix", Some(fix.advice.clone())),
        ("run", fix.command.as_ref().map(ToString::to_string)),
        ("undo", fix.undo.as_ref().map(ToString::to_string)),
    ];
    for (label, text) in rows {
        text.iter().try_for_each(|text| {
            output::line(format_args!("  {:<9}{text}", format!("{label}:")))
        })?;
    }
    output::line("")
}

fn place(file: &Option<String>, line: Option<usize>) -> String {
    file.as_ref().zip(line).map(|(file, line)| format!("{file}:{line} ")).unwrap_or_default()
}
