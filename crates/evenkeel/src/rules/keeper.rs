//! The task that keeps a replica's configurations in step with its rules.

use std::collections::{BTreeMap, BTreeSet};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use evenkeel_core::backoff::doubled;
use evenkeel_core::peers::Peer;
use evenkeel_core::registration::{self, Registered, TargetId, TargetKind};
use evenkeel_core::run_time::narrowing::{Narrowing, Pattern};
use evenkeel_core::run_time::plan::{self, Facts, OwnHook, Step};
use evenkeel_core::text::{listed, one_line};
use evenkeel_runtime::api::{Address, FailedRequest, is_refusal};
use evenkeel_runtime::{Handle, Peers};
use kube::Client;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until};

use super::source::Source;
use crate::caches::Caches;
use crate::gate::{Gates, set_problem};
use crate::store;

/// Fails while the replica may not write its rules, and so holds a rollout.
const CHECK: &str = "evenkeel.dev/rules";

const FIRST_PAUSE: Duration = Duration::from_millis(200);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);

/// Peers usually agree within moments, so the pause grows only after this many rounds.
const ROUNDS_PER_PAUSE: u32 = 20;

/// An admission webhook, as far as its rules go.
pub(crate) struct KeptHook {
    pub kind: TargetKind,
    pub name: String,
    pub path: String,
    /// Its static rules.
    pub rules: Vec<registration::Rule>,
    pub sources: Vec<Source>,
}

pub(crate) struct RuleKeeper {
    pub hooks: Vec<KeptHook>,
    pub configurations: Vec<TargetId>,
    pub client: Client,
    pub replica: Handle,
    pub caches: Caches,
    pub gates: Gates,
    /// As last worked out, by path.
    pub wanted: Mutex<BTreeMap<String, OwnHook>>,
}

impl RuleKeeper {
    /// What the replica tells its peers.
    pub fn fingerprints(&self) -> BTreeMap<String, Option<String>> {
        let wanted = self.wanted.lock();
        let fingerprint = |path| Some(wanted.get(path)?.wants.as_ref()?.fingerprint());
        let narrowed = self.hooks.iter().filter(|hook| !hook.sources.is_empty());
        narrowed.map(|hook| (hook.path.clone(), fingerprint(&hook.path))).collect()
    }

    /// Never ends. With no rules at run time, it sends no request.
    pub async fn run(&self, mut registered: watch::Receiver<Arc<Registered>>, mut peers: Peers) {
        let mut changes = self.caches.changes.subscribe();
        let (mut last, mut next_try, mut rounds) = (None, None, 0_u32);
        loop {
            changes.mark_unchanged();
            let is_ready = self.replica.is_ready() && !self.replica.drain.has_begun();
            let marked = registered.borrow_and_update().run_time.clone();
            // Nothing tells when readiness comes back.
            let awaits_readiness = !is_ready && !marked.is_empty();
            let state = (self.work_out(), marked, is_ready);
            if last.as_ref() != Some(&state) || next_try.is_some_and(|at| at <= Instant::now()) {
                let facts = Facts { hooks: &state.0, is_ready, peers: None };
                let is_settled = self.settle_all(&state.1, facts, &mut peers, rounds).await;
                rounds = if is_settled { 0 } else { rounds.saturating_add(1) };
                let pause = doubled(FIRST_PAUSE, 1 + rounds / ROUNDS_PER_PAUSE, LONGEST_PAUSE);
                next_try = (!is_settled).then(|| Instant::now() + pause);
                last = Some(state);
            }
            tokio::select! {
                Ok(()) = changes.changed() => {}
                Ok(()) = registered.changed() => {}
                () = sleep_until(next_try.unwrap_or_else(Instant::now)), if next_try.is_some() => {}
                () = sleep(FIRST_PAUSE), if awaits_readiness => {}
            }
        }
    }

