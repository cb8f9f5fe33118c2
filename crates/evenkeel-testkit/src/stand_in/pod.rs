//! A process that is probed, published and signalled like a pod.

use std::ffi::OsString;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rustix::process::Signal;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::endpoints::{Endpoint, Endpoints, WEBHOOK_PORT};
use crate::process::{Process, tail};
use crate::sandbox::Sandbox;
use crate::wait::until;

const HEALTH_PORT: u16 = 8081;
const PROBE_PERIOD: Duration = Duration::from_millis(100);
const PROBE_TIMEOUT: Duration = Duration::from_secs(5);

/// What a pod runs. It gets `POD_IP`, `KUBECONFIG`, and the `EVENKEEL_*` variables of the generated
/// manifests. It must serve TLS on port 9443 of that address, and plain `/readyz` on port 8081.
#[derive(Debug, Clone)]
#[must_use]
pub struct Template {
    command: Vec<OsString>,
    env: Vec<(String, OsString)>,
    probe_period: Duration,
    pub(super) account: String,
}

/// One replica. Its process is killed when the last clone, and its [`StandIn`](super::StandIn), are dropped.
#[derive(Clone)]
pub struct Pod(Arc<Inner>);

struct Inner {
    name: String,
    ip: Ipv4Addr,
    process: Arc<Process>,
    actual: watch::Sender<Endpoints>,
    routed: watch::Receiver<Endpoints>,
    _prober: JoinSet<()>,
}

impl Template {
    /// Runs `program` as the ServiceAccount `account`.
    pub fn new(program: impl Into<OsString>, account: &str) -> Self {
        Self {
            command: vec![program.into()],
            env: Vec::new(),
            probe_period: PROBE_PERIOD,
            account: account.into(),
        }
    }

    /// Adds arguments.
    pub fn args(mut self, args: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        self.command.extend(args.into_iter().map(Into::into));
        self
    }

    /// Sets an environment variable.
    pub fn env(mut self, name: &str, value: impl Into<OsString>) -> Self {
        self.env.push((name.into(), value.into()));
        self
    }

    /// Sets the time between readiness probes, which is otherwise 100 ms so that tests are quick.
    pub fn probe_period(mut self, period: Duration) -> Self {
        self.probe_period = period;
        self
    }
}

impl Pod {
    pub(super) fn start(
        name: String,
        template: &Template,
        kubeconfig: &Path,
        sandbox: &Sandbox,
        actual: watch::Sender<Endpoints>,
        routed: watch::Receiver<Endpoints>,
    ) -> Result<Self> {
        let ip = sandbox.address();
        let Template { command, env, probe_period, .. } = template
            .clone()
            .env("KUBECONFIG", kubeconfig)
            .env("POD_IP", ip.to_string())
            .env("EVENKEEL_POD_NAME", &name)
            .env("EVENKEEL_LISTEN", format!("{ip}:{WEBHOOK_PORT}"))
            .env("EVENKEEL_HEALTH_LISTEN", format!("{ip}:{HEALTH_PORT}"));
        let process = Arc::new(sandbox.spawn(&name, &command, &env)?);
        actual.send_modify(|all| {
            _ = all.insert(name.clone(), Endpoint { ip, serving: false, terminating: false })
        });
        let mut prober = JoinSet::new();
        prober.spawn(probe(name.clone(), ip, probe_period, process.clone(), actual.clone()));
        Ok(Self(Arc::new(Inner { name, ip, process, actual, routed, _prober: prober })))
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// The id of its process.
    pub fn pid(&self) -> u32 {
        self.0.process.id()
    }

    /// Where it serves webhooks.
    pub fn address(&self) -> SocketAddr {
        (self.0.ip, WEBHOOK_PORT).into()
    }

    /// Whether its process runs. Nothing restarts one that has ended.
    pub fn is_running(&self) -> bool {
        self.0.process.exit_status().is_none()
    }

    /// All that it has printed.
    pub fn log(&self) -> String {
        self.0.process.log()
    }

    /// The body of a GET on its plain port, whatever the status.
    pub async fn get(&self, path: &str) -> Result<String> {
        Ok(get((self.0.ip, HEALTH_PORT).into(), path).await?.1)
    }

    /// Waits until the body of a GET on its plain port holds `text`, and returns the body.
    pub async fn shows(&self, path: &str, text: &str) -> Result<String> {
        let shown = || async {
            let body = self.get(path).await?;
            ensure!(body.contains(text), "it shows:\n{body}");
            Ok(body)
        };
        until(&format!("{path} of {} shows {text:?}", self.name()), shown).await
    }

    /// Waits until it is Ready and calls are routed to it.
    pub async fn ready(&self) -> Result<()> {
        let routed = || async {
            let ready = self.0.routed.borrow().get(self.name()).is_some_and(Endpoint::is_ready);
            ensure!(ready || !self.is_running(), "its log ends:\n{}", tail(&self.log(), 15));
            Ok(())
        };
        until(&format!("{} is Ready", self.name()), routed).await?;
        self.0.process.check_running()
    }

    /// Deletes it: it is marked as terminating, and gets SIGTERM.
    pub fn terminate(&self) {
        update(&self.0.actual, self.name(), |endpoint| endpoint.terminating = true);
        self.0.process.signal(Signal::TERM);
    }

    /// Kills it outright.
    pub fn kill(&self) {
        self.0.process.signal(Signal::KILL);
    }

    /// Freezes or thaws it, as a stalled node would. It stays among the endpoints.
    pub fn freeze(&self, frozen: bool) {
        self.0.process.signal(if frozen { Signal::STOP } else { Signal::CONT });
    }

    /// Waits until it has ended and no call is routed to it.
    pub async fn gone(&self) -> Result<()> {
        let unrouted = || async {
            let gone = !self.is_running() && !self.0.routed.borrow().contains_key(self.name());
            ensure!(gone, "its log ends:\n{}", tail(&self.log(), 15));
            Ok(())
        };
        until(&format!("{} is gone", self.name()), unrouted).await
    }
}

async fn probe(
    name: String,
    ip: Ipv4Addr,
    period: Duration,
    process: Arc<Process>,
    actual: watch::Sender<Endpoints>,
) {
    while process.exit_status().is_none() {
        let serving = get((ip, HEALTH_PORT).into(), "/readyz").await.is_ok_and(|(ok, _)| ok);
        update(&actual, &name, |endpoint| endpoint.serving = serving);
        sleep(period).await;
    }
    actual.send_modify(|all| _ = all.remove(&name));
}

fn update(actual: &watch::Sender<Endpoints>, name: &str, change: impl FnOnce(&mut Endpoint)) {
    actual.send_if_modified(|all| {
        all.get_mut(name).is_some_and(|endpoint| {
            let before = *endpoint;
            change(endpoint);
            before != *endpoint
        })
    });
}

/// Whether the status is 200, and the body.
pub(crate) async fn get(address: SocketAddr, path: &str) -> Result<(bool, String)> {
    let exchange = async {
        let mut stream = TcpStream::connect(address).await?;
        stream.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes()).await?;
        let mut reply = String::new();
        stream.read_to_string(&mut reply).await?;
        let (head, body) = reply.split_once("\r\n\r\n").context("the reply is not HTTP")?;
        Ok((head.split(' ').nth(1) == Some("200"), body.to_owned()))
    };
    timeout(PROBE_TIMEOUT, exchange).await?
}
