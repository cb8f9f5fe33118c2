//! A cluster with real pods, on one node or several.

mod cgroups;
mod config;
mod containers;
mod image;
mod konnectivity;
mod machine;
mod namespaces;
mod network;
mod plan;
mod routing;

use std::ffi::OsString;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use futures::future::try_join_all;
use tokio::process::Command;

use self::cgroups::Cgroups;
use self::config::PAUSE_IMAGE;
pub use self::image::libraries_of;
use self::machine::Machine;
use self::network::{CONTROL_PLANE_IP, Host, MOST_NODES};
pub use self::plan::Plan;
use crate::cluster::Cluster;
use crate::process::{Process, system_path};
use crate::sandbox::Sandbox;
use crate::servers;
use crate::servers::{Credentials, command};
use crate::wait::until;

const API: SocketAddr = SocketAddr::new(IpAddr::V4(CONTROL_PLANE_IP), 6443);

const PACKAGES: &str = "busybox-static conntrack containerd containernetworking-plugins \
    iproute2 iptables runc util-linux";

/// A cluster with the real controllers, kubelet, kube-proxy and containerd, in network, mount and
/// PID namespaces that have no link to the outside. It derefs to its [`Cluster`].
///
/// It is one machine, unless its [`Plan`] has nodes beside the control plane.
pub struct Node {
    /// The control plane is the first. They must end before their cgroups can be removed.
    machines: Vec<Machine>,
    cgroups: Cgroups,
    cluster: Cluster,
}

impl Node {
    /// Starts the cluster, and waits until it can run pods.
    pub async fn start() -> Result<Self> {
        Self::start_planned(Plan::default()).await
    }

    /// Starts the cluster that `plan` describes, and waits until every node can run pods.
    pub async fn start_planned(plan: Plan<'_>) -> Result<Self> {
        ensure!(rustix::process::geteuid().is_root(), "a node needs root: run this test with sudo");
        ensure!(plan.nodes <= MOST_NODES, "there are addresses for {MOST_NODES} nodes");
        ensure!(plan.nodes > 0 || !plan.konnectivity, "Konnectivity needs a node of its own");
        ensure!(plan.nodes < 2 || plan.pod_core.is_none(), "two kubelets cannot share a cgroup");
        let busybox = installed("busybox")?;
        for program in ["conntrack", "containerd", "ip", "iptables", "nsenter", "runc"] {
            installed(program)?;
        }
        let mut node = Self::boot(&plan).await?;
        node.launch_servers(&plan).await?;
        let pause = || node.load_image(PAUSE_IMAGE, &busybox, &["sleep", "2147483647"]);
        until("containerd takes an image", pause).await?;
        node.launch_components().await?;
        until("every node can run pods", || node.check_schedulable()).await?;
        if let Some(core) = plan.pod_core {
            node.cgroups.confine(core).await?;
        }
        for machine in node.nodes().filter(|_| plan.konnectivity) {
            let connected = || machine.run("busybox", konnectivity::CHECK_AGENT);
            until("the Konnectivity agent is connected", connected).await?;
        }
        Ok(node)
    }

    /// Whether the API server picks endpoints itself by default, as `EVENKEEL_AGGREGATOR_ROUTING` asks.
    pub fn has_aggregator_routing() -> bool {
        Plan::default().aggregator_routing
    }

    /// The control plane's name, where it has a machine to itself.
    pub const CONTROL_PLANE: &str = network::CONTROL_PLANE;

    /// The names of the nodes that run pods and have power.
    pub fn names(&self) -> Vec<&str> {
        self.nodes().map(|node| node.host.name.as_str()).collect()
    }

    /// The address of a node, or of the [control plane](Self::CONTROL_PLANE).
    pub fn address_of(&self, name: &str) -> Result<Ipv4Addr> {
        Ok(self.machine(name)?.host.address())
    }

    /// Runs a shell script on a node, or on the [control plane](Self::CONTROL_PLANE).
    pub async fn run_on(&self, name: &str, script: &str) -> Result<String> {
        self.machine(name)?.namespaces.run(&command("sh", "-e"), script.as_bytes()).await
    }

    /// Cuts a node's power, for good. Its cable goes first, so that no connection is closed in order.
    pub async fn power_off(&self, name: &str) -> Result<()> {
        let machine = self.machine(name)?;
        ensure!(!machine.host.is_control_plane(), "{name} runs the control plane");
        self.control_plane().run("ip", &format!("link delete {name}")).await?;
        machine.kill().await
    }

    /// Makes an image called `name` whose entrypoint is `program` with `args`.
    pub async fn load_image(&self, name: &str, program: &Path, args: &[&str]) -> Result<()> {
        self.load_image_with(name, program, args, &[]).await
    }

    /// As [`load_image`](Self::load_image), with a copy of each folder at the path beside it.
    pub async fn load_image_with(
        &self,
        name: &str,
        program: &Path,
        args: &[&str],
        folders: &[(&Path, &str)],
    ) -> Result<()> {
        self.import(&image::build(name, program, args, folders).await?).await
    }

    /// Loads the images in an archive on every node, as `docker save` or `cargo image` writes one.
    pub async fn import(&self, archive: &[u8]) -> Result<()> {
        let import = command("ctr", "--namespace=k8s.io images import -");
        try_join_all(self.nodes().map(|node| node.namespaces.run(&import, archive))).await.map(drop)
    }

    /// The control plane's address, which only what runs [inside](Self::inside) can reach.
    pub const ADDRESS: Ipv4Addr = CONTROL_PLANE_IP;

