//! `evenkeel probe`.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, bail};
use evenkeel_cluster::{Named, probe};
use evenkeel_diagnose::{Probed, Route};
use serde_json::json;
use tokio::time::Instant;

use crate::connection::Connection;
use crate::flags::{Reach, Samples, roots_in};
use crate::health::Health;
use crate::output::{Output, Tone, counted};
use crate::{flags, output};

#[derive(Debug, clap::Args)]
pub(crate) struct Probe {
    /// Configurations or CRDs, such as validating/NAME, mutating/NAME or crd/NAME. The default is
    /// all.
    #[arg(value_name = "KIND/NAME")]
    targets: Vec<Named>,
    /// Probe this URL, with no cluster.
    #[arg(long, conflicts_with_all = ["targets", "sample"])]
    url: Option<String>,
    /// The CAs to trust for --url, in PEM, in place of the system's.
    #[arg(long, requires = "url", value_name = "FILE")]
    ca_file: Option<PathBuf>,
    /// Also send a dry-run review to each webhook that declares no side effects.
    #[arg(long)]
    review: bool,
    /// Also have the API server call each webhook, in a dry run of a made-up object, where you may
    /// create one.
    #[arg(long, conflicts_with = "url")]
    dry_runs: bool,
    /// Probe again until all is well, for at most this long.
    #[arg(long, value_parser = flags::duration, value_name = "DURATION")]
    wait: Option<Duration>,
    #[command(flatten)]
    reach: Reach,
    #[command(flatten)]
    samples: Samples,
    /// How to print the result.
    #[arg(long, short, value_enum, default_value = "text")]
    output: Output,
}

impl Probe {
    pub async fn execute(self, connection: &Connection) -> Result<Health> {
        let deadline = Instant::now() + self.wait.unwrap_or_default();
        let Self { targets, review, dry_runs, .. } = self;
        let roots = self.ca_file.as_deref().map(roots_in).transpose()?;
        let samples = self.samples.read()?;
        let reach = self.reach.options();
        let probe = probe::Probe { targets, samples, review, dry_runs, reach, deadline };
        let results = match &self.url {
            Some(url) => probe.url(url, roots, &output::progress).await?,
            None => probe.cluster(&connection.config().await?, &output::progress).await?,
        };
        match self.output {
            Output::Text => print(&results)?,
            Output::Json => output::json(&json!({"results": results}))?,
        }
        if results.iter().any(|result| result.failed_layer.is_some()) {
            return Ok(Health::Faulty);
        }
        if let Some(cause) = results.iter().find_map(|result| result.cause.as_ref()) {
            bail!("not everything could be probed: {cause}");
        }
        Ok(Health::Well)
    }
}

fn print(results: &[Probed]) -> std::io::Result<()> {
    for result in results {
        let name =
            result.webhook.iter().filter(|name| !result.target.ends_with(&format!("/{name}")));
        let endpoint = result.endpoint.iter().filter(|endpoint| **endpoint != result.target);
        let subject: Vec<&str> =
            [&result.target].into_iter().chain(name).chain(endpoint).map(String::as_str).collect();
        let subject = format!("{} ({})", subject.join(" "), result.route);
        match (result.ok, result.failed_layer) {
            (true, _) => output::headline(Tone::Good, "ok  ", subject)?,
            (false, Some(layer)) => {
                output::headline(Tone::Bad, "FAIL", format_args!("{subject} at {layer}"))?
            }
            (false, None) => output::headline(Tone::Doubtful, "skip", subject)?,
        }
        for text in result.cause.iter().chain(&result.note) {
            output::line(format_args!("     {text}"))?;
        }
    }
    let failed = results.iter().filter(|result| result.failed_layer.is_some()).count();
    output::line(format_args!("{}, {failed} failed", counted(results.len(), "probe")))?;
    let routed = results.iter().filter(|it| it.route == Route::ApiServer);
    let own_route = |result: &Probed| routed.clone().any(|it| it.webhook == result.webhook);
    if failed == 0 && results.iter().any(|result| result.webhook.is_some() && !own_route(result)) {
        output::aside(
            "Only the api-server route shows that the API server gets through. \
             --dry-runs or --sample FILE tests it for admission.",
        );
    }
    Ok(())
}
