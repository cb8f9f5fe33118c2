//! The user's own program, run as the replicas of its Deployment.

use std::fmt;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::apps::v1::DeploymentSpec;
use serde_json::from_value;

use super::install::Installed;
use crate::cluster::Cluster;
use crate::stand_in::{Pod, StandIn, Template};

/// With one API server, and a proxy that lags by a tenth of a second, these can be shorter than in a cluster.
const SHORTER_WAITS: [(&str, &str); 4] = [
    ("EVENKEEL_SETTLING_TIME", "1s"),
    ("EVENKEEL_DRAIN_MINIMUM", "1s"),
    ("EVENKEEL_DRAIN_QUIET", "300ms"),
    ("EVENKEEL_DRAIN_DEADLINE", "6s"),
];

/// Processes that are probed, put behind their Service and signalled as pods are. They are killed once
/// this and each [`Replica`] of it are dropped.
#[must_use = "dropping it ends the replicas"]
pub struct Deployment {
    pods: StandIn,
    template: Template,
}

/// One of those processes.
#[derive(Clone)]
pub struct Replica(Pod);

impl Deployment {
    pub(super) async fn start(
        cluster: &Cluster,
        installed: &Installed,
        program: &Path,
    ) -> Result<Self> {
        ensure!(
            program.is_file(),
            "{} is no file: give env!(\"CARGO_BIN_EXE_NAME\")",
            program.display()
        );
        let spec: DeploymentSpec = from_value(installed.deployment()?.data["spec"].clone())?;
        let pod = spec.template.spec.unwrap_or_default();
        let account = pod.service_account_name.unwrap_or_default();
        let container = pod.containers.into_iter().next().context("the pod has no container")?;
        let mut template = Template::new(std::path::absolute(program)?, &account)
            .args(container.args.unwrap_or_default());
        for (name, value) in SHORTER_WAITS {
            template = template.env(name, value);
        }
        for variable in container.env.into_iter().flatten() {
            if let Some(value) = variable.value {
                template = template.env(&variable.name, value);
            }
        }
        let pods = StandIn::new(cluster, &installed.namespace, &installed.service).await?;
        pods.start_ready(&template, spec.replicas.unwrap_or(1).try_into()?).await?;
        Ok(Self { pods, template })
    }

    /// The replicas that run.
    pub fn replicas(&self) -> Vec<Replica> {
        self.pods.pods().into_iter().map(Replica).collect()
    }

    /// Replaces each replica in turn, as `kubectl rollout restart` does, and waits until the old ones
    /// have ended.
    pub async fn restart(&self) -> Result<()> {
        self.pods.roll(&self.template).await.map(drop)
    }
}

impl Replica {
    /// Its name, which it has in `EVENKEEL_POD_NAME`.
    pub fn name(&self) -> &str {
        self.0.name()
    }

    /// The body of a GET on its port for probes and metrics, whatever the status.
    pub async fn get(&self, path: &str) -> Result<String> {
        self.0.get(path).await
    }

    /// All that it has printed.
    pub fn log(&self) -> String {
        self.0.log()
    }

    /// Marks it as terminating, and sends it SIGTERM. Nothing replaces it.
    pub fn delete(&self) {
        self.0.terminate();
    }

    /// Whether its process runs.
    pub fn is_running(&self) -> bool {
        self.0.is_running()
    }
}

impl fmt::Debug for Deployment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Deployment").field(&self.replicas()).finish()
    }
}

impl fmt::Debug for Replica {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Replica").field(&self.name()).finish()
    }
}
