//! `evenkeel migrate`.

use anyhow::{Result, ensure};
use evenkeel_core::text::{is_dns_label, listed};
use evenkeel_runtime::migration::{Blocked, Checked, Migration, Outcome, Phase, Problems};
use evenkeel_versions::Converter;
use serde_json::json;

use super::webhook::replicas_of;
use crate::cluster::Named;
use crate::connection::Connection;
use crate::health::Health;
use crate::output::{Output, Tone, counted};
use crate::probe::Reach;
use crate::terminal::{Ticker, confirmed};
use crate::{connection, output};

#[derive(Debug, clap::Args)]
pub(crate) struct Migrate {
    /// The CRD.
    #[arg(value_name = "crd/NAME")]
    crd: Named,
    /// Also move managedFields off this version, and say whether it can go.
    #[arg(long, value_name = "VERSION")]
    drop: Option<String>,
    /// The most writes to make in a second, dry runs included.
    #[arg(long, default_value_t = 50, value_parser = clap::value_parser!(u32).range(1..=10_000))]
    rate: u32,
    /// Go on although this field of an old version is lost, as in spec.legacy.
    #[arg(long, value_delimiter = ',', value_name = "PATH")]
    waive: Vec<String>,
    /// Go on although an old version is not served, so that nothing shows what its objects lose.
    #[arg(long)]
    unchecked: bool,
    /// Do not ask first.
    #[arg(long, short)]
    yes: bool,
    #[command(flatten)]
    reach: Reach,
    /// How to print the result.
    #[arg(long, short, value_enum, default_value = "text")]
    output: Output,
}

impl Migrate {
    pub async fn execute(self, connection: &Connection) -> Result<Health> {
        ensure!(
            self.drop.as_deref().is_none_or(is_dns_label),
            "--drop takes a version, such as v1alpha1"
        );
        ensure!(
            connection.namespace().is_none(),
            "a migration is of every namespace: leave out --namespace"
        );
        let config = connection.config().await?;
        let client = connection::client(config.clone())?;
        let mut migration =
            Migration::of(&client, self.crd.of_crd()?, self.drop.as_deref()).await?;
        (migration.rate, migration.waived) = (self.rate, self.waive.clone());
        migration.goes_unchecked = self.unchecked;
        if !migration.is_needed() {
            return self.report(&migration, &Checked::default(), Some(&Outcome::default()));
        }
        let checked = migration.check(&progress_on(Ticker::default(), None)).await?;
        if checked.losses.count > 0 {
            return self.report(&migration, &checked, None);
        }
        let replicas = match migration.calls_the_webhook() {
            true => Some(replicas_of(&migration.crd, &client, &self.reach).await?),
            false => None,
        };
        let converter = replicas.as_ref().map(|replicas| replicas as &dyn Converter);
        output::aside(format!("context {}, at {}", connection.context_name(), config.cluster_url));
        self.announce(&migration, &checked);
        ensure!(self.yes || confirmed()?, "nothing was changed: answer yes, or say --yes");
        let progress = progress_on(Ticker::default(), Some(checked.objects));
        let outcome = migration.run(&checked, converter, &progress).await;
        drop(progress);
        self.report(&migration, &checked, Some(&outcome?))
    }

    fn announce(&self, migration: &Migration, checked: &Checked) {
        let (definition, objects) =
            (&migration.definition, counted(checked.objects as usize, "object"));
        let (storage, old) = (&definition.storage().name, migration.old_versions.join(", "));
        output::aside(format!(
            "{} has {objects}. With at most {} writes a second, this will:",
            definition.name, self.rate
        ));
        if !old.is_empty() {
            output::aside(format!(
                "  rewrite each in {storage}, or have the cluster's StorageVersionMigration do that at its own pace"
            ));
            output::aside(format!("  then take {old} out of storedVersions"));
        }
        if let Some(version) = &self.drop {
            output::aside(format!(
                "  move managedFields from {version} to {storage}, keeping who owns what"
            ));
        }
        if checked.refused.count > 0 {
            let names = listed(checked.refused.first.iter().map(|it| &it.object), 3);
            output::aside(format!("It cannot finish, since a dry run was refused for {names}."));
        }
        for (path, count) in &checked.altered {
            let objects = counted(*count as usize, "object");
            output::aside(format!(
                "In {objects}, {path} will gain a value or lose a zero. That is right if it is a default."
            ));
        }
        for version in &checked.unchecked_versions {
            output::aside(format!(
                "{version} is not served, so what its objects would lose was not checked."
            ));
        }
    }

