//! A one-node cluster with real pods.

mod config;
mod image;
mod namespaces;
mod routing;

use std::ffi::OsString;
use std::net::{Ipv4Addr, SocketAddr};
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use tokio::process::Command;

use self::config::{NODE_IP, PAUSE_IMAGE};
pub use self::image::libraries_of;
use self::namespaces::Namespaces;
use crate::cluster::Cluster;
use crate::process::{Process, system_path};
use crate::sandbox::Sandbox;
use crate::servers;
use crate::servers::{Credentials, command};
use crate::wait::until;

const API_PORT: u16 = 6443;

const PACKAGES: &str = "busybox-static conntrack containerd containernetworking-plugins \
    iproute2 iptables runc util-linux";

/// A cluster with the real controllers, kubelet, kube-proxy and containerd, in network, mount and
/// PID namespaces that have no link to the outside. It derefs to its [`Cluster`].
pub struct Node {
    // Ending the namespaces ends every program in them, so this is dropped first.
    namespaces: Namespaces,
    programs: Vec<Process>,
    cluster: Cluster,
}

impl Node {
    /// Starts the cluster, and waits until it can run pods.
    pub async fn start() -> Result<Self> {
        Self::start_with_flags(&[]).await
    }

    /// As [`start`](Self::start), with more flags for the API server.
    pub async fn start_with_flags(more_flags: &[&str]) -> Result<Self> {
        Self::start_with(&[], more_flags).await
    }

    /// As [`start_with_flags`](Self::start_with_flags), with these variables in its environment.
    pub async fn start_with(env: &[(&str, &str)], more_flags: &[&str]) -> Result<Self> {
        ensure!(rustix::process::geteuid().is_root(), "a node needs root: run this test with sudo");
        let busybox = installed("busybox")?;
        for program in ["conntrack", "containerd", "ip", "iptables", "nsenter", "runc"] {
            installed(program)?;
        }
        let sandbox = Arc::new(Sandbox::new().await?);
        let credentials = Arc::new(Credentials::create(&sandbox, &config::API_NAMES)?);
        let (api, etcd) =
            (SocketAddr::from((NODE_IP, API_PORT)), SocketAddr::from(([127, 0, 0, 1], 2379)));
        sandbox.write("inside.conf", credentials.kubeconfig(api, "default", &credentials.token))?;
        config::write(&sandbox)?;

        let mut namespaces = Namespaces::create(&sandbox).await?;
        namespaces
            .run(&command("sh", "-e prepare.sh"), b"")
            .await
            .context("cannot prepare the node")?;
        let outside = namespaces.expose(api, (sandbox.address(), 16_443).into())?;
        let cluster = Cluster::new(sandbox, credentials, outside).await?;
        let mut node = Self { namespaces, programs: Vec::new(), cluster };

        node.launch("etcd", servers::etcd(etcd).await?)?;
        let routing = Self::has_aggregator_routing();
        let flags = format!(
            "{} --enable-aggregator-routing={routing} {}",
            config::API_SERVER_FLAGS,
            more_flags.join(" ")
        );
        let mut api_server = servers::api_server(api, etcd, &flags).await?;
        // It starts with `env`.
        api_server.splice(1..1, env.iter().map(|(name, value)| format!("{name}={value}").into()));
        node.launch("api", api_server)?;
        node.launch("containerd", command("containerd", "--config=containerd.toml"))?;
        node.await_ready(&Vec::from_iter(&node.programs)).await?;
        let pause = || node.load_image(PAUSE_IMAGE, &busybox, &["sleep", "2147483647"]);
        until("containerd takes an image", pause).await?;
        for (name, tool, flags) in config::components() {
            node.launch(name, servers::tool_command(tool, &flags).await?)?;
        }
        until("the node can run pods", || node.check_schedulable()).await?;
        Ok(node)
    }

