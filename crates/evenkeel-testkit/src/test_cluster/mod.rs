//! The stable interface: a control plane, and two ways to run webhooks against it.

mod deployment;
mod install;

use std::fmt;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use evenkeel::{Handle, Install, Options, Server, Webhooks};
use kube::Client;
use parking_lot::Mutex;
use tokio::task::JoinSet;

pub use self::deployment::{Deployment, Replica};
use self::install::Installed;
use crate::control_plane::ControlPlane;
use crate::wait::until;

/// Of the webhooks that are served in the test's own process.
const NAMESPACE: &str = "webhooks";

/// etcd and a kube-apiserver on loopback, which end when this is dropped.
///
/// It has RBAC, and no nodes or controllers: Pods are stored and never run, and nothing collects garbage.
/// If a test panics, the end of each server's log is printed.
pub struct TestCluster {
    servers: Mutex<JoinSet<()>>,
    plane: ControlPlane,
}

impl TestCluster {
    /// Starts one, which takes a few seconds. Each test can have its own.
    pub async fn start() -> Result<Self> {
        Self::start_with_flags(&[]).await
    }

    /// As [`start`](Self::start), with more flags for the API server. Give any file by its whole path.
    pub async fn start_with_flags(flags: &[&str]) -> Result<Self> {
        let plane = ControlPlane::start_with_flags(flags).await?;
        Ok(Self { servers: Mutex::default(), plane })
    }

    /// The admin's client. It never retries, and its default namespace is `default`.
    pub fn client(&self) -> Client {
        self.plane.client()
    }

    /// The admin's kubeconfig file, for kubectl or another program.
    pub fn kubeconfig(&self) -> PathBuf {
        self.plane.kubeconfig()
    }

    /// Installs `webhooks` in the namespace `webhooks`, and serves them in this process with the admin's
    /// client. Returns once the API server trusts and calls them.
    pub async fn serve(&self, webhooks: Webhooks) -> Result<Handle> {
        self.serve_with(webhooks, |server| server).await
    }

    /// As [`serve`](Self::serve). `prepare` gets the server before it runs, to take its gates or add to it.
    pub async fn serve_with(
        &self,
        webhooks: Webhooks,
        prepare: impl FnOnce(Server) -> Server,
    ) -> Result<Handle> {
        self.serve_install(webhooks, Install::in_cluster(NAMESPACE, "none"), prepare).await
    }

    /// As [`serve_with`](Self::serve_with), with the namespace, the edits and the objects of your `install`.
    pub async fn serve_install(
        &self,
        webhooks: Webhooks,
        install: Install,
        prepare: impl FnOnce(Server) -> Server,
    ) -> Result<Handle> {
        let installed = Installed::apply(&self.plane, &webhooks, install).await?;
        let address = installed.service_address(&self.plane).await?;
        let options = Options::default()
            .namespace(&installed.namespace)
            .listen(address)
            .health_listen(SocketAddr::new(address.ip(), 0))
            // No other replica will come to take over.
            .drain_minimum(Duration::ZERO)
            .drain_deadline(Duration::ZERO);
        let server = prepare(webhooks.bind_with(self.client(), options).await?);
        let (handle, health) = (server.handle(), server.health_address());
        let (ended, end) = tokio::sync::oneshot::channel();
        self.servers
            .lock()
            .spawn(async { _ = ended.send(server.run(std::future::pending()).await) });
        let ready = || async {
            ensure!(handle.is_ready() || handle.is_draining(), "{}", checks_at(health).await?);
            Ok(())
        };
        until("the webhooks are Ready", ready).await?;
        if handle.is_draining() {
            end.await.context("the server has panicked")??;
            return Err(anyhow!("the server was shut down before it was Ready"));
        }
        installed.finish(&self.plane).await?;
        Ok(handle)
    }

    /// Applies the manifests of `webhooks` and `install`, and runs `program` as each of their replicas.
    /// Returns once all are Ready, and the API server trusts and calls them.
    ///
    /// A replica has its container's arguments and plain variables, and its ServiceAccount with that RBAC
    /// alone. It has no volumes. It must take its addresses from `Options::from_env`, as `bind` does.
    pub async fn deploy(
        &self,
        webhooks: &Webhooks,
        install: Install,
        program: impl AsRef<Path>,
    ) -> Result<Deployment> {
        let installed = Installed::apply(&self.plane, webhooks, install).await?;
        let deployment = Deployment::start(&self.plane, &installed, program.as_ref()).await?;
        installed.finish(&self.plane).await?;
        Ok(deployment)
    }
}

async fn checks_at(health: SocketAddr) -> Result<String> {
    Ok(crate::stand_in::get(health, "/readyz?verbose").await?.1)
}

impl fmt::Debug for TestCluster {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("TestCluster").field(&self.plane.address()).finish()
    }
}
