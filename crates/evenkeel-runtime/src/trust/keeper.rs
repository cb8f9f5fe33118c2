//! The task that keeps a replica trusted. The driver decides each step, and this takes it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use evenkeel_core::pki::{BACKDATE, Chain};
use evenkeel_core::registration::{
    BadEntry, Capabilities, Registered, Registration, ServiceRef, TargetId, service_host,
};
use evenkeel_core::spec::Spec;
use evenkeel_core::trust::{
    Action, Driver, Now, Plan, Policy, Reading, Reason, Status, Step, TargetTrust, Wait, Write,
};
use futures::future::join_all;
use k8s_openapi::api::core::v1::Secret;
use kube::Client;
use serde_json::Value;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until};

use super::outside::Follower;
use super::reporter::Reporter;
use super::root_secret;
use super::store::{Change, Store, WriteError};
use super::watches::Watches;
use crate::api::Address;
use crate::census::Peers;
use crate::progress::DrainProgress;
use crate::settings::Settings;
use crate::tls::Presented;
use crate::view::TrustView;

/// How often everything is read again regardless. A watch can stall with no error, and a timer
/// misses a jump of the wall clock.
const RESYNC: Duration = Duration::from_secs(30);

/// How often a folder is looked at.
const FOLDER_POLL: Duration = Duration::from_secs(1);

/// What the keeper hears from the other tasks, and where it tells them.
pub struct Channels {
    pub targets: watch::Receiver<BTreeSet<TargetId>>,
    pub peers: Peers,
    pub drain: DrainProgress,
    pub presented: Arc<Presented>,
    pub view: watch::Sender<TrustView>,
    pub reporter: Reporter,
}

pub struct Keeper {
    driver: Driver,
    store: Store,
    watches: Watches,
    channels: Channels,
    namespace: String,
    services: Vec<String>,
    capabilities: Arc<Capabilities>,
    root: Option<Address>,
    outside: Follower,
    /// The targets that exist, as they were last read.
    registrations: BTreeMap<TargetId, Registration>,
    serving: Option<Chain>,
}

impl Keeper {
    pub fn new(
        spec: Spec,
        settings: &Settings,
        capabilities: Arc<Capabilities>,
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
            services: spec.services().to_vec(),
            capabilities,
            root: source.has_own_root().then(|| Address::of::<Secret>(&namespace, spec.secret())),
            outside: Follower::new(source, &namespace),
            namespace,
            registrations: BTreeMap::new(),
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
        let targets = self.channels.targets.borrow_and_update().clone();
        self.driver.set_targets(&targets);
        self.registrations.retain(|id, _| targets.contains(id));
        let secrets = self.root.iter().chain(self.outside.secret()).cloned();
        self.watches.follow(targets.iter().map(Address::of_target).chain(secrets).collect());
    }

