//! Probes continuously, with metrics and an Event on each change.

mod audits;
mod board;
mod events;
mod memory;
mod serve;

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use evenkeel_admission::audit::{Gap, Report};
use evenkeel_diagnose::Plan;
use evenkeel_objects::Inventory;
use futures::future::join_all;
use jiff::Timestamp;
use kube::{Client, Config};
use parking_lot::Mutex;
use tokio::net::TcpListener;
use tokio::time::{Instant, sleep, timeout_at};

use self::audits::LastAudit;
use self::board::Board;
use self::memory::Memory;
use crate::api;
use crate::audit::{Audit, DEFAULT_RATE};
use crate::probe::{Casualties, Counter, Prober, Reach, Reviews, Survey};
use crate::progress::{Progress, Tell};
use crate::snapshot::{Named, Snapshot, Targets, queries};

/// The least time between rounds, however fast the configurations change.
const BREATHER: Duration = Duration::from_secs(1);

/// What to probe, and how often.
#[expect(missing_docs, reason = "named as the command's flags")]
pub struct Monitor {
    pub targets: Vec<Named>,
    pub interval: Duration,
    pub threshold: u32,
    pub review: bool,
    pub reach: Reach,
    pub audit_every: Option<Duration>,
}

impl Monitor {
    /// Probes in rounds, and serves the metrics on `listener`, until it fails or is dropped.
    pub async fn run(&self, config: &Config, listener: TcpListener, tell: Tell<'_>) -> Result<()> {
        let client = api::client(config)?;
        let board = Arc::new(Mutex::new(Board::default()));
        let targets = Targets::default();
        tokio::select! {
            () = serve::serve(listener, board.clone()) => Ok(()),
            () = targets.follow(&client) => Ok(()),
            () = self.audits(config, &board, tell) => Ok(()),
            failed = self.rounds(config, &client, &targets, &board, tell) => failed,
        }
    }

    /// Never returns.
    async fn audits(&self, config: &Config, board: &Mutex<Board>, tell: Tell<'_>) {
        let Some(pause) = self.audit_every else { return std::future::pending().await };
        let audit = Audit { namespace: None, selector: None, rate: DEFAULT_RATE, pods_only: true };
        loop {
            let report = audit.run(config, config, &|_| {}).await.unwrap_or_else(|error| {
                let not_seen = vec![Gap { reason: format!("{error:#}"), objects: Vec::new() }];
                Report { not_seen, ..Report::default() }
            });
            if let Some(gap) = report.not_seen.first() {
                tell(Progress::Note(format!("the audit has not seen everything: {}", gap.reason)));
            }
            board.lock().audit = Some(LastAudit { report, ended: Timestamp::now() });
            sleep(pause).await;
        }
    }

    async fn rounds(
        &self,
        config: &Config,
        client: &Client,
        targets: &Targets,
        board: &Mutex<Board>,
        tell: Tell<'_>,
    ) -> Result<()> {
        let mut complaints = Vec::new();
        let mut memory = Memory::default();
        let mut counter = Counter::start(config).await?;
        let reviews = Reviews::brief_if(self.review);
        let casualties = Casualties::default();
        targets.listed().await;
        loop {
            let next = Instant::now() + self.interval;
            let mut snapshot =
                Snapshot::of_known(targets.current(), &self.targets, targets.problems());
            let wanted = |it: &Inventory| [queries::for_probes(it), queries::namespaces()].concat();
            snapshot.add(client, wanted).await?;
            let inventory = snapshot.inventory()?;
            let prober = Prober::new(Some(client), &inventory, &self.reach, reviews, &casualties);
            let plans = memory.allowed(Plan::all(&inventory), Instant::now());
            let mut survey = Survey::make(&prober, client, &plans, &[]).await;
            let uncounted = counter.add_to(&mut survey, &prober).await.err();
            memory.note_forbidden(&survey.forbidden, Instant::now());
            for (evidence, webhook) in survey.evidence.iter_mut().zip(&inventory.webhooks) {
                memory.complete(webhook, evidence, Instant::now());
                evidence.is_strict = true;
                evidence.is_from_nearby = true;
            }

            let others = survey.blind_spots().chain(uncounted.map(|error| format!("{error:#}")));
            let others = others.chain(casualties.reasons());
            let blind_spots = snapshot.all_blind_spots(others.chain(self.unwatched(&inventory)));
            let news = blind_spots.iter().filter(|spot| !complaints.contains(*spot));
            news.for_each(|spot| tell(Progress::Note(spot.clone())));
            complaints = blind_spots;
            let changes =
                board.lock().record(&inventory, &survey.evidence, self.threshold, complaints.len());
            join_all(changes.iter().map(|change| events::announce(client, change, tell))).await;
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
        let why = "no configuration or CRD of that name has a webhook";
        let missing = self.targets.iter().filter(is_missing);
        missing.map(|name| format!("{name} is not watched, since {why}")).collect()
    }
}
