//! One schedule: a queue of steps, the upsets thrown into it, and the checks.

use std::collections::BTreeMap;
use std::time::Duration;

use evenkeel_core::peers::Census;
use evenkeel_core::pki::{Bundle, Root, verify};
use evenkeel_core::trust::secret::Request;
use evenkeel_core::trust::{Action, Lifetimes, Phase, Policy, Reason, TargetId};
use jiff::{SignedDuration, Timestamp};

use super::SETTLE;
use super::cluster::{Cluster, Version};
use super::replica::{Replica, Step};
use crate::{DAY, EPOCH, HOST, OWNER};

/// The longest that a watch is stale: well past the settling time.
const STALEST_WATCH: Duration = Duration::from_secs(15);

/// "Just after" an outside edit: the stalest watch, a few slow passes, and an API server's lag.
const REPAIR_TIME: Duration = Duration::from_secs(35);

const YEAR: Duration = Duration::from_secs(365 * DAY.as_secs());

/// A rule taken out of the planner, from outside.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Flaw {
    NoSettling,
    NoCrossSignature,
}

enum Event {
    Start,
    Step(usize),
    Timer(usize),
    Watch(usize, Option<TargetId>),
    AskPeers(usize),
    Answers(usize, Census),
    Exit(usize),
    Deliver(usize, TargetId, Version),
}

pub struct World {
    rng: fastrand::Rng,
    flaw: Option<Flaw>,
    verbose: bool,
    policy: Policy,
    now: Duration,
    /// How far the wall clock has jumped ahead of `now`.
    jumped: Duration,
    queue: BTreeMap<(Duration, u64), Event>,
    scheduled: u64,
    cluster: Cluster,
    replicas: BTreeMap<usize, Replica>,
    started: usize,
    /// Replicas on their way out once a new one is Ready.
    outgoing: Vec<usize>,
    /// While set, replicas crash and peers miss questions.
    stormy: bool,
    /// An edit to one target excuses all: to mend it, a replica may have to switch chains at once.
    excused_until: Duration,
    /// When a replica last had to make a root with no old key to sign it.
    orphaned_at: Duration,
    /// When a replica last found every bundle empty, and so took its start for a fresh install.
    installed_at: Duration,
    writes: usize,
}

impl World {
    pub fn new(seed: u64, flaw: Option<Flaw>, verbose: bool) -> Self {
        let mut rng = fastrand::Rng::with_seed(seed);
        let settle = if flaw == Some(Flaw::NoSettling) { Duration::ZERO } else { SETTLE };
        let lifetimes = Lifetimes { root: 10 * YEAR, leaf: rng.u32(4..=10) * YEAR, settle };
        Self {
            cluster: Cluster::new(rng.usize(1..=3), rng.usize(1..=3)),
            rng,
            flaw,
            verbose,
            policy: Policy { lifetimes, ..crate::policy() },
            now: Duration::ZERO,
            jumped: Duration::ZERO,
            queue: BTreeMap::new(),
            scheduled: 0,
            replicas: BTreeMap::new(),
            started: 0,
            outgoing: Vec::new(),
            stormy: false,
            excused_until: Duration::ZERO,
            orphaned_at: Duration::ZERO,
            installed_at: Duration::ZERO,
            writes: 0,
        }
    }

    /// Storms of upsets seconds apart, with a decade or so of calm after each.
    pub fn run(mut self) -> Result<(), String> {
        let most = if self.rng.u8(..5) == 0 { 10 } else { 3 };
        for _ in 0..self.rng.usize(1..=most) {
            self.after(0..2000, Event::Start);
        }
        for _ in 0..2 {
            self.stormy = true;
            for _ in 0..self.rng.usize(1..=5) {
                let gap = Duration::from_millis(if self.rng.bool() {
                    self.rng.u64(..500)
                } else {
                    self.rng.u64(..12_000)
                });
                self.run_for(gap)?;
                self.upset();
            }
            self.run_for(Duration::from_secs(20))?;
            self.stormy = false;
            self.check_settled()?;
            let calm = DAY * self.rng.u32(3650..4400);
            self.run_for(calm)?;
        }
        self.check_settled()
    }