    /// A command for `program` that runs in the control plane's network, as the cluster's admin.
    pub fn inside(&self, program: impl Into<OsString>) -> Command {
        let wrapped = self.control_plane().namespaces.wrap(&[program.into()]);
        let mut command = self.command(&wrapped[0]);
        command.args(&wrapped[1..]).env("PATH", system_path());
        command.env("KUBECONFIG", self.cluster.sandbox.path("inside.conf"));
        command
    }

    /// As [`Cluster::kubeconfig_of`], for a program that runs [inside](Self::inside).
    pub async fn kubeconfig_inside(&self, namespace: &str, account: &str) -> Result<PathBuf> {
        self.cluster.kubeconfig_at(API, namespace, account).await
    }

    /// An address on this machine's loopback that leads to one inside.
    pub fn expose(&mut self, inside: SocketAddr) -> Result<SocketAddr> {
        let outside = (self.cluster.sandbox.address(), inside.port()).into();
        self.machines[0].namespaces.expose(inside, outside)
    }

    /// The machines, wired up, with nothing on them.
    async fn boot(plan: &Plan<'_>) -> Result<Self> {
        let sandbox = Arc::new(Sandbox::new().await?);
        let credentials = Arc::new(Credentials::create(&sandbox, &config::API_NAMES)?);
        sandbox.write("inside.conf", credentials.kubeconfig(API, "default", &credentials.token))?;
        let cgroups = Cgroups::watch(&sandbox)?;
        if plan.pod_core.is_some() {
            cgroups.create_root().await?;
        }
        let mut machines = Vec::new();
        for host in Host::all(plan) {
            machines.push(Machine::boot(&sandbox, host, plan, machines.first()).await?);
        }
        let outside = machines[0].namespaces.expose(API, (sandbox.address(), 16_443).into())?;
        let cluster = Cluster::new(sandbox, credentials, outside).await?;
        Ok(Self { machines, cgroups, cluster })
    }

    /// Starts etcd, the API server, its tunnel and each containerd, and waits for the API server.
    async fn launch_servers(&mut self, plan: &Plan<'_>) -> Result<()> {
        let etcd = SocketAddr::from(([127, 0, 0, 1], 2379));
        self.machines[0].launch("etcd", &servers::etcd(etcd).await?)?;
        let mut flags = format!(
            "{} --enable-aggregator-routing={} {}",
            config::API_SERVER_FLAGS,
            plan.aggregator_routing,
            plan.api_flags.join(" ")
        );
        if plan.konnectivity {
            flags = format!("{flags} {}", konnectivity::api_server_flag(&self.cluster.sandbox)?);
            self.machines[0].launch("konnectivity", &konnectivity::server().await?)?;
            for node in &mut self.machines[1..] {
                node.launch("konnectivity", &konnectivity::agent().await?)?;
            }
        }
        let mut api_server = servers::api_server(API, etcd, &flags).await?;
        // It starts with `env`.
        let variables = plan.api_env.iter().map(|(name, value)| format!("{name}={value}").into());
        api_server.splice(1..1, variables);
        self.machines[0].launch("api", &api_server)?;
        let cgroup_root = plan.pod_core.map(|_| self.cgroups.root.as_str());
        for node in self.machines.iter_mut().filter(|machine| machine.host.runs_pods) {
            config::write(&self.cluster.sandbox, &node.host, cgroup_root)?;
            let flags = format!("--config={}/containerd.toml", node.host.name);
            node.launch("containerd", &command("containerd", &flags))?;
        }
        self.await_ready(&Vec::from_iter(self.programs())).await
    }

    async fn launch_components(&mut self) -> Result<()> {
        for machine in &mut self.machines {
            if machine.host.reaches_pods() && !machine.host.runs_pods {
                let node = config::node_without_kubelet(&machine.host);
                self.cluster.send("POST", "/api/v1/nodes", &node).await?;
            }
            for (name, tool, flags) in config::components(&machine.host) {
                machine.launch(name, &servers::tool_command(tool, &flags).await?)?;
            }
        }
        Ok(())
    }

    async fn check_schedulable(&self) -> Result<()> {
        self.programs().try_for_each(Process::check_running)?;
        self.get("/api/v1/namespaces/default/serviceaccounts/default").await?;
        for name in self.names() {
            // A node is tainted from when it registers until it is Ready.
            let taints = &self.get(&format!("/api/v1/nodes/{name}")).await?["spec"]["taints"];
            ensure!(taints.is_null(), "{name} is tainted: {taints}");
        }
        Ok(())
    }

    fn control_plane(&self) -> &Machine {
        &self.machines[0]
    }

    fn machine(&self, name: &str) -> Result<&Machine> {
        let found = self.machines.iter().find(|machine| machine.host.name == name);
        found.with_context(|| format!("there is no machine called {name}"))
    }

    fn nodes(&self) -> impl Iterator<Item = &Machine> {
        self.machines.iter().filter(|machine| machine.host.runs_pods && machine.is_on())
    }

    fn programs(&self) -> impl Iterator<Item = &Process> {
        self.machines.iter().flat_map(|machine| &machine.programs)
    }
}

impl Deref for Node {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        &self.cluster
    }
}

fn installed(program: &str) -> Result<PathBuf> {
    let found = std::env::split_paths(&system_path())
        .map(|dir| dir.join(program))
        .find(|file| file.is_file());
    found.with_context(|| format!("a node needs {program}: on Debian, apt-get install {PACKAGES}"))
}
