//! `evenkeel monitor`.

mod board;
mod events;
mod follow;
mod memory;
mod serve;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use evenkeel_diagnose::Plan;
use evenkeel_objects::Inventory;
use futures::future::join_all;
use kube::Client;
use parking_lot::Mutex;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::{Instant, sleep, timeout_at};

use self::board::Board;
use self::follow::Targets;
use self::memory::Memory;
use crate::cluster::{Named, Snapshot, queries};
use crate::connection::Connection;
use crate::health::Health;
use crate::output;
use crate::probe::{Casualties, Counter, Prober, Reach, Reviews, Survey};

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
        let (client, own_client) = (connection.client().await?, connection.client().await?);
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
            failed = self.rounds((&client, own_client), &targets, &board) => failed?,
            _ = terminate.recv() => {}
            _ = tokio::signal::ctrl_c() => {}
        }
        Ok(Health::Well)
    }

    async fn rounds(
        &self,
        (client, own_client): (&Client, Client),
        targets: &Targets,
        board: &Mutex<Board>,
    ) -> Result<()> {
        let (mut complaints, mut memory) = (Vec::new(), Memory::default());
        let mut counter = Counter::start(own_client).await;
        let (reviews, casualties) = (Reviews::brief_if(self.review), Casualties::default());
        targets.listed().await;
        loop {
            let next = Instant::now() + self.interval;
            let mut snapshot =
                Snapshot::of_known(targets.current(), &self.targets, targets.problems());
            snapshot
                .add(client, |it| [queries::for_probes(it), queries::namespaces()].concat())
                .await?;
            let inventory = snapshot.inventory()?;
            let prober = Prober::new(Some(client.clone()), &self.reach, reviews, &casualties);
            let plans = memory.allowed(Plan::all(&inventory), Instant::now());
            let mut survey = Survey::make(&prober, client, &inventory, &plans, &[]).await;
            let uncounted = counter.add_to(&mut survey, &prober, &inventory).await.err();
            memory.note_forbidden(&survey.forbidden, Instant::now());
            for (evidence, webhook) in survey.evidence.iter_mut().zip(&inventory.webhooks) {
                memory.complete(webhook, evidence, Instant::now());
                (evidence.is_strict, evidence.is_from_nearby) = (true, true);
            }

            let others = survey.blind_spots().chain(uncounted.map(|error| format!("{error:#}")));
            let others = others.chain(casualties.reasons());
            let blind_spots = snapshot.all_blind_spots(others.chain(self.unwatched(&inventory)));
            blind_spots.iter().filter(|spot| !complaints.contains(*spot)).for_each(output::aside);
            complaints = blind_spots;
            let changes =
                board.lock().record(&inventory, &survey.evidence, self.threshold, complaints.len());
            join_all(changes.iter().map(|change| events::announce(client, change))).await;
            sleep(BREATHER.min(self.interval)).await;
            _ = timeout_at(next, targets.changed()).await;
        }
    }

    /// What was to be watched, and is not there.
    fn unwatched(&self, inventory: &Inventory) -> Vec<String> {
        if self.targets.is_empty() && inventory.webhooks.is_empty() {
            return vec!["nothing is watched, since the cluster has no webhook".into()];
        }
        let is_missing = |named: &&Named| {
            !inventory.webhooks.iter().any(|it| named.matches(it.kind, it.object.name()))
        };
        let missing = self.targets.iter().filter(is_missing);
        missing
            .map(|name| format!("{name} is not watched, since no configuration or CRD of that name has a webhook"))
            .collect()
    }
}
