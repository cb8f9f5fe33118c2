//! Finds the cluster as kubectl does.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use evenkeel_core::text::is_dns_label;
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Client, Config};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Debug, clap::Args)]
pub(crate) struct Connection {
    /// The kubeconfig file, in place of $KUBECONFIG or ~/.kube/config.
    #[arg(long, global = true, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context, in place of its current one.
    #[arg(long, global = true)]
    context: Option<String>,
    /// The namespace, in place of the context's.
    #[arg(long, short, global = true)]
    namespace: Option<String>,
}

impl Connection {
    /// A client whose default namespace is the one asked for.
    pub async fn client(&self) -> Result<Client> {
        let options = KubeConfigOptions { context: self.context.clone(), ..Default::default() };
        let config = match (&self.kubeconfig, &self.context) {
            (Some(file), _) => match Kubeconfig::read_from(file) {
                Ok(kubeconfig) => Config::from_custom_kubeconfig(kubeconfig, &options).await,
                Err(error) => Err(error),
            }
            .map_err(plain),
            (None, Some(_)) => Config::from_kubeconfig(&options).await.map_err(plain),
            (None, None) => Config::infer().await.map_err(plain),
        };
        let mut config =
            config.context("cannot find a cluster, so check --kubeconfig and --context")?;
        if let Some(namespace) = &self.namespace {
            ensure!(is_dns_label(namespace), "a namespace cannot be called {namespace:?}");
            config.default_namespace.clone_from(namespace);
        }
        (config.connect_timeout, config.read_timeout) =
            (Some(REQUEST_TIMEOUT), Some(REQUEST_TIMEOUT));
        Client::try_from(config).map_err(api_error)
    }
}

/// The API server's own words, or else the deepest cause.
pub(crate) fn api_error(error: kube::Error) -> anyhow::Error {
    match error {
        kube::Error::Api(status) => anyhow!("{}", status.message),
        other => anyhow!("{}", anyhow::Error::from(other).root_cause()),
    }
}

/// kube's messages already hold their causes. A YAML error goes on to quote the file, credentials
/// and all, so only its first line is kept.
fn plain(error: impl std::fmt::Display) -> anyhow::Error {
    anyhow!("{}", error.to_string().lines().next().unwrap_or_default())
}