    /// Whether the API server picks endpoints itself, as `EVENKEEL_AGGREGATOR_ROUTING` asks.
    pub fn has_aggregator_routing() -> bool {
        std::env::var_os("EVENKEEL_AGGREGATOR_ROUTING").is_some()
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

    /// Loads the images in an archive, as `docker save` or `cargo image` writes one.
    pub async fn import(&self, archive: &[u8]) -> Result<()> {
        let import = command("ctr", "--namespace=k8s.io images import -");
        self.namespaces.run(&import, archive).await.map(drop)
    }

    /// Kills one container's process outright. The kubelet starts it again.
    pub async fn kill_container(&self, namespace: &str, pod: &str, name: &str) -> Result<()> {
        self.signal(namespace, pod, name, "KILL").await
    }

    /// The resident KiB and the open files of one container's process.
    pub async fn usage(&self, namespace: &str, pod: &str, name: &str) -> Result<[u64; 2]> {
        let pid = self.pid(namespace, pod, name).await?;
        let resident =
            number_after(&self.run("cat", &format!("/proc/{pid}/status")).await?, "VmRSS:")?;
        Ok([resident, self.run("ls", &format!("/proc/{pid}/fd")).await?.lines().count() as u64])
    }

    /// Stops one container's process. Its kernel still accepts connections, and nothing answers.
    pub async fn freeze_container(&self, namespace: &str, pod: &str, name: &str) -> Result<()> {
        self.signal(namespace, pod, name, "STOP").await
    }

    /// Takes the pod of this container off the network, so that not even a reset comes from it.
    pub async fn unplug_pod(&self, namespace: &str, pod: &str, name: &str) -> Result<()> {
        let pid = self.pid(namespace, pod, name).await?;
        self.run("nsenter", &format!("--target={pid} --net ip link set eth0 down")).await.map(drop)
    }

    /// The node's address, which only what runs [inside](Self::inside) can reach.
    pub const ADDRESS: Ipv4Addr = NODE_IP;

    /// A command for `program` that runs in the node's network, as the cluster's admin.
    pub fn inside(&self, program: impl Into<OsString>) -> Command {
        let wrapped = self.namespaces.wrap(&[program.into()]);
        let mut command = self.command(&wrapped[0]);
        command.args(&wrapped[1..]).env("PATH", system_path());
        command.env("KUBECONFIG", self.cluster.sandbox.path("inside.conf"));
        command
    }

    /// As [`Cluster::kubeconfig_of`], for a program that runs [inside](Self::inside).
    pub async fn kubeconfig_inside(&self, namespace: &str, account: &str) -> Result<PathBuf> {
        self.cluster.kubeconfig_at((NODE_IP, API_PORT).into(), namespace, account).await
    }

    /// An address on this machine's loopback that leads to one inside.
    pub fn expose(&mut self, inside: SocketAddr) -> Result<SocketAddr> {
        self.namespaces.expose(inside, (self.cluster.sandbox.address(), inside.port()).into())
    }

    async fn signal(&self, namespace: &str, pod: &str, name: &str, signal: &str) -> Result<()> {
        let id = self.container_id(namespace, pod, name).await?;
        self.run("ctr", &format!("--namespace=k8s.io tasks kill --signal={signal} {id}"))
            .await
            .map(drop)
    }

    async fn pid(&self, namespace: &str, pod: &str, name: &str) -> Result<u64> {
        let id = self.container_id(namespace, pod, name).await?;
        number_after(&self.run("ctr", "--namespace=k8s.io tasks list").await?, &id)
    }

    async fn run(&self, program: &str, flags: &str) -> Result<String> {
        self.namespaces.run(&command(program, flags), b"").await
    }

    async fn container_id(&self, namespace: &str, pod: &str, name: &str) -> Result<String> {
        let pod = self.get(&format!("/api/v1/namespaces/{namespace}/pods/{pod}")).await?;
        let mut statuses = pod["status"]["containerStatuses"].as_array().into_iter().flatten();
        let id = statuses.find(|status| status["name"] == name);
        let id =
            id.and_then(|status| status["containerID"].as_str()?.strip_prefix("containerd://"));
        Ok(id.with_context(|| format!("no container called {name} runs"))?.to_owned())
    }

    fn launch(&mut self, name: &str, command: Vec<OsString>) -> Result<()> {
        self.programs.push(self.cluster.sandbox.spawn(
            name,
            &self.namespaces.wrap(&command),
            &[],
        )?);
        Ok(())
    }

    async fn check_schedulable(&self) -> Result<()> {
        self.programs.iter().try_for_each(Process::check_running)?;
        self.get("/api/v1/namespaces/default/serviceaccounts/default").await?;
        // A node is tainted from when it registers until it is Ready.
        let taints = &self.get("/api/v1/nodes/node").await?["spec"]["taints"];
        ensure!(taints.is_null(), "it is tainted: {taints}");
        Ok(())
    }
}

impl Deref for Node {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        &self.cluster
    }
}

fn number_after(text: &str, first: &str) -> Result<u64> {
    let mut words = text.split_whitespace().skip_while(|word| *word != first);
    words.nth(1).and_then(|word| word.parse().ok()).context("it does not run")
}

fn installed(program: &str) -> Result<PathBuf> {
    let found = std::env::split_paths(&system_path())
        .map(|dir| dir.join(program))
        .find(|file| file.is_file());
    found.with_context(|| format!("a node needs {program}: on Debian, apt-get install {PACKAGES}"))
}
