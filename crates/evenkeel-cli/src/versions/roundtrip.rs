//! `evenkeel roundtrip`.

use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use evenkeel_cluster::probe::Replicas;
use evenkeel_cluster::{Named, conversion};
use evenkeel_core::text::listed;
use evenkeel_versions::{Converter, Definition, Origin, RoundTrips, Unchanged};
use kube::Client;
use serde_json::{Value, json};

use super::counting::Counting;
use super::findings;
use crate::connection::Connection;
use crate::flags::{Reach, roots_in};
use crate::health::Health;
use crate::output::Output;
use crate::terminal::Ticker;
use crate::{files, output};

#[derive(Debug, clap::Args)]
pub(crate) struct Roundtrip {
    /// The CRD.
    #[arg(value_name = "crd/NAME")]
    crd: Named,
    /// How many objects to generate for each version.
    #[arg(long, default_value_t = 500, value_parser = clap::value_parser!(u32).range(..=1_000_000))]
    count: u32,
    /// The seed of those objects. The default is a new one.
    #[arg(long)]
    seed: Option<u64>,
    /// How many of the cluster's own objects to send too.
    #[arg(long, default_value_t = 10_000, value_name = "COUNT")]
    real: usize,
    /// Also send the objects in this file.
    #[arg(long, value_name = "FILE")]
    sample: Vec<PathBuf>,
    /// Accept whatever happens to this field and those within it, as in spec.ports[*].name.
    #[arg(long, value_delimiter = ',', value_name = "PATH")]
    waive: Vec<String>,
    /// Print the values of real objects too, and what the webhook says of them.
    #[arg(long)]
    show_values: bool,
    /// Print each minor finding in full, in place of one line for each kind.
    #[arg(long)]
    all: bool,
    /// Call this URL in place of the CRD's webhook, as for a build that is not deployed yet.
    #[arg(long)]
    url: Option<String>,
    /// The CAs to trust for --url, in PEM, in place of the system's.
    #[arg(long, requires = "url", value_name = "FILE")]
    ca_file: Option<PathBuf>,
    #[command(flatten)]
    reach: Reach,
    /// How to print the result.
    #[arg(long, short, value_enum, default_value = "text")]
    output: Output,
}

impl Roundtrip {
    pub async fn execute(self, connection: &Connection) -> Result<Health> {
        let name = self.crd.of_crd()?;
        let client = connection.client().await?;
        let crd = conversion::get_crd(&client, name).await?;
        let definition = Definition::read(&crd)?;
        ensure!(
            definition.in_use().count() > 1,
            "{name} serves one version, so nothing is converted"
        );
        let ticker = Ticker::default();
        ticker.show("reaching the webhook");
        let converter = Counting::new(self.converter(&crd, &client).await?, ticker);
        let mut trips = RoundTrips::new(&definition, &converter);
        trips.waived = self.waive.clone();
        trips.shows_values = self.show_values;

        let seed = self.seed.unwrap_or_else(|| fastrand::u32(..).into());
        trips.generate(seed, self.count as usize).await?;
        let generated = trips.sent;
        self.send_samples(&definition, &mut trips).await?;
        let unread = conversion::send_real(&client, &definition, self.real, &mut trips).await?;
        converter.ticker.clear();

        let replicas = converter.replicas();
        let real = trips.sent - generated;
        trips.findings.sort_by_key(|finding| (!finding.is_fault(), finding.minor, finding.kind));
        let is_well = trips.faults().next().is_none();
        match self.output {
            Output::Json => output::json(&json!({
                "crd": name,
                "seed": seed,
                "replicas": replicas,
                "generated": generated,
                "real": real,
                "findings": trips.findings,
                "notGenerated": trips.missed,
                "notSeen": unread,
                "ok": is_well,
            }))?,
            Output::Text => {
                findings::print(&trips.findings, self.all)?;
                let faults = findings::summary(&trips.findings);
                let replicas = listed(replicas, 3);
                output::line(format_args!(
                    "{faults} on {replicas}. Objects: {generated} from the seed {seed}, {real} real."
                ))?;
                for missed in &trips.missed {
                    let what = if missed.is_left_out { "not generated" } else { "not checked" };
                    let path = findings::field(&missed.path);
                    output::line(format!(
                        "{what}: {path} in {}: {}",
                        missed.version, missed.cause
                    ))?;
                }
                unread.iter().try_for_each(|it| output::line(format_args!("not seen: {it}")))?;
            }
        }
        ensure!(!is_well || trips.sent > 0, "no object was sent: give some with --sample");
        Ok(if is_well { Health::Well } else { Health::Faulty })
    }

    async fn converter(&self, crd: &Value, client: &Client) -> Result<Box<dyn Converter>> {
        let roots = self.ca_file.as_deref().map(roots_in).transpose()?;
        let reach = self.reach.options();
        Ok(match &self.url {
            Some(url) => Box::new(Replicas::at(url, roots, client, &reach)?),
            None if crd["spec"]["conversion"]["strategy"] != "Webhook" => Box::new(Unchanged),
            None => Box::new(Replicas::of(crd, client, &reach).await?),
        })
    }

    async fn send_samples<'a>(
        &self,
        definition: &'a Definition,
        trips: &mut RoundTrips<'a>,
    ) -> Result<()> {
        for sample in files::read_manifests(&self.sample)? {
            let name = sample.reference();
            let is_its = sample.kind() == definition.kind && !sample.name().is_empty();
            let Some(version) = definition.version(sample.text("/apiVersion")).filter(|_| is_its)
            else {
                bail!("the sample {name} is no named object of {}", definition.name);
            };
            let mut object = sample.value.clone();
            version.schema.prune(&mut object);
            version.schema.default_all(&mut object);
            if let Some(flaw) = version.schema.violations(&object).first() {
                bail!("the sample {name} could never be stored: {} {}", flaw.path, flaw.cause);
            }
            trips.send(version, &[object], Origin::Real).await?;
        }
        Ok(())
    }
}
