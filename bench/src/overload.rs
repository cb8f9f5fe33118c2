//! One replica under three kinds of overload.

use std::cell::{Cell, RefCell};
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use bytes::Bytes;
use evenkeel_e2e::direct::Connection;
use evenkeel_e2e::stage::{NAME, Stage};
use evenkeel_e2e::{peer, stage};
use evenkeel_testkit::lab::Template;
use futures::future::try_join_all;
use futures::stream;
use futures::stream::{StreamExt, TryStreamExt};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::{sleep, sleep_until};

use crate::server::{Server, Side};
use crate::workload::{admission, pod};

/// What the docs promise, with the default limits.
const MEMORY_BOUND: f64 = 512.0;
/// The generated probes' timeout.
const PROBE_TIMEOUT: Duration = Duration::from_secs(5);
const BODY_LIMIT: usize = 16 << 20;

#[derive(clap::Args)]
pub struct Overload {
    /// Run everything small, to see that it works, and judge nothing.
    #[arg(long)]
    quick: bool,
}

/// Calls one server as the API server does: on an idle connection, or else on a new one.
struct Caller<'a> {
    server: &'a Server,
    idle: RefCell<Vec<Connection>>,
    answered: Cell<u64>,
    sent_on: Cell<u64>,
}

impl Overload {
    pub async fn run(self) -> Result<()> {
        let files = getrlimit(Resource::Nofile);
        setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files })?;
        let [program] = crate::build::programs(["bench-ours-malloc"])?;
        let stage = Stage::new(&program, stage::manifests(&peer::AS_VARIANT)?).await?;
        // The caller stands for another machine, and needs most of a core for its own handshakes.
        // With an equal share it falls behind, and then looks like a client that stalls.
        let replica = Template::new("/usr/bin/nice", NAME).args([&program]);
        let shrink = if self.quick { 20 } else { 1 };
        println!("| Overload | Answered | Told to retry | Slowest probe | Peak memory |");
        println!("|---|--:|--:|--:|--:|");
        for kind in 0..3 {
            let pod = stage.pods.start_ready(&replica, 1).await?.remove(0);
            let server = Server::new(Side::Ours, pod, &stage.bundles().await?[0])?;
            let (caller, slowest) = (Caller::new(&server), Cell::new(Duration::ZERO));
            let overload = async {
                match kind {
                    0 => tenfold(&caller, Duration::from_secs(20) / shrink).await,
                    1 => stalled(&caller, 6000 / shrink as usize).await,
                    _ => huge(&caller, 100 / shrink as usize).await,
                }
            };
            let what = tokio::select! {
                what = overload => what?,
                failed = probe(&server, &slowest) => return failed,
            };
            let (slowest, peak) = (slowest.get(), server.peak_rss()?);
            let (answered, sent_on) = (caller.answered.get(), caller.sent_on.get());
            println!("| {what} | {answered} | {sent_on} | {slowest:.1?} | {peak:.0} MiB |");
            ensure!(self.quick || (peak < MEMORY_BOUND && slowest < PROBE_TIMEOUT), "over a bound");
            server.pod.kill();
        }
        Ok(())
    }
}

impl<'a> Caller<'a> {
    fn new(server: &'a Server) -> Self {
        Self { server, idle: RefCell::default(), answered: Cell::new(0), sent_on: Cell::new(0) }
    }

    async fn call(&self, path: &str, body: &Bytes) -> Result<()> {
        let idle = self.idle.borrow_mut().pop();
        let mut connection = match idle {
            Some(connection) => connection,
            None => self.server.dialer.connect().await?,
        };
        let reply = connection.post(path, body.clone()).await?;
        let is_allowed = reply.body().windows(14).any(|word| word == b"\"allowed\":true");
        match reply.status().as_u16() {
            200 if is_allowed => self.answered.update(|count| count + 1),
            503 if reply.headers().contains_key("retry-after") => self.sent_on.update(|n| n + 1),
            _ => bail!("a call failed: {reply:?}"),
        }
        if !reply.headers().contains_key("connection") && self.idle.borrow().len() < 25 {
            self.idle.borrow_mut().push(connection);
        }
        Ok(())
    }
}

/// On a new connection each time, as the kubelet does. It returns only if a probe fails.
async fn probe(server: &Server, slowest: &Cell<Duration>) -> Result<()> {
    loop {
        let (begun, mut status) = (Instant::now(), [0; 12]);
        let mut stream = server.dialer.stream().await?;
        stream.write_all(b"GET /readyz HTTP/1.1\r\n\r\n").await?;
        stream.read_exact(&mut status).await?;
        ensure!(status.ends_with(b" 200"), "a probe failed");
        slowest.update(|slowest| slowest.max(begun.elapsed()));
        sleep(Duration::from_millis(200)).await;
    }
}

/// Finds what it can serve, and offers ten times that, whether or not the replies keep up.
async fn tenfold(caller: &Caller<'_>, span: Duration) -> Result<String> {
    let (body, path) = (Bytes::from(admission(&pod(0)).to_string()), "/toil?timeout=10s");
    let (begun, gauge) = (Instant::now(), Caller::new(caller.server));
    let calls = stream::repeat_with(|| gauge.call(path, &body));
    calls.take_until(sleep(span / 10)).buffer_unordered(8).try_collect::<()>().await?;
    let rate = 10.0 * gauge.answered.get() as f64 / begun.elapsed().as_secs_f64();

    let begun = tokio::time::Instant::now();
    let on_time = stream::iter(0..(rate * span.as_secs_f64()) as u32).then(async |index| {
        sleep_until(begun + Duration::from_secs_f64(f64::from(index) / rate)).await;
        Ok(())
    });
    on_time.try_for_each_concurrent(None, |()| caller.call(path, &body)).await?;
    Ok(format!("{rate:.0} calls a second for {span:.0?}, ten times what it serves"))
}

/// Each stops just short of what counts against the budget for bodies, which is the worst case.
async fn stalled(caller: &Caller<'_>, count: usize) -> Result<String> {
    let padding = "x".repeat(30 << 10);
    let start =
        format!("POST /toil HTTP/1.1\r\nx: {padding}\r\ncontent-length: 99999\r\n\r\n{padding}");
    let (body, mut held) = (Bytes::from(admission(&pod(0)).to_string()), Vec::new());
    for index in 0..count {
        let mut stream = caller.server.dialer.stream().await?;
        stream.write_all(start.as_bytes()).await?;
        held.push(stream);
        if index % 20 == 0 {
            caller.call("/validate--v1-pod?timeout=10s", &body).await?;
            // A pooled connection would soon be the oldest, and this client cannot read a farewell.
            caller.idle.take();
        }
    }
    Ok(format!("{count} connections that stall in a body, with ordinary calls between"))
}

async fn huge(caller: &Caller<'_>, count: usize) -> Result<String> {
    let mut pod = pod(0);
    pod["metadata"]["annotations"]["padding"] = "x".repeat(BODY_LIMIT - (16 << 10)).into();
    let body = Bytes::from(admission(&pod).to_string());
    for _ in 0..3 {
        try_join_all((0..count).map(|_| caller.call("/validate--v1-pod?timeout=10s", &body)))
            .await?;
    }
    Ok(format!("{count} bodies at the size limit at once, three times"))
}
