//! Prints the findings of `evenkeel roundtrip`: what loses a value in full, and the rest folded.

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use evenkeel_core::text::listed;
use evenkeel_versions::{Finding, Kind};

use crate::output;
use crate::output::{Tone, counted};

/// How many paths a folded line names.
const NAMED: usize = 4;

/// `findings` has the faults first.
pub(super) fn print(findings: &[Finding], unfolded: bool) -> io::Result<()> {
    let is_folded = |it: &&Finding| !unfolded && (it.minor || !it.is_fault());
    findings.iter().filter(|it| !is_folded(it)).try_for_each(print_whole)?;
    let mut folded = BTreeMap::<_, BTreeSet<&str>>::new();
    for finding in findings.iter().filter(is_folded) {
        let paths =
            folded.entry((!finding.is_fault(), word_for(finding), about(finding))).or_default();
        paths.insert(field(&finding.path));
    }
    for ((_, word, about), paths) in &folded {
        let count = counted(paths.len(), "field");
        let paths = listed(paths, NAMED);
        output::headline(Tone::Doubtful, word, format_args!("{count} {about}: {paths}"))?;
    }
    if folded.is_empty() { Ok(()) } else { output::line("--all prints each of those.\n") }
}

/// As in "2 faults, and 14 minor ones".
pub(super) fn summary(findings: &[Finding]) -> String {
    let count = |minor| findings.iter().filter(|it| it.is_fault() && it.minor == minor).count();
    match count(true) {
        0 => counted(count(false), "fault"),
        minor => {
            format!("{} and {}", counted(count(false), "fault"), counted(minor, "minor fault"))
        }
    }
}

/// What messages call the field at `path`.
pub(super) fn field(path: &str) -> &str {
    if path.is_empty() { "the whole object" } else { path }
}

fn word_for(finding: &Finding) -> &'static str {
    match finding {
        Finding { waived: true, .. } => "waived",
        _ if finding.is_fault() => "minor",
        _ => "note",
    }
}

fn about(finding: &Finding) -> &'static str {
    match finding.kind {
        _ if finding.waived => "with a known fault",
        Kind::Added => "filled in by the webhook, which is right for a default",
        Kind::Defaulted => "filled in by the other version's default",
        Kind::Emptied => "whose zero comes back as absent",
        Kind::Lost if finding.message.starts_with("an empty object") => {
            "whose {} comes back as absent"
        }
        _ => "with no schema, whose made-up content the webhook drops or refuses",
    }
}

fn print_whole(finding: &Finding) -> io::Result<()> {
    if !finding.is_fault() {
        return output::headline(Tone::Doubtful, word_for(finding), finding);
    }
    output::headline(Tone::Bad, finding.kind, finding)?;
    if let Some(object) = &finding.object {
        output::line(format_args!("  object: {object}"))?;
    }
    let seed = finding.seed.map(|seed| format!(", with --seed {seed}")).unwrap_or_default();
    output::line(format_args!("  in:     {}{seed}", counted(finding.count, "object")))?;
    if !finding.real_objects.is_empty() {
        output::line(format_args!("  real:   {}", finding.real_objects.join(", ")))?;
    }
    output::line("")
}
