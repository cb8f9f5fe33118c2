//! `evenkeel monitor`.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, Result};
use evenkeel_cluster::{Named, monitor};
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};

use crate::connection::Connection;
use crate::flags::Reach;
use crate::health::Health;
use crate::{flags, output};

#[derive(Debug, clap::Args)]
pub(crate) struct Monitor {
    /// Configurations or CRDs, such as validating/NAME, mutating/NAME or crd/NAME. The default is
    /// all.
    #[arg(value_name = "KIND/NAME")]
    targets: Vec<Named>,
    /// Where to serve /metrics, /livez and /readyz.
    #[arg(long, default_value = "0.0.0.0:8081", value_name = "ADDRESS")]
    listen: SocketAddr,
    /// How often to probe.
    #[arg(long, default_value = "10s", value_parser = flags::duration, value_name = "DURATION")]
    interval: Duration,
    /// How many rounds running must agree before a webhook counts as down, or as up again.
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u32).range(1..))]
    #[arg(value_name = "ROUNDS")]
    threshold: u32,
    /// Also send a dry-run review to each webhook that declares no side effects.
    #[arg(long)]
    review: bool,
    /// Also audit the pods, with this pause between audits. That needs the right to create pods.
    #[arg(long, value_parser = flags::duration, value_name = "DURATION")]
    audit_every: Option<Duration>,
    #[command(flatten)]
    reach: Reach,
}

impl Monitor {
    pub async fn execute(self, connection: &Connection) -> Result<Health> {
        let Self { targets, listen, interval, threshold, review, audit_every, reach } = self;
        let config = connection.config().await?;
        let listener = TcpListener::bind(listen).await;
        let listener = listener.with_context(|| {
            format!("cannot listen on {listen}, so choose another with --listen")
        })?;
        output::aside(format_args!("serving metrics on {}", listener.local_addr()?));
        let monitor = monitor::Monitor {
            targets,
            interval,
            threshold,
            review,
            audit_every,
            reach: reach.options(),
        };
        let mut terminate = signal(SignalKind::terminate())?;
        tokio::select! {
            failed = monitor.run(&config, listener, &output::progress) => failed?,
            _ = terminate.recv() => {}
            _ = tokio::signal::ctrl_c() => {}
        }
        Ok(Health::Well)
    }
}
