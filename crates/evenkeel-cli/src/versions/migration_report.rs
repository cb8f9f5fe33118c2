//! What `evenkeel migrate` prints at its end.

use std::io;

use anyhow::Result;
use evenkeel_core::text::listed;
use evenkeel_diagnose::Command;
use evenkeel_runtime::migration::{Blocked, Checked, Migration, Outcome, Problems};
use serde_json::json;

use crate::connection::Connection;
use crate::health::Health;
use crate::output;
use crate::output::{Output, Tone, counted};

const NO_CONVERSION: &str =
    r#"[{"op":"replace","path":"/spec/conversion","value":{"strategy":"None"}}]"#;

pub(super) struct Report<'a> {
    pub migration: &'a Migration,
    pub checked: &'a Checked,
    /// There is none if the check has stopped it.
    pub outcome: Option<Outcome>,
    pub connection: &'a Connection,
}

impl Report<'_> {
    pub fn print(&self, format: Output) -> Result<Health> {
        let definition = &self.migration.definition;
        let is_complete = self.outcome.as_ref().is_some_and(Outcome::is_complete);
        let is_well =
            is_complete && self.still_managed().all(|(it, _)| definition.version(it).is_some());
        match (format, &self.outcome) {
            (Output::Json, outcome) => output::json(&json!({
                "crd": definition.name,
                "storageVersion": definition.storage().name,
                "oldVersions": self.migration.old_versions,
                "check": self.checked,
                "outcome": outcome,
                "canDrop": self.dropped().map(|_| is_complete),
                "beforeRemoval": self.before_removal(),
                "ok": is_well,
            }))?,
            (Output::Text, Some(outcome)) => {
                self.print_rewrite(outcome)?;
                self.dropped().map_or(Ok(()), |version| self.print_drop(version, outcome))?;
            }
            (Output::Text, None) => {
                print_problems("damaged", &self.checked.losses)?;
                output::line(
                    "Nothing was changed. The cause is the conversion, which evenkeel roundtrip tests, or a mutating webhook. --waive accepts it.",
                )?;
            }
        }
        Ok(if is_well { Health::Well } else { Health::Faulty })
    }

    fn print_rewrite(&self, outcome: &Outcome) -> io::Result<()> {
        let definition = &self.migration.definition;
        let storage = &definition.storage().name;
        print_problems("blocked", &outcome.blocked)?;
        if self.migration.is_needed() {
            output::line(format_args!("{} rewritten in {storage}", objects(outcome.rewritten)))?;
        }
        match &outcome.not_trimmed {
            Some(cause) => output::line(format_args!(
                "storedVersions is as it was, since {cause}. Mend that, and run this again."
            ))?,
            None => output::line(format_args!("storedVersions is [{storage}]"))?,
        }
        for (version, &count) in self.still_managed() {
            let named = format!("managedFields still name {version} in {}", objects(count));
            let mend = format!("run this with --drop {version}");
            if definition.version(version).is_some() {
                let then = "Applies would fail once it has gone, so before that,";
                output::headline(Tone::Doubtful, "note", format_args!("{named}. {then} {mend}"))?;
            } else {
                let then = "The CRD no longer has it, so applies of those fail. To mend that,";
                output::headline(Tone::Bad, "error", format_args!("{named}. {then} {mend}"))?;
            }
        }
        Ok(())
    }

    fn print_drop(&self, version: &str, outcome: &Outcome) -> io::Result<()> {
        output::line(format_args!(
            "managedFields moved off {version} in {}",
            objects(outcome.moved)
        ))?;
        for (manager, time) in &self.checked.writers {
            if !outcome.active_writers.contains(manager) {
                output::line(format_args!(
                    "  {manager} last changed one in {version} at {time}: see that it has moved on"
                ))?;
            }
        }
        print_problems("needed by", &outcome.named_by)?;
        if !outcome.not_seen.is_empty() {
            output::line(format_args!("not seen: {}", listed(&outcome.not_seen, 20)))?;
        }
        let (tone, verdict) = if outcome.is_complete() {
            (
                Tone::Good,
                "can go, as far as its writers show. Clients that only read it leave no trace.",
            )
        } else if !outcome.active_writers.is_empty() {
            let writers = listed(&outcome.active_writers, 10);
            (Tone::Bad, &*format!("cannot go yet: it is still written by {writers}"))
        } else if outcome.blocked.count + outcome.named_by.count > 0
            || outcome.not_trimmed.is_some()
        {
            (Tone::Bad, "cannot go yet")
        } else {
            (
                Tone::Doubtful,
                "may still be named by what was not seen. Run this again once that can be listed.",
            )
        };
        output::headline(tone, version, verdict)?;
        let Some(command) = self.before_removal() else { return Ok(()) };
        output::line(format_args!(
            "A server-side apply cannot take out spec.conversion, since another manager owns a part of it. \
             Once no client uses {version}, and just before the apply that removes it, run:"
        ))?;
        output::line(format_args!("  {command}"))
    }

    fn dropped(&self) -> Option<&str> {
        self.migration.removal().map(|removal| removal.version.name.as_str())
    }

    /// The versions that `managedFields` name and that are not being dropped, with in how many objects.
    fn still_managed(&self) -> impl Iterator<Item = (&String, &u64)> {
        let managed = self.checked.managed_versions.iter();
        managed.filter(|(version, _)| Some(version.as_str()) != self.dropped())
    }

    /// The command without which the version's removal would be refused, if there is one.
    fn before_removal(&self) -> Option<String> {
        let Migration { crd, definition, .. } = self.migration;
        let target = format!("crd/{}", definition.name);
        let args = ["patch", &target, "--type=json", "--patch", NO_CONVERSION];
        let is_needed = self.migration.removal()?.cannot_apply_away_conversion(crd);
        let flags = self.connection.kubectl_flags();
        is_needed
            .then(|| Command::kubectl(flags.iter().map(String::as_str).chain(args)).to_string())
    }
}

fn objects(count: u64) -> String {
    counted(count as usize, "object")
}

fn print_problems(word: &str, problems: &Problems) -> io::Result<()> {
    for Blocked { object, cause } in &problems.first {
        output::headline(Tone::Bad, word, format_args!("{object}: {cause}"))?;
    }
    match problems.count - problems.first.len() as u64 {
        0 => Ok(()),
        more => output::line(format_args!("and {more} more")),
    }
}
