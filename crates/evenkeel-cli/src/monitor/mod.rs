//! `evenkeel monitor`.

mod board;
mod events;
mod follow;
mod serve;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use kube::Client;
use parking_lot::Mutex;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::{Instant, sleep, timeout_at};

use self::board::Board;
use self::follow::Targets;
use crate::cluster::{Named, Snapshot, kinds_for_probes};
use crate::connection::Connection;
use crate::health::Health;
use crate::output;
use crate::probe::{Prober, Reach};

/// The least time between rounds, however fast the configurations change.
const BREATHER: Duration = Duration::from_secs(1);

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
    #[arg(long, default_value = "10s", value_parser = crate::flags::duration, value_name = "DURATION")]
    interval: Duration,
    /// How many rounds running must agree before a webhook counts as down, or as up again.
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u32).range(1..))]
    #[arg(value_name = "ROUNDS")]
    threshold: u32,
    /// Also send a dry-run review to each webhook that declares no side effects.
    #[arg(long)]
    review: bool,
    #[command(flatten)]
    reach: Reach,
}

impl Monitor {
    pub async fn execute(self, connection: &Connection) -> Result<Health> {
        let client = connection.client().await?;
        let listener = TcpListener::bind(self.listen).await;
        let listener = listener.with_context(|| {
            format!("cannot listen on {}, so choose another with --listen", self.listen)
        })?;
        output::aside(format_args!("serving metrics on {}", listener.local_addr()?));
        let (board, targets) = (Arc::new(Mutex::new(Board::default())), Targets::default());
        let mut terminate = signal(SignalKind::terminate())?;
        tokio::select! {
            () = serve::serve(listener, board.clone()) => {}
            () = targets.follow(&client) => {}
            failed = self.rounds(&client, &targets, &board) => failed?,
            _ = terminate.recv() => {}
            _ = tokio::signal::ctrl_c() => {}
        }
        Ok(Health::Well)
    }

    async fn rounds(&self, client: &Client, targets: &Targets, board: &Mutex<Board>) -> Result<()> {
        let mut complaints = Vec::new();
        targets.listed().await;
        loop {
            let next = Instant::now() + self.interval;
            let mut snapshot = Snapshot::default();
            snapshot.objects = targets.current(&self.targets);
            snapshot.add_backends(client, &kinds_for_probes()).await?;
            let inventory = snapshot.inventory()?;
            let results = Prober::new(Some(client.clone()), &self.reach, self.review)
                .directly(&inventory)
                .await;

            let skipped = results.iter().flatten().filter(|result| result.was_skipped());
            snapshot.blind_spots.extend(
                skipped.filter_map(|result| result.cause.clone()).chain(targets.problems()),
            );
            snapshot.blind_spots.sort();
            snapshot.blind_spots.dedup();
            snapshot
                .blind_spots
                .iter()
                .filter(|spot| !complaints.contains(*spot))
                .for_each(output::aside);
            complaints = snapshot.blind_spots;

            let changes =
                board.lock().record(&inventory, &results, self.threshold, complaints.len());
            futures::future::join_all(
                changes.iter().map(|change| events::announce(client, change)),
            )
            .await;
            sleep(BREATHER.min(self.interval)).await;
            _ = timeout_at(next, targets.changed()).await;
        }
    }
}
