//! `evenkeel migrate`.

use anyhow::{Result, ensure};
use evenkeel_cluster::Named;
use evenkeel_cluster::probe::Replicas;
use evenkeel_core::text::{is_dns_label, listed};
use evenkeel_runtime::migration::{Checked, Migration, Outcome, Phase};
use evenkeel_versions::Converter;

use super::migration_report::Report;
use crate::connection::Connection;
use crate::flags::Reach;
use crate::health::Health;
use crate::output;
use crate::output::{Output, counted};
use crate::terminal::{Ticker, confirmed};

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
    /// Go on although this field is lost or changed, as in spec.legacy.
    #[arg(long, value_delimiter = ',', value_name = "PATH")]
    waive: Vec<String>,
    /// Go on although an old version is not served or refuses writes, so that nothing shows what its objects lose.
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
        let client = evenkeel_cluster::client(&config)?;
        let mut migration =
            Migration::of(&client, self.crd.of_crd()?, self.drop.as_deref()).await?;
        migration.rate = self.rate;
        migration.waived = self.waive.clone();
        // They are announced, and the user is asked.
        migration.goes_unchecked = self.unchecked;
        migration.accepts_alterations = true;
        let checked = migration.check(&progress_on(Ticker::default(), None)).await?;
        let mut report =
            Report { migration: &migration, checked: &checked, outcome: None, connection };
        if checked.losses.count > 0 || !migration.is_needed() {
            report.outcome = (checked.losses.count == 0).then(Outcome::default);
            return report.print(self.output);
        }
        let replicas = if migration.calls_the_webhook() {
            Some(Replicas::of(&migration.crd, &client, &self.reach.options()).await?)
        } else {
            None
        };
        let converter = replicas.as_ref().map(|replicas| replicas as &dyn Converter);
        output::aside(format!("context {}, at {}", connection.context_name(), config.cluster_url));
        self.announce(&migration, &checked);
        ensure!(self.yes || confirmed()?, "nothing was changed: answer yes, or say --yes");
        let progress = progress_on(Ticker::default(), Some(checked.objects));
        let outcome = migration.run(&checked, converter, &progress).await;
        drop(progress);
        report.outcome = Some(outcome?);
        report.print(self.output)
    }

    fn announce(&self, migration: &Migration, checked: &Checked) {
        let definition = &migration.definition;
        let objects = counted(checked.objects as usize, "object");
        let storage = &definition.storage().name;
        let old = migration.old_versions.join(", ");
        output::aside(format!(
            "{} has {objects}. With at most {} writes a second, this will:",
            definition.name, self.rate
        ));
        output::aside(format!("  rewrite each in {storage}"));
        if !old.is_empty() {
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
}

fn progress_on(ticker: Ticker, total: Option<u64>) -> impl Fn(Phase, u64) + Sync {
    let total = total.map(|total| format!(" of {total}")).unwrap_or_default();
    move |phase, count| match phase {
        Phase::Checking => ticker.show(format_args!("checking: {count}")),
        Phase::Rewriting => ticker.show(format_args!("writing: {count}{total}")),
        Phase::Searching => {
            ticker.show(format_args!("looking for the version in other objects: {count}"))
        }
        Phase::Confirming => ticker.show(format_args!("looking for writers: {count}{total}")),
    }
}
