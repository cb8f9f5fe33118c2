//! The flags that `probe`, `doctor` and `monitor` share.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use evenkeel_core::pki::{Bundle, Chain};
use evenkeel_diagnose::Request;
use evenkeel_objects::{Inventory, Object};
use kube::Client;

use crate::files;

/// How probes get to a webhook.
#[derive(Debug, Clone, clap::Args)]
pub(crate) struct Reach {
    /// How long each probe may take.
    #[arg(long, default_value = "5s", value_parser = crate::flags::duration, value_name = "DURATION")]
    pub(super) timeout: Duration,
    /// Dial pods at their addresses. That is the default inside a cluster, and port-forward
    /// outside.
    #[arg(long)]
    direct: bool,
    /// Present the certificate and key in this PEM file to a webhook that asks for one.
    #[arg(long, value_name = "FILE", value_parser = identity_in)]
    pub(super) client_cert: Option<Chain>,
}

impl Default for Reach {
    fn default() -> Self {
        Self { timeout: Duration::from_secs(5), direct: false, client_cert: None }
    }
}

impl Reach {
    pub(super) fn is_direct(&self) -> bool {
        self.direct || std::env::var_os("KUBERNETES_SERVICE_HOST").is_some()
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

/// Objects with which to test the API server's own route.
#[derive(Debug, Default, clap::Args)]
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

/// The creation of each of `samples`. One that names no namespace goes into the client's.
pub(crate) fn requests(
    samples: &[Object],
    inventory: &Inventory,
    client: &Client,
) -> Result<Vec<Request>> {
    let request = |sample: &Object| {
        let (api_version, name) = (sample.text("/apiVersion"), sample.reference());
        let resource = inventory.catalog.find(api_version, sample.kind()).with_context(|| {
            format!("the cluster does not serve the sample {name} in {api_version}")
        })?;
        ensure!(sample.at("/metadata").is_object(), "the sample {name} has no metadata");
        Ok(Request::create(resource, &sample.value, client.default_namespace()))
    };
    samples.iter().map(request).collect()
}
