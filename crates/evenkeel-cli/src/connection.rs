//! Finds the cluster as kubectl does.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use evenkeel_core::text::is_dns_label;
use evenkeel_runtime::api;
use evenkeel_runtime::api::Address;
use kube::api::DynamicObject;
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Client, Config};
use serde_json::{Value, json};

/// Above the 30 s that the API server gives a webhook, so that its own error arrives first.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(35);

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
    /// The namespace, if one was asked for.
    pub fn namespace(&self) -> Option<&str> {
        self.namespace.as_deref()
    }

    /// The flags that take kubectl to the same cluster.
    pub fn kubectl_flags(&self) -> Vec<String> {
        let file = self.kubeconfig.iter().map(|file| format!("--kubeconfig={}", file.display()));
        file.chain(self.context.iter().map(|context| format!("--context={context}"))).collect()
    }

    /// The context in use, for showing.
    pub fn context_name(&self) -> String {
        let file = self.kubeconfig.as_ref().map_or_else(Kubeconfig::read, Kubeconfig::read_from);
        let current = file.ok().and_then(|file| file.current_context);
        self.context.clone().or(current).unwrap_or("(none)".into())
    }

    pub async fn client(&self) -> Result<Client> {
        client(self.config().await?)
    }

    /// Its default namespace is the one asked for.
    pub async fn config(&self) -> Result<Config> {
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
        config.connect_timeout = Some(REQUEST_TIMEOUT);
        // A retry would hide the very failures that these commands look for.
        config.default_retry = false;
        Ok(config)
    }
}

pub(crate) fn client(config: Config) -> Result<Client> {
    Client::try_from(config).map_err(api_error)
}

/// Gives one request its time limit.
pub(crate) async fn in_time<T>(request: impl Future<Output = kube::Result<T>>) -> kube::Result<T> {
    api::within(REQUEST_TIMEOUT, request).await
}

/// Gets one object.
pub(crate) async fn get(client: &Client, address: &Address) -> kube::Result<Value> {
    in_time(address.api::<DynamicObject>(client).get(&address.name)).await.map(|it| json!(it))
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