    fn pass_on_news(&mut self) {
        if self.channels.targets.has_changed().unwrap_or(false) {
            self.follow_targets();
        }
        for address in self.watches.take_changed() {
            match address.target() {
                Some(target) => self.driver.target_changed(target),
                None => self.driver.wake(),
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
        let reads = targets.iter().map(async |id| self.store.get(&Address::of_target(id)).await);
        for (id, reading) in targets.iter().zip(join_all(reads).await) {
            let reading = reading.and_then(|object| match self.registration(id, &object) {
                Ok(registration) => {
                    let target = registration.target.clone();
                    self.registrations.insert(id.clone(), registration);
                    Reading::Present(target)
                }
                Err(error) => Reading::Failed(format!("cannot read {id}: {error}")),
            });
            if reading == Reading::Absent {
                self.registrations.remove(id);
            }
            self.driver.read_target(id, reading);
        }
    }

    fn registration(&self, id: &TargetId, object: &Value) -> Result<Registration, BadEntry> {
        let is_ours = |service: &ServiceRef| {
            service.namespace == self.namespace && self.services.contains(&service.name)
        };
        Registration::read(id.kind, object, is_ours, &self.capabilities)
    }

    async fn read_secrets(&mut self) {
        self.outside.read(&self.store).await;
        self.driver.read_outside(self.outside.issued.clone(), self.outside.problem.is_some());
        if let Some(root) = &self.root {
            let reading = self.store.get(root).await.and_then(|it| root_secret::read(root, &it));
            self.channels.reporter.secret_uid = reading.present().map(|secret| secret.uid.clone());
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

    fn publish(&mut self, Plan { mut status, warnings, .. }: Plan) {
        let mut problems: BTreeSet<String> = warnings.iter().map(Reason::to_string).collect();
        problems.extend(self.watches.problems());
        problems.extend(self.outside.problem.clone());
        problems.extend(self.driver.observed().secret.failure().map(str::to_owned));
        status.targets.retain(|id, trust| {
            *trust != TargetTrust::Elsewhere || !self.capabilities.needs_no_entry(id)
        });
        self.report_lost_targets(&status);
        let registered = Arc::new(Registered::new(&self.registrations, &self.capabilities));
        let view = TrustView { status, problems: Vec::from_iter(problems), registered };
        self.channels.view.send_if_modified(|old| std::mem::replace(old, view) != *old);
    }

    fn report_lost_targets(&mut self, status: &Status) {
        let before = self.channels.view.borrow();
        for (id, trust) in &status.targets {
            let was_ours = before.status.targets.get(id) == Some(&TargetTrust::Trusting);
            if was_ours && *trust == TargetTrust::Elsewhere {
                let reason = Reason::TargetLost { target: id.clone() };
                self.channels.reporter.record(&reason, self.store.now());
            }
        }
    }

    async fn write(&mut self, writes: &[Write], started: Instant) {
        let results = join_all(writes.iter().map(|write| self.send(write))).await;
        for (write, result) in writes.iter().zip(results) {
            match result {
                Some(Ok(())) => {
                    self.driver.wrote(write);
                    self.channels.reporter.record(write.action.reason(), self.store.now());
                }
                Some(Err(error)) => {
                    self.driver.write_failed(write, error.to_string(), started.elapsed())
                }
                None => {}
            }
        }
    }

    /// There is nothing to send for a target that was dropped after the plan was made.
    async fn send(&self, write: &Write) -> Option<Result<(), WriteError>> {
        let revision = write.revision.as_deref();
        let (address, change) = match &write.action {
            Action::WriteSecret { record, reason } => {
                let root = self.root.as_ref()?;
                (root.clone(), root_secret::change(root, revision, record, reason))
            }
            Action::WriteBundles { target, bundles, .. } => {
                let patch = self.registrations.get(target)?.patch(bundles);
                (Address::of_target(target), Change::Patch(patch))
            }
        };
        Some(match self.store.write(&address, change).await {
            Ok(stored) if self.is_undone(write, &stored) => {
                Err(WriteError::Undone(address.to_string()))
            }
            result => result.map(drop),
        })
    }

    /// Admission can accept a write, and take out what it changes. A new revision proves nothing,
    /// since `managedFields` records even such a write.
    fn is_undone(&self, write: &Write, stored: &Value) -> bool {
        match &write.action {
            Action::WriteSecret { record, .. } => !root_secret::holds(stored, record),
            Action::WriteBundles { target, .. } => {
                let before = self.registrations.get(target);
                let after = self.registration(target, stored).ok();
                before
                    .zip(after)
                    .is_some_and(|(before, after)| before.target.slots == after.target.slots)
            }
        }
    }

    async fn wait(&mut self, wait: Wait, started: Instant) {
        // Clones, so that what they see is still news afterwards.
        let (mut targets, mut peers) = (self.channels.targets.clone(), self.channels.peers.clone());
        if wait.wants_census {
            peers.ask();
        }
        loop {
            tokio::select! {
                () = self.watches.await_change() => return,
                () = sleep_until(started + wait.until) => return,
                Ok(()) = targets.changed() => return,
                Ok(()) = peers.census.changed(), if wait.wants_census => return,
                () = sleep(FOLDER_POLL) => {}
            }
            if self.outside.read_folder().await {
                return self.driver.wake();
            }
        }
    }
}