    /// Says whether nothing is left to do.
    async fn settle_all(
        &self,
        marked: &BTreeMap<TargetId, String>,
        facts: Facts<'_>,
        peers: &mut Peers,
        rounds: u32,
    ) -> bool {
        let (mut is_settled, mut refusal) = (true, None);
        // A write that loses a race, or a peer that is silent for a moment, is no news.
        let is_news = rounds % ROUNDS_PER_PAUSE == ROUNDS_PER_PAUSE - 1;
        for id in &self.configurations {
            let is_narrowed = |hook: &KeptHook| hook.kind == id.kind && !hook.sources.is_empty();
            if !marked.contains_key(id) && !self.hooks.iter().any(is_narrowed) {
                continue;
            }
            let outcome = self.settle(id, facts, peers, is_news).await;
            if let Err(failure) = &outcome {
                let problem = format!("the rules in {id} are out of date: {failure}");
                if is_news {
                    tracing::warn!("{problem}");
                }
                refusal = refusal.or(is_refusal(&failure.cause).then_some(problem));
            }
            is_settled &= outcome.unwrap_or(false);
        }
        set_problem(&self.gates, CHECK, refusal);
        is_settled
    }

    /// Takes one step, and says whether there was none to take.
    async fn settle(
        &self,
        id: &TargetId,
        facts: Facts<'_>,
        peers: &mut Peers,
        is_news: bool,
    ) -> Result<bool, FailedRequest> {
        let Some(configuration) = store::get(&self.client, id).await? else { return Ok(false) };
        let mut step = plan::next(id.kind, &configuration, facts);
        if step == Step::AwaitPeers && !self.replica.drain.has_begun() {
            let peers = peers.listed().await;
            if is_news {
                warn_of_silence(id, peers.as_deref().unwrap_or_default());
            }
            // Asking takes time, in which an object may have asked for more.
            let hooks = &self.work_out();
            step = plan::next(
                id.kind,
                &configuration,
                Facts { hooks, peers: peers.as_deref(), ..facts },
            );
        }
        if let Step::Write(patch, manager) = step {
            store::patch_as(&self.client, &Address::of_target(id), patch, manager).await?;
            tracing::info!("updated the rules in {id}");
            return Ok(false);
        }
        Ok(step == Step::Rest)
    }

    fn work_out(&self) -> BTreeMap<String, OwnHook> {
        let mut all = BTreeMap::new();
        for hook in &self.hooks {
            let own = OwnHook { kind: hook.kind, name: hook.name.clone(), wants: self.wants(hook) };
            if self.wanted.lock().get(&hook.path) != Some(&own) {
                warn_of_what_is_out_of_reach(hook, own.wants.as_ref());
            }
            all.insert(hook.path.clone(), own);
        }
        self.wanted.lock().clone_from(&all);
        all
    }

    /// Nothing, until the hook's caches have synced.
    fn wants(&self, hook: &KeptHook) -> Option<Narrowing> {
        if hook.sources.is_empty() {
            return Some(Narrowing::All);
        }
        let mut patterns = BTreeSet::new();
        for source in &hook.sources {
            self.gates.borrow().gates.get(&source.cache.gate).filter(|is_open| **is_open)?;
            // The function is the user's. If it panics, no request may get past for that.
            let rules = catch_unwind(AssertUnwindSafe(|| (source.rules.0)(&self.caches)));
            let Ok(Some(rules)) = rules else { return Some(Narrowing::All) };
            patterns.extend(rules.iter().flat_map(|rule| rule.patterns()));
        }
        Some(Narrowing::To(patterns))
    }
}

fn warn_of_silence(id: &TargetId, peers: &[Peer]) {
    let is_silent = |peer: &&Peer| peer.is_ready() && peer.report().is_none();
    let silent = Vec::from_iter(peers.iter().filter(is_silent).map(|peer| &peer.name));
    if !silent.is_empty() {
        tracing::warn!(
            "the rules in {id} wait for an answer from {}: let the replicas reach each other",
            listed(silent, 5)
        );
    }
}

fn warn_of_what_is_out_of_reach(hook: &KeptHook, wants: Option<&Narrowing>) {
    let Some(Narrowing::To(patterns)) = wants else { return };
    let mut missed = Vec::new();
    for pattern in patterns.iter().filter(|pattern| !pattern.contains(&"*".into())) {
        let [group, resource, subresource, operation]: &Pattern = pattern;
        let resource = format!("{resource}/{subresource}");
        let resource = resource.trim_end_matches('/');
        if !hook.rules.iter().any(|rule| rule.lists(operation, group, resource)) {
            missed
                .push(one_line(&format!("{operation} of {resource} in the group {group:?}"), 200));
        }
    }
    if !missed.is_empty() {
        tracing::warn!("{} is never sent {}: add that to its Hook", hook.name, listed(missed, 10));
    }
}