    /// There is no `outcome` if the check has stopped it.
    fn report(
        &self,
        migration: &Migration,
        checked: &Checked,
        outcome: Option<&Outcome>,
    ) -> Result<Health> {
        let (definition, is_complete) =
            (&migration.definition, outcome.is_some_and(Outcome::is_complete));
        match (self.output, outcome) {
            (Output::Json, _) => output::json(&json!({
                "crd": definition.name,
                "storageVersion": definition.storage().name,
                "oldVersions": migration.old_versions,
                "check": checked,
                "outcome": outcome,
                "canDrop": self.drop.as_ref().map(|_| is_complete),
                "ok": is_complete,
            }))?,
            (Output::Text, Some(outcome)) => self.print(migration, checked, outcome)?,
            (Output::Text, None) => {
                print_problems("damaged", &checked.losses)?;
                output::line(
                    "Nothing was changed. The cause is the conversion, which evenkeel roundtrip tests, or a mutating webhook. --waive accepts it.",
                )?;
            }
        }
        Ok(if is_complete { Health::Well } else { Health::Faulty })
    }

    fn print(
        &self,
        migration: &Migration,
        checked: &Checked,
        outcome: &Outcome,
    ) -> std::io::Result<()> {
        let storage = &migration.definition.storage().name;
        print_problems("blocked", &outcome.blocked)?;
        if !migration.old_versions.is_empty() {
            let by = if outcome.by_the_cluster { ", by a StorageVersionMigration" } else { "" };
            output::line(format_args!(
                "{} rewritten in {storage}{by}",
                counted(outcome.rewritten as usize, "object")
            ))?;
        }
        match &outcome.not_trimmed {
            Some(cause) => output::line(format_args!(
                "storedVersions is as it was, since {cause}. Mend that, and run this again."
            ))?,
            None => output::line(format_args!("storedVersions is [{storage}]"))?,
        }
        let Some(version) = &self.drop else { return Ok(()) };
        output::line(format_args!(
            "managedFields moved off {version} in {}",
            counted(outcome.moved as usize, "object")
        ))?;
        for (manager, time) in &checked.writers {
            if !outcome.active_writers.contains(manager) {
                output::line(format_args!(
                    "  {manager} last changed one in {version} at {time}: see that it has moved on"
                ))?;
            }
        }
        match &outcome.active_writers[..] {
            [] if outcome.is_complete() => output::headline(
                Tone::Good,
                version,
                "can go, as far as its writers show. Clients that only read it leave no trace.",
            ),
            [] => output::headline(Tone::Bad, version, "cannot go yet"),
            writers => output::headline(
                Tone::Bad,
                version,
                format_args!("cannot go yet: it is still written by {}", listed(writers, 10)),
            ),
        }
    }
}

fn progress_on(ticker: Ticker, total: Option<u64>) -> impl Fn(Phase, u64) + Sync {
    let total = total.map(|total| format!(" of {total}")).unwrap_or_default();
    move |phase, count| match phase {
        Phase::Checking => ticker.show(format_args!("checking: {count}")),
        Phase::Rewriting => ticker.show(format_args!("writing: {count}{total}")),
        Phase::Waiting => ticker.show("waiting for the cluster's StorageVersionMigration"),
        Phase::Confirming => ticker.show(format_args!("looking for writers: {count}{total}")),
    }
}

fn print_problems(word: &str, problems: &Problems) -> std::io::Result<()> {
    for Blocked { object, cause } in &problems.first {
        output::headline(Tone::Bad, word, format_args!("{object}: {cause}"))?;
    }
    match problems.count - problems.first.len() as u64 {
        0 => Ok(()),
        more => output::line(format_args!("and {more} more")),
    }
}
