//! Finds the cluster as kubectl does.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use evenkeel_core::text::is_dns_label;
use kube::config::{KubeConfigOptions, Kubeconfig, KubeconfigError};
use kube::{Client, Config};

/// Below a request's own limit, so that the error is one which names the server.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);

#[derive(Debug, Clone, clap::Args)]
pub(crate) struct Connection {
    /// The kubeconfig file, in place of $KUBECONFIG or ~/.kube/config.
    #[arg(long, global = true, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context, in place of its current one. ls and doctor take several.
    #[arg(long = "context", global = true, value_name = "CONTEXT")]
    contexts: Vec<String>,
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
        file.chain(self.context().iter().map(|context| format!("--context={context}"))).collect()
    }

    /// The context in use, for showing.
    pub fn context_name(&self) -> String {
        let current = self.kubeconfig().ok().flatten().and_then(|file| file.current_context);
        self.context().or(current).unwrap_or("(none)".into())
    }

    /// One for each context, if several are named or `all` are wanted.
    pub fn fleet(&self, all: bool) -> Result<Option<Vec<Self>>> {
        ensure!(
            !all || self.contexts.is_empty(),
            "--all-contexts takes no --context: leave one out"
        );
        let mut names = self.contexts.clone();
        if all {
            let file = self.kubeconfig().map_err(plain).context("cannot read the kubeconfig")?;
            names.extend(file.into_iter().flat_map(|it| it.contexts).map(|context| context.name));
            ensure!(!names.is_empty(), "the kubeconfig has no context: check --kubeconfig");
        } else if names.len() < 2 {
            return Ok(None);
        }
        let each = BTreeSet::from_iter(names).into_iter();
        Ok(Some(each.map(|name| Self { contexts: vec![name], ..self.clone() }).collect()))
    }

    fn context(&self) -> Option<String> {
        self.contexts.first().cloned()
    }

    pub async fn client(&self) -> Result<Client> {
        evenkeel_cluster::client(&self.config().await?)
    }

    /// Its default namespace is the one asked for.
    pub async fn config(&self) -> Result<Config> {
        ensure!(self.contexts.len() < 2, "only ls and doctor take several contexts: name one");
        let mut config = self.find().await?;
        if has_oidc_refresh(&config) {
            self.have_kubectl_refresh().await;
            config = self.find().await?;
        }
        if let Some(namespace) = &self.namespace {
            ensure!(is_dns_label(namespace), "a namespace cannot be called {namespace:?}");
            config.default_namespace.clone_from(namespace);
        }
        config.connect_timeout = Some(CONNECT_TIMEOUT);
        // A retry would hide the very failures that these commands look for.
        config.default_retry = false;
        Ok(config)
    }

    async fn find(&self) -> Result<Config> {
        let options = KubeConfigOptions { context: self.context(), ..Default::default() };
        let config = match self.kubeconfig() {
            Ok(Some(file)) if file.current_context.is_some() || self.context().is_some() => {
                Config::from_custom_kubeconfig(file, &options).await.map_err(plain)
            }
            Ok(_) if self.kubeconfig.is_some() => Err(anyhow!("the file has no current context")),
            Ok(_) if self.context().is_some() => {
                Config::from_kubeconfig(&options).await.map_err(plain)
            }
            Ok(_) => Config::infer().await.map_err(plain),
            Err(error) => Err(plain(error)),
        };
        config.context("cannot find a cluster, so check --kubeconfig and --context")
    }

    /// The file that was named, or else those in `$KUBECONFIG` that exist, or else the usual one.
    fn kubeconfig(&self) -> Result<Option<Kubeconfig>, KubeconfigError> {
        if let Some(file) = &self.kubeconfig {
            return Kubeconfig::read_from(file).map(Some);
        }
        let Some(list) = std::env::var_os("KUBECONFIG").filter(|list| !list.is_empty()) else {
            return Ok(Kubeconfig::read().ok());
        };
        let mut files = std::env::split_paths(&list).filter(|file| file.exists());
        files
            .try_fold(Kubeconfig::default(), |all, file| all.merge(Kubeconfig::read_from(file)?))
            .map(Some)
    }

    /// A provider may take each refresh token only once. kubectl saves the next, and kube does not,
    /// which would leave the user logged out. So kube refreshes only where kubectl is missing.
    async fn have_kubectl_refresh(&self) {
        let mut kubectl = tokio::process::Command::new("kubectl");
        kubectl.args(self.kubectl_flags()).args(["get", "--raw=/version"]).kill_on_drop(true);
        _ = tokio::time::timeout(CONNECT_TIMEOUT, kubectl.output()).await;
    }
}

fn has_oidc_refresh(config: &Config) -> bool {
    let mut provider = config.auth_info.auth_provider.iter();
    provider.any(|it| it.name == "oidc" && it.config.contains_key("refresh-token"))
}

/// kube's messages already hold their causes. A YAML error goes on to quote the file, credentials
/// and all, so only its first line is kept.
fn plain(error: impl std::fmt::Display) -> anyhow::Error {
    anyhow!("{}", error.to_string().lines().next().unwrap_or_default())
}
