//! A webhook server as most projects have one, which can be slow to start, busy, or drain by itself.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use bytes::Bytes;
use evenkeel_core::text::parse_duration;
use http::{Response, StatusCode, header};
use http_body_util::Full;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::net::{TcpListener, TcpStream};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;

use super::mock;
use super::naive::acceptor;

/// Where it takes calls, at the [mock]'s paths.
pub const PORT: u16 = 9443;
/// Where it answers probes, over plain HTTP.
pub const HEALTH_PORT: u16 = 8081;

/// The ordinary application's flags.
#[derive(Debug, clap::Args)]
pub struct Ordinary {
    /// The folder with `tls.crt` and `tls.key`. With none it serves nothing.
    #[arg(long)]
    certificates: Option<PathBuf>,
    /// How long it takes before it listens.
    #[arg(long, default_value = "0s", value_parser = parse_duration)]
    start_time: Duration,
    /// On SIGTERM, fail readiness, close each connection after its call, and serve until no call has
    /// come for this long, as Knative's webhooks do. Without it, exit at once.
    #[arg(long, value_parser = parse_duration)]
    quiet_time: Option<Duration>,
    /// Keep a thread spinning, as a controller with a backlog does.
    #[arg(long)]
    busy: bool,
}

/// Whether it has had SIGTERM. Each call marks it as changed.
type Leaving = watch::Sender<bool>;

impl Ordinary {
    /// Serves until SIGTERM, and then until it has drained.
    pub async fn run(self) -> Result<()> {
        let mut terminate = signal(SignalKind::terminate())?;
        if self.busy {
            std::thread::spawn(|| {
                loop {
                    std::hint::black_box(());
                }
            });
        }
        let leaving = Leaving::new(false);
        let serve = async {
            let Some(folder) = &self.certificates else { return std::future::pending().await };
            sleep(self.start_time).await;
            let calls = TcpListener::bind(("::", PORT)).await?;
            let probes = TcpListener::bind(("::", HEALTH_PORT)).await?;
            tokio::try_join!(take_calls(calls, folder, &leaving), take_probes(probes, &leaving))
        };
        let drain = async {
            terminate.recv().await;
            let Some(quiet_time) = self.quiet_time else { return };
            leaving.send_replace(true);
            let mut calls = leaving.subscribe();
            while timeout(quiet_time, calls.changed()).await.is_ok() {}
        };
        tokio::select! {
            failed = serve => failed.map(drop),
            () = drain => Ok(()),
        }
    }
}

async fn take_calls(listener: TcpListener, folder: &Path, leaving: &Leaving) -> Result<()> {
    let mut tls = load(folder)?;
    loop {
        let (stream, _) = listener.accept().await?;
        // The files are empty while they wait to be issued again.
        tls = load(folder).unwrap_or(tls);
        tokio::spawn(converse(stream, tls.clone(), leaving.clone()));
    }
}

fn load(folder: &Path) -> Result<TlsAcceptor> {
    let read = |name| std::fs::read(folder.join(name));
    acceptor(&[read("tls.crt")?, read("tls.key")?].concat())
}

async fn converse(stream: TcpStream, tls: TlsAcceptor, leaving: Leaving) -> Result<()> {
    stream.set_nodelay(true)?;
    let service = service_fn(|request| async {
        leaving.send_modify(|_| ());
        let mut reply = mock::answer(request, None).await?;
        if *leaving.borrow() {
            reply.headers_mut().insert(header::CONNECTION, "close".try_into()?);
        }
        anyhow::Ok(reply)
    });
    let stream = TokioIo::new(tls.accept(stream).await?);
    Ok(http1::Builder::new().serve_connection(stream, service).await?)
}

async fn take_probes(listener: TcpListener, leaving: &Leaving) -> Result<()> {
    loop {
        let stream = TokioIo::new(listener.accept().await?.0);
        let status =
            if *leaving.borrow() { StatusCode::SERVICE_UNAVAILABLE } else { StatusCode::OK };
        let service = service_fn(move |_| async move {
            Response::builder().status(status).body(Full::<Bytes>::default())
        });
        tokio::spawn(http1::Builder::new().serve_connection(stream, service));
    }
}
