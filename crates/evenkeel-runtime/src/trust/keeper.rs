//! The task that keeps a replica trusted. The driver decides each step, and this takes it.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use evenkeel_core::pki::{BACKDATE, Chain};
use evenkeel_core::readiness::Conditions;
use evenkeel_core::registration::{Registered, Registration, Slot, TargetId, service_host};
use evenkeel_core::spec::Spec;
use evenkeel_core::trust::{
    Action, Driver, Now, Observed, Plan, Policy, Reading, Reason, Status, Step, TargetTrust, Wait,
    Write,
};
use futures::future::join_all;
use k8s_openapi::api::core::v1::Secret;
use kube::Client;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until};

use super::findings::Findings;
use super::outside::Follower;
use super::root_secret;
use super::store::{Store, WriteError};
use super::targets::Targets;
use super::watches::Watches;
use crate::api::Address;
use crate::census::Peers;
use crate::progress::DrainProgress;
use crate::reporter::Reporter;
use crate::settings::Settings;
use crate::tls::server::Presented;
use crate::view::TrustView;

/// How often everything is read again regardless. A watch can stall with no error, and a timer
/// misses a jump of the wall clock.
const RESYNC: Duration = Duration::from_secs(30);

/// How often a folder is looked at.
const FOLDER_POLL: Duration = Duration::from_secs(1);

/// What the keeper hears from the other tasks, and where it tells them.
pub struct Channels {
    pub targets: watch::Receiver<BTreeSet<TargetId>>,
    pub findings: watch::Receiver<Findings>,
    pub conditions: watch::Receiver<Conditions>,
    pub peers: Peers,
    pub drain: DrainProgress,
    pub presented: Arc<Presented>,
    pub view: watch::Sender<TrustView>,
    pub registered: watch::Sender<Arc<Registered>>,
    pub reporter: Arc<Reporter>,
}

pub struct Keeper {
    driver: Driver,
    store: Store,
    watches: Watches,
    channels: Channels,
    targets: Targets,
    root: Option<Address>,
    outside: Follower,
    serving: Option<Chain>,
}

impl Keeper {
    pub fn new(
        spec: Spec,
        settings: &Settings,
        targets: Targets,
        client: Client,
        channels: Channels,
    ) -> Self {
        let (namespace, source) = (settings.namespace_for(&client).to_owned(), spec.certificates());
        let policy = Policy {
            owner: format!("{namespace}/{}", spec.secret()),
            service_hosts: spec
                .services()
                .iter()
                .map(|name| service_host(&namespace, name))
                .collect(),
            authority: source.authority,
            lifetimes: settings.lifetimes,
        };
        Self {
            driver: Driver::new(policy, RESYNC),
            store: Store::new(client.clone()),
            watches: Watches::new(client),
            channels,
            targets,
            root: source.has_own_root().then(|| Address::of::<Secret>(&namespace, spec.secret())),
            outside: Follower::new(source, &namespace),
            serving: None,
        }
    }

    /// Never ends.
    pub async fn run(mut self, started: Instant) {
        self.follow_targets();
        loop {
            self.pass_on_news();
            match self.driver.step(Now { wall: self.store.now(), uptime: started.elapsed() }) {
                Step::ReadTargets(targets) => self.read_targets(&targets).await,
                Step::ReadSecrets => self.read_secrets().await,
                Step::Serve(plan) => self.serve(*plan),
                Step::Write(writes) => self.write(&writes, started).await,
                Step::Wait(wait) => self.wait(wait, started).await,
            }
        }
    }

    fn follow_targets(&mut self) {
        // Together, so that a search is never over before its targets are known.
        let findings = self.channels.findings.borrow_and_update();
        self.driver.set_undeclared(&findings.for_planner());
        let targets = &*self.channels.targets.borrow_and_update() | &findings.discovered;
        self.driver.set_targets(&targets);
        self.targets.keep_only(&targets);
        let secrets = self.root.iter().chain(&self.outside.secrets).cloned();
        self.watches.follow(targets.iter().map(Address::of_target).chain(secrets).collect());
    }

    fn pass_on_news(&mut self) {
        let Channels { targets, findings, .. } = &self.channels;
        if targets.has_changed().unwrap_or(false) || findings.has_changed().unwrap_or(false) {
            self.follow_targets();
        }
        if self.outside.hear(&self.channels.conditions.borrow_and_update().handshake) {
            self.driver.wake();
        }
        for (address, revision) in self.watches.take_changed() {
            match address.target() {
                Some(id) if self.targets.hear(&id, revision.as_deref()) => {
                    self.driver.target_changed(id)
                }
                // Whether a watch is down is news too.
                _ => self.driver.wake(),
            }
        }
        let census = self.channels.peers.census.borrow_and_update();
        if let Some(census) = census.as_ref().filter(|_| census.has_changed()) {
            self.driver.set_census(census.clone());
        }
        if self.channels.drain.has_begun() {
            self.driver.set_draining();
        }
    }

    async fn read_targets(&mut self, targets: &[TargetId]) {
        for (id, reading) in targets.iter().zip(self.targets.read(&self.store, targets).await) {
            self.driver.read_target(id, reading);
        }
    }