    fn run_for(&mut self, span: Duration) -> Result<(), String> {
        let end = self.now + span;
        while let Some(next) = self.queue.first_entry().filter(|next| next.key().0 <= end) {
            let ((at, _), event) = next.remove_entry();
            // A certificate can expire between two steps.
            if std::mem::replace(&mut self.now, at) + SETTLE < at {
                self.check_trusted()?;
            }
            self.handle(event);
            self.check_trusted()?;
        }
        self.now = end;
        Ok(())
    }

    fn upset(&mut self) {
        let ids: Vec<usize> = self.replicas.keys().copied().collect();
        let target = self.rng.choice(self.cluster.targets.keys()).unwrap().clone();
        let upset = self.rng.u8(..14);
        self.say(format_args!("upset {upset}"));
        match upset {
            0..=3 => {
                let revoke = self.rng.bool();
                let request = self
                    .cluster
                    .record()
                    .map(|record| Request { root: record.id().to_string(), revoke });
                self.cluster.edit_secret(|secret| secret.request = request);
            }
            4 | 5 => self.cluster.secret = None,
            6 => self.cluster.edit_secret(|secret| secret.record = None),
            7 | 8 => {
                let foreign =
                    (upset == 8).then(|| Root::generate("other", self.wall(), DAY).unwrap());
                self.excused_until = self.now + REPAIR_TIME;
                self.set_bundle(
                    &target,
                    foreign.iter().map(|root| root.certificate().clone()).collect(),
                    false,
                );
            }
            9 | 10 if self.outgoing.is_empty() && !ids.is_empty() => {
                self.outgoing =
                    ids.into_iter().filter(|id| !self.replicas[id].observed.draining).collect();
                self.after(0..1000, Event::Start);
            }
            11 => ids.into_iter().for_each(|id| self.crash(id)),
            12 => {
                let skew = SignedDuration::from_mins(self.rng.i64(-25..=25));
                self.rng
                    .choice(self.replicas.values_mut())
                    .into_iter()
                    .for_each(|replica| replica.skew = skew);
            }
            // Every machine wakes from a long suspend, and finds its certificates expired.
            13 => {
                self.jumped += DAY * self.rng.u32(1..5000);
                self.excused_until = self.now + REPAIR_TIME;
            }
            _ => {}
        }
        // The driver also plans on a short timer, which is how it notices a jump of the clock.
        self.ring(None);
    }

    fn handle(&mut self, event: Event) {
        match event {
            Event::Start => {
                self.started += 1;
                self.replicas.insert(
                    self.started,
                    Replica::new(self.policy.clone(), &self.cluster, self.now),
                );
                self.after(0..50, Event::Step(self.started));
            }
            Event::Deliver(server, id, version) => self.cluster.deliver(server, id, version),
            Event::Exit(id) => _ = self.replicas.remove(&id),
            Event::Step(id) if self.stormy && self.rng.u8(..150) == 0 => self.crash(id),
            Event::Step(id) => self.step(id),
            Event::Timer(id)
                if self
                    .replicas
                    .get(&id)
                    .is_some_and(|r| r.wake_at.is_some_and(|at| at <= self.now)) =>
            {
                self.wake(id)
            }
            Event::Timer(_) => {}
            Event::Watch(id, target) => {
                self.replicas
                    .get_mut(&id)
                    .into_iter()
                    .for_each(|replica| replica.changed.extend(target.clone()));
                self.wake(id);
            }
            Event::AskPeers(id) => self.ask_peers(id),
            Event::Answers(id, census) => {
                let Some(replica) = self.replicas.get_mut(&id) else { return };
                (replica.observed.census, replica.census_under_way) = (Some(census), false);
                if replica.wants_census {
                    self.wake(id);
                }
                self.judge_readiness(id);
            }
        }
    }

