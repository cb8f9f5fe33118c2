//! etcd and API servers on loopback.

use std::ffi::OsString;
use std::net::SocketAddr;
use std::ops::Deref;
use std::sync::Arc;

use anyhow::Result;
use rustix::process::Signal;

use crate::cluster::Cluster;
use crate::etcd_relay::EtcdRelay;
use crate::process::Process;
use crate::sandbox::Sandbox;
use crate::servers;
use crate::servers::Credentials;
use crate::tools::Tool;
use crate::wait::until;

/// Not the usual ports, which something else may hold on every address.
const ETCD_PORT: u16 = 12_379;
const API_PORT: u16 = 16_443;

/// A cluster with RBAC and no nodes or controllers. It derefs to its first API server.
pub struct ControlPlane {
    first: ApiServer,
    others: Vec<(ApiServer, EtcdRelay)>,
    controllers: Option<Process>,
    etcd: Process,
    etcd_address: SocketAddr,
    credentials: Arc<Credentials>,
    sandbox: Arc<Sandbox>,
}

struct ApiServer {
    process: Process,
    command: Vec<OsString>,
    cluster: Cluster,
}

impl ControlPlane {
    /// Starts etcd and one API server.
    pub async fn start() -> Result<Self> {
        Self::start_with_flags(&[]).await
    }

    /// As [`start`](Self::start), with more flags for that API server.
    pub async fn start_with_flags(flags: &[&str]) -> Result<Self> {
        let sandbox = Arc::new(Sandbox::new().await?);
        let credentials = Arc::new(Credentials::create(&sandbox, &[])?);
        let etcd_address = SocketAddr::from((sandbox.address(), ETCD_PORT));
        let etcd = sandbox.spawn("etcd", &servers::etcd(etcd_address).await?, &[])?;
        let first = ApiServer::start(&sandbox, &credentials, &etcd, etcd_address, flags).await?;
        Ok(Self {
            first,
            others: Vec::new(),
            controllers: None,
            etcd,
            etcd_address,
            credentials,
            sandbox,
        })
    }

    /// Starts another API server, which [`hold_updates`](Self::hold_updates) can make lag.
    pub async fn add_api_server(&mut self) -> Result<Cluster> {
        let relay =
            EtcdRelay::start((self.sandbox.address(), ETCD_PORT).into(), self.etcd_address).await?;
        let server =
            ApiServer::start(&self.sandbox, &self.credentials, &self.etcd, relay.address, &[])
                .await?;
        let cluster = server.cluster.clone();
        self.others.push((server, relay));
        Ok(cluster)
    }

    /// Starts the controllers with these names, which run until the cluster ends.
    pub async fn start_controllers(&mut self, names: &[&str]) -> Result<()> {
        let flags =
            format!("--leader-elect=false --secure-port=0 --controllers={}", names.join(","));
        let mut command = servers::tool_command(Tool::ControllerManager, &flags).await?;
        command.extend(["--kubeconfig".into(), self.kubeconfig().into()]);
        self.controllers = Some(self.sandbox.spawn("controllers", &command, &[])?);
        Ok(())
    }

    /// While `held`, every API server but the first hears of no change in etcd. They can still
    /// read and write, and so go on calling webhooks with the bundles that they last saw.
    pub fn hold_updates(&self, held: bool) {
        self.others.iter().for_each(|(_, relay)| relay.hold(held));
    }

    /// Kills the first API server.
    pub async fn stop_api_server(&self) -> Result<()> {
        let process = &self.first.process;
        process.signal(Signal::KILL);
        let ended = || async { anyhow::Context::context(process.exit_status(), "it still runs") };
        until("the API server has ended", ended).await.map(drop)
    }

    /// Starts the first API server again, at the same address.
    pub async fn restart_api_server(&mut self) -> Result<()> {
        self.stop_api_server().await?;
        self.first.process = self.sandbox.spawn("api-restarted", &self.first.command, &[])?;
        self.await_ready(&[&self.first.process]).await
    }
}

impl ApiServer {
    async fn start(
        sandbox: &Arc<Sandbox>,
        credentials: &Arc<Credentials>,
        etcd: &Process,
        etcd_address: SocketAddr,
        more_flags: &[&str],
    ) -> Result<Self> {
        let address = SocketAddr::from((sandbox.address(), API_PORT));
        // No controller makes each namespace's default ServiceAccount, which that plugin wants.
        let flags = format!(
            "--service-cluster-ip-range={} --endpoint-reconciler-type=none \
             --disable-admission-plugins=ServiceAccount",
            sandbox.service_range()
        );
        let mut command = servers::api_server(address, etcd_address, &flags).await?;
        command.extend(more_flags.iter().map(OsString::from));
        let process = sandbox.spawn(&format!("api-{}", address.ip()), &command, &[])?;
        let cluster = Cluster::new(sandbox.clone(), credentials.clone(), address).await?;
        cluster.await_ready(&[etcd, &process]).await?;
        Ok(Self { process, command, cluster })
    }
}

impl Deref for ControlPlane {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        &self.first.cluster
    }
}
