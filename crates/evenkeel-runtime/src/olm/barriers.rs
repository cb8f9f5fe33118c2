//! Lifts each CRD's [barrier] once the webhooks that it waits for are registered.
//!
//! Those fail closed, so this need not wait for a Ready pod. A release that never gets Ready then
//! leaves no barrier in the way of the pods that it was to replace.

use std::time::Duration;

use evenkeel_core::backoff::doubled;
use evenkeel_core::olm::barrier;
use evenkeel_core::registration::{Entry, TargetId, TargetKind};
use evenkeel_core::text::listed;
use evenkeel_core::trust::Reading;
use kube::Client;
use kube::api::{DynamicObject, ListParams};
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until};

use super::board::Board;
use super::guarded::Crds;
use crate::api::{self, Address};
use crate::trust::store::{Change, Store};

const TASK: &str = "barriers";
const FIRST_PAUSE: Duration = Duration::from_millis(200);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
const LIST_TIMEOUT: Duration = Duration::from_secs(20);

pub(super) struct Lifter {
    client: Client,
    store: Store,
    namespace: String,
    /// How long an API server may take to learn of a configuration.
    settling_time: Duration,
    board: Board,
}

impl Lifter {
    pub fn new(client: &Client, namespace: &str, settling_time: Duration, board: Board) -> Self {
        board.set_unfinished(TASK, Some("it has yet to list its CRDs".into()));
        let (client, store) = (client.clone(), Store::new(client.clone()));
        Self { client, store, namespace: namespace.into(), settling_time, board }
    }

    /// Never ends.
    pub async fn run(self, mut crds: watch::Receiver<Crds>) {
        let mut failures = 0_u32;
        loop {
            let known = crds.borrow_and_update().clone();
            if let Some(known) = known {
                let barred = known.iter().filter(|crd| crd.has_barrier);
                let lifted = self.lift(&Vec::from_iter(barred.map(|crd| crd.name.as_str()))).await;
                failures = if lifted.is_ok() { 0 } else { failures.saturating_add(1) };
                self.board.set_unfinished(TASK, lifted.err());
            }
            tokio::select! {
                Ok(()) = crds.changed() => {}
                () = sleep(doubled(FIRST_PAUSE, failures, LONGEST_PAUSE)), if failures > 0 => {}
                else => std::future::pending().await,
            }
        }
    }

    /// Lifts as many of the barriers as it can, and says why one is left.
    async fn lift(&self, crds: &[&str]) -> Result<(), String> {
        if crds.is_empty() {
            return Ok(());
        }
        let registered = self.registered().await?;
        let settled = Instant::now() + self.settling_time;
        let mut outcome = Ok(());
        for name in crds {
            outcome = self.lift_one(name, &registered, settled).await.and(outcome);
        }
        outcome
    }

    async fn lift_one(
        &self,
        name: &str,
        registered: &[Entry],
        settled: Instant,
    ) -> Result<(), String> {
        let address = Address::of_target(&TargetId { kind: TargetKind::Crd, name: name.into() });
        loop {
            let crd: Value = match self.store.get(&address).await {
                Reading::Present(crd) if barrier::stands(&crd) => crd,
                Reading::Failed(cause) => return Err(cause),
                _ => return Ok(()),
            };
            let awaited = barrier::still_awaited(&crd, registered, &self.namespace);
            if !awaited.is_empty() {
                return Err(format!(
                    "{address} refuses new objects until OLM has registered {}: if it is not to, \
                     build the bundle again",
                    listed(awaited, 3)
                ));
            }
            if barrier::is_of_an_upgrade(&crd, registered, &self.namespace)
                || Instant::now() >= settled
            {
                let patch = Change::Patch(barrier::lifting(&crd));
                self.store.write::<Value>(&address, patch).await.map_err(|it| it.to_string())?;
                tracing::info!("the webhooks for {name} are registered, so its barrier is lifted");
                return Ok(());
            }
            let why = format!("an API server may not know of the webhooks for {name} yet");
            self.board.set_unfinished(TASK, Some(why));
            sleep_until(settled).await;
        }
    }

    /// Every admission webhook, since another Deployment of the CSV may serve one that is awaited.
    async fn registered(&self) -> Result<Vec<Entry>, String> {
        let mut webhooks = Vec::new();
        for kind in TargetKind::all().filter(|kind| kind.is_admission()) {
            let all =
                api::collection::<DynamicObject>(&self.client, &api::target_resource(kind), None);
            let listed = api::within(LIST_TIMEOUT, all.list(&ListParams::default())).await;
            let resource = kind.row().resource;
            let listed =
                listed.map_err(|it| format!("cannot list {resource}: {}", api::describe(&it)));
            for configuration in listed? {
                let placed = Entry::all_in(kind, &json!(configuration)).unwrap_or_default();
                webhooks.extend(placed.into_iter().map(|placed| placed.entry));
            }
        }
        Ok(webhooks)
    }
}