    async fn read_secrets(&mut self) {
        self.outside.read(&self.store).await;
        self.driver.read_outside(self.outside.issued.clone(), self.outside.problem.is_some());
        if let Some(root) = &self.root {
            let reading = self.store.get(root).await.and_then(|it| root_secret::read(root, &it));
            self.channels.reporter.set_uid(reading.present().map(|secret| secret.uid.clone()));
            self.driver.read_secret(reading);
        }
    }

    fn serve(&mut self, mut plan: Plan) {
        if let Some(chain) = plan.serve.take().filter(|chain| self.serving.as_ref() != Some(chain))
        {
            let (leaf, expires) = (chain.leaf(), chain.leaf().not_after());
            match self.channels.presented.set(&chain) {
                Ok(()) => {
                    tracing::info!(leaf = %leaf.id(), %expires, "serving a new certificate");
                    self.serving = Some(chain);
                }
                Err(error) => {
                    let cause = format!("cannot serve {}: {error}", leaf.subject());
                    plan.warnings.push(Reason::Failed(cause));
                    plan.status.leaf = self.serving.as_ref().map(|chain| chain.leaf().clone());
                }
            }
        }
        if self.store.skew() > BACKDATE {
            // In whole minutes, so that the warning reads the same from one pass to the next.
            let minutes = (self.store.skew().as_secs() + 30) / 60;
            plan.warnings.push(Reason::ClockSkew(Duration::from_secs(minutes * 60)));
        }
        for warning in &plan.warnings {
            self.channels.reporter.record(warning, self.store.now());
        }
        self.publish(plan);
    }

    fn publish(&self, Plan { mut status, warnings, .. }: Plan) {
        let mut problems: BTreeSet<String> = warnings.iter().map(Reason::to_string).collect();
        problems.extend(self.watches.problems());
        problems.extend(self.outside.problem.clone());
        problems.extend(self.channels.findings.borrow().problems.clone());
        problems.extend(self.driver.observed().secret.failure().map(str::to_owned));
        status.targets.retain(|id, trust| {
            *trust != TargetTrust::Elsewhere || !self.targets.capabilities.needs_no_entry(id)
        });
        self.report_lost_targets(&status);
        let registered =
            Arc::new(self.targets.registered(&self.channels.findings.borrow().undeclared));
        (self.channels.registered)
            .send_if_modified(|old| std::mem::replace(old, registered.clone()) != *old);
        let view = TrustView {
            status,
            problems: Vec::from_iter(problems),
            registered,
            slots: self.slots(),
        };
        self.channels.view.send_if_modified(|old| std::mem::replace(old, view) != *old);
    }

    fn slots(&self) -> Vec<Slot> {
        let Observed { targets, undeclared, .. } = self.driver.observed();
        if undeclared.is_searching || targets.values().any(|it| it.failure().is_some()) {
            return Vec::new();
        }
        targets.values().filter_map(Reading::present).flat_map(|it| it.slots.clone()).collect()
    }

    fn report_lost_targets(&self, status: &Status) {
        let before = self.channels.view.borrow();
        for (id, trust) in &status.targets {
            let was_ours = before.status.targets.get(id) == Some(&TargetTrust::Trusting);
            if was_ours && *trust == TargetTrust::Elsewhere && !self.channels.drain.has_begun() {
                let reason = Reason::TargetLost { target: id.clone() };
                self.channels.reporter.record(&reason, self.store.now());
            }
        }
    }

    async fn write(&mut self, writes: &[Write], started: Instant) {
        let results = join_all(writes.iter().map(|write| self.send(write))).await;
        for (write, result) in writes.iter().zip(results) {
            match result {
                Ok(stored) => {
                    if let Some((id, stored)) = write.target().zip(stored) {
                        self.targets.wrote(&id, stored);
                    }
                    self.driver.wrote(write);
                    self.channels.reporter.record(write.action.reason(), self.store.now());
                }
                Err(error) => self.driver.write_failed(write, error.to_string(), started.elapsed()),
            }
        }
    }

    /// Returns a target as it was stored.
    async fn send(&self, write: &Write) -> Result<Option<Registration>, WriteError> {
        match &write.action {
            Action::WriteBundles { target, bundles, .. } => {
                self.targets.write(&self.store, target, bundles).await
            }
            Action::WriteSecret { record, reason } => {
                let Some(root) = &self.root else { return Ok(None) };
                let change = root_secret::change(root, write.revision.as_deref(), record, reason);
                match root_secret::holds(&self.store.write(root, change).await?, record) {
                    true => Ok(None),
                    false => Err(WriteError::Undone(root.to_string())),
                }
            }
        }
    }

    async fn wait(&mut self, wait: Wait, started: Instant) {
        // Clones, so that what they see is still news afterwards.
        let (mut targets, mut peers) = (self.channels.targets.clone(), self.channels.peers.clone());
        let mut findings = self.channels.findings.clone();
        let mut conditions = self.channels.conditions.clone();
        if wait.wants_census {
            peers.ask();
        }
        loop {
            tokio::select! {
                () = self.watches.await_change() => return,
                () = sleep_until(started + wait.until) => return,
                Ok(()) = targets.changed() => return,
                Ok(()) = findings.changed() => return,
                Ok(()) = conditions.changed() => return,
                Ok(()) = peers.census.changed(), if wait.wants_census => return,
                () = sleep(FOLDER_POLL) => {}
            }
            if self.outside.read_folder().await {
                return self.driver.wake();
            }
        }
    }
}
