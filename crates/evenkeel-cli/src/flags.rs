//! Values that several commands take.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, ensure};
use evenkeel_cluster::probe;
use evenkeel_core::pki::{Bundle, Chain};
use evenkeel_core::text::parse_duration;
use evenkeel_objects::Object;
use kube::Config;

use crate::files;

const PROBE_TIMEOUT: &str = "5s";
pub(crate) const READ_FOR: &str = "20s";
const LONGEST_DURATION: Duration = Duration::from_secs(7 * 24 * 3600);

/// Reads a flag's duration, within a bound that no clock arithmetic can overflow.
pub(crate) fn duration(text: &str) -> Result<Duration> {
    let duration = parse_duration(text)?;
    ensure!(
        !duration.is_zero() && duration <= LONGEST_DURATION,
        "expected more than 0s, and at most 7d"
    );
    Ok(duration)
}

/// How probes get to a webhook.
#[derive(Debug, Clone, clap::Args)]
pub(crate) struct Reach {
    /// How long each probe may take.
    #[arg(long, default_value = PROBE_TIMEOUT, value_parser = duration, value_name = "DURATION")]
    timeout: Duration,
    /// Dial pods at their addresses. That is the default inside a cluster, and port-forward
    /// outside.
    #[arg(long)]
    direct: bool,
    /// Present the certificate and key in this PEM file to a webhook that asks for one.
    #[arg(long, value_name = "FILE", value_parser = identity_in)]
    client_cert: Option<Chain>,
}

impl Reach {
    /// As with no flag given.
    pub fn by_default() -> Result<Self> {
        Ok(Self { timeout: duration(PROBE_TIMEOUT)?, direct: false, client_cert: None })
    }

    pub fn options(&self) -> probe::Reach {
        let direct = self.direct || std::env::var_os("KUBERNETES_SERVICE_HOST").is_some();
        probe::Reach { timeout: self.timeout, direct, client_cert: self.client_cert.clone() }
    }
}

fn identity_in(file: &str) -> Result<Chain, String> {
    let pem = files::read(Path::new(file)).map_err(|error| format!("{error:#}"))?;
    Chain::from_pem(&pem)
        .map_err(|error| format!("{error}: put the certificate and its key in one file"))
}

/// The CAs in the file that `--ca-file` names.
pub(crate) fn roots_in(file: &Path) -> Result<Bundle> {
    let bundle = Bundle::from_pem(&files::read(file)?);
    ensure!(
        !bundle.is_empty(),
        "{} holds no certificate in PEM form: decode it first if it is base64",
        file.display()
    );
    Ok(bundle)
}

/// Whose writes the dry runs are.
#[derive(Debug, clap::Args)]
pub(crate) struct Writer {
    /// Make the dry runs as this user. Reads stay your own.
    #[arg(long = "as", value_name = "USER")]
    user: Option<String>,
    /// A group of that user. Repeat it.
    #[arg(long = "as-group", value_name = "GROUP", requires = "user")]
    groups: Vec<String>,
}

impl Writer {
    pub fn config(&self, own: &Config) -> Config {
        let mut config = own.clone();
        if self.user.is_some() {
            config.auth_info.impersonate.clone_from(&self.user);
            config.auth_info.impersonate_groups = Some(self.groups.clone());
        }
        config
    }
}

/// The bound on reading custom objects.
#[derive(Debug, clap::Args)]
pub(crate) struct Reading {
    /// How long to read custom objects for. Those that are left are listed as not seen.
    #[arg(long, default_value = READ_FOR, value_parser = duration, value_name = "DURATION")]
    pub read_for: Duration,
}

/// Objects with which to test the API server's own route.
#[derive(Debug, clap::Args)]
pub(crate) struct Samples {
    /// Also have the API server call the webhooks, in a dry-run create of the objects in this file.
    #[arg(long, value_name = "FILE")]
    sample: Vec<PathBuf>,
}

impl Samples {
    pub fn read(&self) -> Result<Vec<Object>> {
        let objects = files::read_manifests(&self.sample)?;
        ensure!(
            self.sample.is_empty() || !objects.is_empty(),
            "the sample holds no Kubernetes object"
        );
        Ok(objects)
    }
}
