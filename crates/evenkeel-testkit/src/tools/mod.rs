//! Finds the Kubernetes binaries, or gets them once.

mod archive;
mod cache;
mod conda;
mod envtest;
mod go;

use std::env;
use std::path::PathBuf;

use anyhow::{Result, anyhow, bail};

use self::conda::{Package, Release};

/// A program that a test cluster runs.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[expect(missing_docs, reason = "named for the programs")]
pub enum Tool {
    Etcd,
    ApiServer,
    ControllerManager,
    Scheduler,
    Kubelet,
    KubeProxy,
    Kubectl,
    Helm,
    Helm3,
    Kustomize,
}

impl Tool {
    /// The program: from `KUBEBUILDER_ASSETS`, from `PATH`, or else from the cache. A version in
    /// `EVENKEEL_KUBERNETES`, such as `1.30`, always comes from the cache.
    pub async fn path(self) -> Result<PathBuf> {
        let version = env::var("EVENKEEL_KUBERNETES").ok();
        let (release, of_envtest, is_built) = match version.as_deref() {
            Some("1.30") => (conda::V1_30, envtest::V1_30, false),
            Some("1.34") | None => (conda::V1_34, envtest::V1_34, false),
            // The other programs can lag, as they do in a real upgrade.
            Some("1.37") => (
                conda::V1_34,
                envtest::V1_34,
                [Self::Etcd, Self::ApiServer, Self::ControllerManager].contains(&self),
            ),
            Some(_) => bail!("EVENKEEL_KUBERNETES must be 1.30, 1.34 or 1.37"),
        };
        let (name, package) = self.source(release);
        // The Helm that is there cannot be of both versions.
        let assets =
            env::var_os("KUBEBUILDER_ASSETS").filter(|_| self != Self::Helm3).map(PathBuf::from);
        // The clients that people have installed are often of another age than the test server.
        let is_client = [Self::Kubectl, Self::Helm, Self::Helm3, Self::Kustomize].contains(&self);
        let path = env::var_os("PATH").filter(|_| !is_client);
        let folders = assets.into_iter().chain(path.iter().flat_map(env::split_paths));
        let folders = folders.filter(|_| version.is_none());
        if let Some(found) = folders.map(|folder| folder.join(name)).find(|file| file.is_file()) {
            return Ok(std::path::absolute(found)?);
        }
        let is_in_envtest = [Self::Etcd, Self::ApiServer, Self::Kubectl].contains(&self);
        let fetch = move || {
            if is_built {
                go::kubernetes()
            } else if is_in_envtest && envtest::is_the_source() {
                envtest::fetch(of_envtest)
            } else {
                conda::fetch(package)
            }
        };
        let fetched = tokio::task::spawn_blocking(fetch).await?;
        let advice = |cause| {
            anyhow!("install {name} into the folder that KUBEBUILDER_ASSETS names: {cause:#}")
        };
        Ok(fetched.map_err(advice)?.join(name))
    }

    fn source(self, Release { server, node, client }: Release) -> (&'static str, Package) {
        match self {
            Self::Etcd => ("etcd", conda::ETCD),
            Self::ApiServer => ("kube-apiserver", server),
            Self::ControllerManager => ("kube-controller-manager", server),
            Self::Scheduler => ("kube-scheduler", server),
            Self::Kubelet => ("kubelet", node),
            Self::KubeProxy => ("kube-proxy", node),
            Self::Kubectl => ("kubectl", client),
            Self::Helm => ("helm", conda::HELM),
            Self::Helm3 => ("helm", conda::HELM_3),
            Self::Kustomize => ("kustomize", conda::KUSTOMIZE),
        }
    }
}

/// The folder with Konnectivity's `server` and `agent`.
pub(crate) async fn konnectivity() -> Result<PathBuf> {
    tokio::task::spawn_blocking(go::konnectivity).await?
}
