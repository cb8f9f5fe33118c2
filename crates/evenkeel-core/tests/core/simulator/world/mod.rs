//! One schedule: a queue of events in simulated time.

mod checks;
mod steps;
mod upsets;

use std::collections::BTreeMap;
use std::time::Duration;

use evenkeel_core::peers::Census;
use evenkeel_core::pki::{Bundle, Certificate, Root, verify};
use evenkeel_core::registration::TargetId;
use evenkeel_core::trust::secret::Request;
use evenkeel_core::trust::{Action, Lifetimes, Now, Phase, Policy, Reason, Record, Step, Write};
use jiff::{SignedDuration, Timestamp};

use super::cluster::{Cluster, Version};
use super::replica::Replica;
use crate::{DAY, EPOCH, HOST, OWNER};

/// The settling time, which bounds the API servers' lag.
const SETTLE: Duration = Duration::from_secs(5);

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
    /// The root of a replica that found every bundle empty, and when it last entered one.
    install_root: Option<Certificate>,
    installed_at: Duration,
    writes: usize,
    /// Every state that the Secret has been in.
    backups: Vec<Record>,
    /// The roots that the replicas have taken out of every bundle, which must stay out.
    removed: Vec<Certificate>,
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
            install_root: None,
            installed_at: Duration::ZERO,
            writes: 0,
            backups: Vec::new(),
            removed: Vec::new(),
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
            self.check_removed()?;
        }
        self.now = end;
        Ok(())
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
            Event::Timer(id) => {
                if self.replicas.get(&id).is_some_and(|it| it.asleep_until == Some(self.now)) {
                    self.wake(id);
                }
            }
            Event::Watch(id, target) => {
                let Some(replica) = self.replicas.get_mut(&id) else { return };
                match target {
                    Some(target) => replica.driver.target_changed(target),
                    None => replica.driver.wake(),
                }
                self.wake(id);
            }
            Event::AskPeers(id) => self.ask_peers(id),
            Event::Answers(id, census) => {
                let Some(replica) = self.replicas.get_mut(&id) else { return };
                replica.driver.set_census(census.clone());
                (replica.census, replica.census_under_way) = (Some(census), false);
                self.wake(id);
                self.judge_readiness(id);
            }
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
