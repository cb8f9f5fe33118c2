//! The command line.

use std::io::Write;
use std::path::PathBuf;

use anyhow::Context;
use evenkeel::{ChartValue, Install, Webhooks};
use k8s_openapi::api::rbac::v1::PolicyRule;
use tracing_subscriber::EnvFilter;

/// Requires labels by policy, and has a drain wait for busy pods.
#[derive(Debug, clap::Parser)]
#[command(version)]
pub enum Command {
    /// Print the manifests that install the engine.
    Manifests {
        /// The namespace to install into. It must exist.
        #[arg(long, short)]
        namespace: String,
        /// The image whose entrypoint is this binary.
        #[arg(long)]
        image: String,
    },
    /// Write a Helm chart that installs the engine.
    Chart {
        /// The chart's folder.
        #[arg(value_name = "DIR")]
        folder: PathBuf,
        /// The image whose entrypoint is this binary.
        #[arg(long)]
        image: String,
    },
    /// Serve the webhooks. EVENKEEL_* variables configure the server.
    Run,
    /// Answer a development cluster's calls from this machine, until Ctrl-C.
    Laptop {
        /// The namespace that the engine is, or would be, installed in.
        #[arg(long, short)]
        namespace: String,
        /// Where the API server reaches this machine, such as `https://192.0.2.1:9443`.
        #[arg(long)]
        url: String,
    },
}

impl Command {
    /// Does what the command line asks.
    pub async fn execute(self, webhooks: Webhooks) -> anyhow::Result<()> {
        match self {
            Self::Manifests { namespace, image } => {
                let manifests = webhooks.manifests(install(&namespace, &image))?;
                Ok(write!(std::io::stdout(), "{manifests}")?)
            }
            Self::Chart { folder, image } => {
                let chart = webhooks.chart(env!("CARGO_PKG_VERSION"), |it| install(it, &image))?;
                Ok(chart.write_to(folder)?)
            }
            Self::Run => Ok(webhooks.bind(connect().await?).await?.run_until_signal().await?),
            Self::Laptop { namespace, url } => {
                let install = Install::at_url(namespace, url);
                Ok(webhooks.take_over(connect().await?, install).await?.run_until_signal().await?)
            }
        }
    }
}

/// An install in the cluster. The cache of policies brings its own RBAC.
pub fn install(namespace: &str, image: &str) -> Install {
    let get_pods = PolicyRule {
        api_groups: Some(vec![String::new()]),
        resources: Some(vec!["pods".into()]),
        verbs: vec!["get".into()],
        ..PolicyRule::default()
    };
    let level =
        ChartValue::new("logLevel", "info").one_of(["warn", "info", "debug"]).env("RUST_LOG");
    Install::in_cluster(namespace, image).args(["run"]).cluster_rule(get_pods).value(level)
}

async fn connect() -> anyhow::Result<kube::Client> {
    let filter = EnvFilter::try_from_default_env().unwrap_or_else(|_| "info".into());
    tracing_subscriber::fmt().with_env_filter(filter).with_ansi(false).init();
    kube::Client::try_default().await.context("cannot find a cluster: set KUBECONFIG")
}
