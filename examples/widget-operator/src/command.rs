//! The command line.

use std::io::{IsTerminal, Write};
use std::path::PathBuf;

use anyhow::Context;
use evenkeel::Install;
use k8s_openapi::api::rbac::v1::PolicyRule;
use tracing_subscriber::EnvFilter;

use crate::controller;
use crate::webhooks::webhooks;

/// An operator for widgets.example.com.
#[derive(Debug, clap::Parser)]
#[command(version)]
pub enum Command {
    /// Print the manifests that install the operator.
    Manifests {
        /// The namespace to install into. It must exist.
        #[arg(long, short)]
        namespace: String,
        /// The image whose entrypoint is this binary.
        #[arg(long, required_unless_present = "url")]
        image: Option<String>,
        /// How many replicas to run.
        #[arg(long, default_value_t = 2)]
        replicas: u16,
        /// Set no user id on the pod, for OpenShift.
        #[arg(long)]
        openshift: bool,
        /// Steer an API server that picks endpoints itself, as on GKE and k3s.
        #[arg(long)]
        steer: bool,
        /// Register a process outside the cluster, which the API server reaches at this URL.
        #[arg(long, conflicts_with_all = ["image", "replicas", "openshift", "steer"])]
        url: Option<String>,
        /// Print only this stage, for Flux.
        #[arg(long)]
        stage: Option<Stage>,
    },
    /// Write a Helm chart that installs the operator.
    Chart {
        /// The chart's folder.
        #[arg(value_name = "DIR")]
        folder: PathBuf,
        /// The image whose entrypoint is this binary.
        #[arg(long)]
        image: String,
        /// The chart's version.
        #[arg(long, value_name = "VERSION", default_value = env!("CARGO_PKG_VERSION"))]
        chart_version: String,
        /// Set no user id on the pod, for OpenShift.
        #[arg(long)]
        openshift: bool,
        /// Steer an API server that picks endpoints itself, as on GKE and k3s.
        #[arg(long)]
        steer: bool,
    },
    /// Write an OLM bundle that installs the operator.
    Bundle {
        /// The bundle's folder.
        #[arg(value_name = "DIR")]
        folder: PathBuf,
        /// The image whose entrypoint is this binary.
        #[arg(long)]
        image: String,
        /// The bundle's version.
        #[arg(long, value_name = "X.Y.Z")]
        version: String,
        /// The ClusterServiceVersion that it upgrades, such as widget-operator.v1.0.0.
        #[arg(long, value_name = "CSV")]
        replaces: Option<String>,
        /// How many replicas to run.
        #[arg(long, default_value_t = 2)]
        replicas: u16,
        /// Set no user id on the pod, for OpenShift.
        #[arg(long)]
        openshift: bool,
    },
    /// Serve the webhooks and run the controller. EVENKEEL_* variables configure the server.
    Run,
    /// Do that for a development cluster from this machine, until Ctrl-C.
    Laptop {
        /// The namespace that the operator is, or would be, installed in.
        #[arg(long, short)]
        namespace: String,
        /// Where the API server reaches this machine, such as `https://192.0.2.1:9443`.
        #[arg(long)]
        url: String,
    },
}

/// A part of the manifests.
#[derive(Debug, Clone, Copy, clap::ValueEnum)]
pub enum Stage {
    /// The RBAC, the Service and the webhook configurations, which go first.
    Registration,
    /// The CRD and the pods.
    Operator,
}

impl Command {
    /// Does what the command line asks.
    pub async fn execute(self) -> anyhow::Result<()> {
        match self {
            Self::Manifests { namespace, image, replicas, openshift, steer, url, stage } => {
                let install = match url {
                    Some(url) => Install::at_url(namespace, url),
                    None => install(&namespace, &image.unwrap_or_default()).replicas(replicas),
                };
                let install = if openshift { install.without_user_id() } else { install };
                let install = if steer { install.steer() } else { install };
                let all = webhooks().manifests(install)?;
                let manifests = match stage {
                    Some(Stage::Registration) => all.stage(evenkeel::Stage::Registration),
                    Some(Stage::Operator) => all.stage(evenkeel::Stage::Operator),
                    None => all,
                };
                Ok(write!(std::io::stdout(), "{manifests}")?)
            }
            Self::Chart { folder, image, chart_version, openshift, steer } => {
                let chart = webhooks().chart(&chart_version, |namespace| {
                    let install = install(namespace, &image);
                    let install = if steer { install.steer() } else { install };
                    if openshift { install.without_user_id() } else { install }
                })?;
                Ok(chart.write_to(folder)?)
            }
            Self::Bundle { folder, image, version, replaces, replicas, openshift } => {
                let mut bundle = webhooks().bundle(&version, |namespace| {
                    let install = install(namespace, &image).replicas(replicas);
                    if openshift { install.without_user_id() } else { install }
                })?;
                if let Some(csv) = replaces {
                    bundle = bundle.replaces(&csv)?;
                }
                Ok(bundle.write_to(folder)?)
            }
            Self::Run => run(None).await,
            Self::Laptop { namespace, url } => run(Some(Install::at_url(namespace, url))).await,
        }
    }
}

async fn run(laptop: Option<Install>) -> anyhow::Result<()> {
    init_logging();
    let client =
        kube::Client::try_default().await.context("cannot find a cluster: set KUBECONFIG")?;
    let server = match laptop {
        Some(install) => webhooks().take_over(client.clone(), install).await?,
        None => webhooks().bind(client.clone()).await?,
    };
    tokio::spawn(controller::run(client, server.gate("widget cache")));
    // Returns after the last call, so the controller's cache outlives every handler.
    Ok(server.run_until_signal().await?)
}

/// An install in the cluster, with what the controller needs on top of what the webhooks do.
pub fn install(namespace: &str, image: &str) -> Install {
    let rule = |resource: &str, verbs: &[&str]| PolicyRule {
        api_groups: Some(vec!["example.com".into()]),
        resources: Some(vec![resource.into()]),
        verbs: verbs.iter().map(|&verb| verb.into()).collect(),
        ..PolicyRule::default()
    };
    Install::in_cluster(namespace, image)
        .args(["run"])
        .cluster_rule(rule("widgets", &["list", "watch"]))
        .cluster_rule(rule("widgets/status", &["patch"]))
}

/// Logs to stderr, at the level in `RUST_LOG` or else `info`.
pub fn init_logging() {
    let filter = EnvFilter::try_from_default_env().unwrap_or_else(|_| "info".into());
    let logger = tracing_subscriber::fmt().with_env_filter(filter).with_writer(std::io::stderr);
    logger.with_ansi(std::io::stderr().is_terminal()).init();
}