    fn step(&mut self, id: usize) {
        let wall = self.wall();
        let Some(replica) = self.replicas.get_mut(&id) else { return };
        let done = replica.step;
        match done {
            Step::ReadTargets => replica.read_targets(&self.cluster),
            Step::ReadSecret => {
                (replica.observed.secret, replica.secret_revision) = self.cluster.read_secret()
            }
            Step::Plan => {
                replica.plan(self.now, wall);
                self.judge_readiness(id);
            }
            Step::Write => self.write(id),
            Step::Asleep => return,
        }
        let replica = self.replicas.get_mut(&id).unwrap();
        replica.step = match done {
            Step::ReadTargets => Step::ReadSecret,
            Step::ReadSecret => Step::Plan,
            _ if !replica.pending.is_empty() => Step::Write,
            _ if replica.rung => Step::ReadTargets,
            _ => Step::Asleep,
        };
        if replica.step != Step::Asleep {
            let slowest = if self.stormy && self.rng.u8(..20) == 0 { 2000 } else { 40 };
            return self.after(0..slowest, Event::Step(id));
        }
        let (wake_at, wants_census) = (replica.wake_at, replica.wants_census);
        wake_at.into_iter().for_each(|at| self.at(at.max(self.now), Event::Timer(id)));
        if wants_census {
            self.want_census(id, 0);
        }
    }

    fn write(&mut self, id: usize) {
        let replica = self.replicas.get_mut(&id).unwrap();
        replica.rung = true;
        let reason = match replica.pending.swap_remove(self.rng.usize(..replica.pending.len())) {
            Action::WriteSecret { mut record, reason } => {
                if self.flaw == Some(Flaw::NoCrossSignature) {
                    let root = record.root.certificate();
                    record.ancestors.iter_mut().for_each(|ancestor| ancestor.bridge = root.clone());
                }
                let born_settled =
                    record.is_settled() && matches!(reason, Reason::RootCreated { .. });
                if !self.cluster.write_secret(replica.secret_revision, record) {
                    return;
                }
                if born_settled {
                    self.installed_at = self.now;
                }
                self.ring(None);
                reason
            }
            Action::WriteBundles { target, mut bundles, reason } => {
                replica.changed.insert(target.clone());
                let read = &replica.observed.targets[&target].present().unwrap().slots[0].bundle;
                if read[..] != self.cluster.targets[&target].bundle[..] {
                    return;
                }
                self.set_bundle(&target, bundles.remove("hook").unwrap(), true);
                reason
            }
        };
        if let Reason::RootCreated { .. } = reason {
            self.orphaned_at = self.now;
        }
        self.writes += 1;
        self.say(format_args!("replica {id}: {reason}"));
    }

    fn judge_readiness(&mut self, id: usize) {
        let replica = self.replicas.get_mut(&id).unwrap();
        let was_ready = replica.ready_at.is_some();
        if replica.judge_readiness(self.now) {
            return self.want_census(id, 400);
        }
        if was_ready || replica.ready_at.is_none() {
            return;
        }
        let cold = replica.started_cold;
        self.say(format_args!("replica {id} is Ready, cold: {cold}"));
        if let Some(old) = self.outgoing.pop() {
            self.replicas.get_mut(&old).into_iter().for_each(|old| old.observed.draining = true);
            self.after(10_000..12_000, Event::Exit(old));
            if !self.outgoing.is_empty() {
                self.after(0..1000, Event::Start);
            }
        }
    }

    fn want_census(&mut self, id: usize, pause: u64) {
        if !std::mem::replace(&mut self.replicas.get_mut(&id).unwrap().census_under_way, true) {
            self.after(pause..pause + 10, Event::AskPeers(id));
        }
    }

    fn ask_peers(&mut self, id: usize) {
        let Some(asker) = self.replicas.get(&id) else { return };
        let others = self.replicas.iter().filter(|(other, _)| **other != id);
        let peers =
            others.map(|(&other, peer)| peer.as_peer(other, !self.stormy || self.rng.u8(..10) > 0));
        let census = Census { begun: self.now - asker.born, peers: Ok(peers.collect()) };
        self.after(1..if self.stormy { 2400 } else { 50 }, Event::Answers(id, census));
    }

    fn crash(&mut self, id: usize) {
        self.say(format_args!("replica {id} crashes"));
        if self.replicas.remove(&id).is_some_and(|replica| !replica.observed.draining) {
            self.outgoing.retain(|&old| old != id);
            self.after(0..3000, Event::Start);
        }
    }

