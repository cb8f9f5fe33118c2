//! Network, mount and PID namespaces, and a way in.

use std::ffi::OsString;
use std::fs::File;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::{fs, io};

use anyhow::{Context, Result, anyhow, ensure};
use rustix::process::Signal;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::process::Command;
use tokio::sync::oneshot;

use crate::process;
use crate::process::Process;
use crate::sandbox::Sandbox;
use crate::wait::until;

/// Process 1 of the namespaces. It reaps orphans, and when it ends the kernel ends all the rest.
const INIT: &str = r#": >"$0"; while :; do sleep 86400 & wait; done"#;

pub(super) struct Namespaces {
    holder: Process,
    /// Process 1, by its id outside.
    init: u32,
    folder: PathBuf,
    /// Dropping one stops its relay.
    relays: Vec<oneshot::Sender<()>>,
}

impl Namespaces {
    pub async fn create(sandbox: &Sandbox, name: &str) -> Result<Self> {
        let unshare =
            ["unshare", "--net", "--mount", "--pid", "--mount-proc", "--fork", "--kill-child"];
        let mark = format!("{name}.booted");
        let command: Vec<_> =
            unshare.iter().chain(&["sh", "-c", INIT, &mark]).map(OsString::from).collect();
        let holder = sandbox.spawn(&format!("{name}-namespaces"), &command, &[])?;
        let booted = || async {
            ensure!(sandbox.path(&mark).exists() || holder.exit_status().is_some(), "not yet");
            Ok(())
        };
        until("the namespaces exist", booted).await?;
        holder.check_running().context("cannot create namespaces")?;
        // The holder's other child is its watchdog, which is outside.
        let children = fs::read_to_string(format!("/proc/{0}/task/{0}/children", holder.id()))?;
        let pid_namespace = |pid: &str| fs::read_link(format!("/proc/{pid}/ns/pid")).ok();
        let init =
            children.split_whitespace().find(|child| pid_namespace(child) != pid_namespace("self"));
        let init = init.context("the namespaces have no process 1")?.parse()?;
        Ok(Self { holder, init, folder: sandbox.path(""), relays: Vec::new() })
    }

    pub fn exist(&self) -> bool {
        self.holder.exit_status().is_none()
    }

    /// Kills everything inside.
    pub fn end(&self) {
        self.holder.signal(Signal::KILL);
    }

    /// Lays a cable called `name` from the bridge in here to `other`, where it is called as the bridge is.
    pub async fn connect(&self, name: &str, other: &Self) -> Result<()> {
        // Only the network is entered, since `other` has its id outside.
        let add = format!(
            "--target={} --net ip link add {name} master node up type veth peer name node netns {}",
            self.init, other.init
        );
        let mut nsenter = Command::new("nsenter");
        nsenter.args(add.split(' ')).env_clear().env("PATH", process::system_path());
        process::run(&mut nsenter, b"").await.map(drop)
    }

    /// The command line that runs `command` inside, in the sandbox's folder.
    pub fn wrap(&self, command: &[OsString]) -> Vec<OsString> {
        let enter = format!("--target={} --net --mount --pid -- env --chdir", self.init);
        [&crate::servers::command("nsenter", &enter), &[self.folder.clone().into()][..], command]
            .concat()
    }

    pub async fn run(&self, command: &[OsString], input: &[u8]) -> Result<String> {
        let wrapped = self.wrap(command);
        let mut command = Command::new(&wrapped[0]);
        process::run(
            command.args(&wrapped[1..]).env_clear().env("PATH", process::system_path()),
            input,
        )
        .await
    }

    /// Relays connections from `outside`, on this machine's loopback, to `inside`.
    pub fn expose(&mut self, inside: SocketAddr, outside: SocketAddr) -> Result<SocketAddr> {
        let listener = std::net::TcpListener::bind(outside)?;
        listener.set_nonblocking(true)?;
        let enter = self.entrance()?;
        let (stop, stopped) = oneshot::channel();
        self.relays.push(stop);
        // A socket stays in the namespace that it was made in, so one thread can hold both ends.
        std::thread::spawn(move || -> Result<()> {
            enter()?;
            tokio::runtime::Builder::new_current_thread().enable_io().build()?.block_on(async {
                tokio::select! {
                    relayed = relay(TcpListener::from_std(listener)?, inside) => relayed,
                    _ = stopped => Ok(()),
                }
            })
        });
        Ok(outside)
    }

    /// A socket that is inside.
    pub fn socket(&self) -> Result<TcpSocket> {
        let enter = self.entrance()?;
        let made = std::thread::spawn(move || enter().and_then(|()| TcpSocket::new_v4())).join();
        Ok(made.map_err(|_| anyhow!("the thread that makes a socket panicked"))??)
    }

    /// Moves the thread that calls it into the network, for good.
    fn entrance(&self) -> Result<impl FnOnce() -> io::Result<()> + use<>> {
        let network = File::open(format!("/proc/{}/ns/net", self.init))?;
        Ok(move || enter(&network))
    }
}

#[cfg(target_os = "linux")]
fn enter(network: &File) -> io::Result<()> {
    use std::os::fd::AsFd;

    use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};

    Ok(move_into_link_name_space(network.as_fd(), Some(LinkNameSpaceType::Network))?)
}

#[cfg(not(target_os = "linux"))]
fn enter(_: &File) -> io::Result<()> {
    Err(io::Error::other("a node needs Linux"))
}

async fn relay(listener: TcpListener, to: SocketAddr) -> Result<()> {
    loop {
        let (mut client, _) = listener.accept().await?;
        tokio::spawn(async move {
            let mut server = TcpStream::connect(to).await?;
            server.set_nodelay(true)?;
            client.set_nodelay(true)?;
            tokio::io::copy_bidirectional(&mut client, &mut server).await
        });
    }
}