    fn set_bundle(&mut self, id: &TargetId, bundle: Bundle, by_replica: bool) {
        let version = self.cluster.set_bundle(id, bundle, by_replica);
        for server in 0..self.cluster.servers.len() {
            self.after(
                0..SETTLE.as_millis() as u64,
                Event::Deliver(server, id.clone(), version.clone()),
            );
        }
        self.ring(Some(id));
    }

    fn ring(&mut self, target: Option<&TargetId>) {
        for id in Vec::from_iter(self.replicas.keys().copied()) {
            let stalest =
                if self.rng.u8(..6) == 0 { STALEST_WATCH.as_millis() as u64 } else { 100 };
            self.after(0..stalest, Event::Watch(id, target.cloned()));
        }
    }

    fn wake(&mut self, id: usize) {
        let Some(replica) = self.replicas.get_mut(&id) else { return };
        replica.rung = true;
        if replica.step == Step::Asleep {
            replica.step = Step::ReadTargets;
            self.after(0..10, Event::Step(id));
        }
    }

    /// The first invariant.
    fn check_trusted(&self) -> Result<(), String> {
        let wall = self.wall();
        for (id, replica) in &self.replicas {
            let (Some(ready_at), Some(chain)) = (replica.ready_at, &replica.chain) else {
                continue;
            };
            for (target, version) in self.cluster.servers.iter().flatten() {
                let Err(error) = verify(chain.certificates(), &version.bundle, HOST, wall) else {
                    continue;
                };
                if !self.is_excused(replica, ready_at, version) {
                    return Err(format!(
                        "at {:?}, replica {id} is not trusted by {target}: {error}",
                        self.now
                    ));
                }
            }
        }
        Ok(())
    }

    /// The two exceptions that the product states: an outside edit, and a cold start.
    fn is_excused(&self, replica: &Replica, ready_at: Duration, version: &Version) -> bool {
        let just_edited = self.now < self.excused_until;
        let just_installed = self.now < self.installed_at + SETTLE;
        // Skipping the wait may cost calls only where no cross-signature could have saved them.
        let no_old_key = replica.started_cold && self.now < self.orphaned_at + REPAIR_TIME;
        let just_started = self.now < ready_at + SETTLE && (no_old_key || !version.by_replica);
        just_edited || just_installed || just_started
    }

    /// After some minutes of calm, nothing is left to do and nothing more is written.
    fn check_settled(&mut self) -> Result<(), String> {
        self.run_for(Duration::from_secs(300))?;
        let writes = self.writes;
        self.ring(None);
        self.run_for(Duration::from_secs(300))?;
        let record = self
            .cluster
            .record()
            .filter(|record| record.is_settled())
            .ok_or("no root has settled")?;
        let wall = self.wall();
        let tidy = |version: &Version| {
            let mut live = version
                .bundle
                .iter()
                .filter(|root| root.is_root_of(OWNER) && root.is_valid_at(wall));
            version.bundle.len() <= 10
                && live.all(|root| record.trusted_roots().any(|trusted| trusted == root))
        };
        let at_rest = |replica: &Replica| {
            replica.ready_at.is_some()
                && replica.status.phase == Phase::Steady
                && replica.status.root.as_ref() == Some(record.root.certificate())
                && replica.chain.as_ref().is_some_and(|chain| chain.certificates().len() <= 5)
        };
        match () {
            () if self.writes != writes => Err("the replicas are still writing".into()),
            () if !self.cluster.targets.values().all(tidy) => {
                Err("a retired root is still in a bundle".into())
            }
            () if self.replicas.is_empty() || !self.replicas.values().all(at_rest) => {
                Err("a replica is not at rest".into())
            }
            () => Ok(()),
        }
    }

    fn wall(&self) -> Timestamp {
        EPOCH + self.now + self.jumped
    }

    fn after(&mut self, millis: std::ops::Range<u64>, event: Event) {
        let at = self.now + Duration::from_millis(self.rng.u64(millis));
        self.at(at, event);
    }

    fn at(&mut self, at: Duration, event: Event) {
        self.scheduled += 1;
        self.queue.insert((at, self.scheduled), event);
    }

    fn say(&self, what: std::fmt::Arguments<'_>) {
        if self.verbose {
            println!("{:>14.3} {what}", self.now.as_secs_f64());
        }
    }
}
