//! The loop around the planner: what to read, when to plan, what to write, and how long to wait.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::issued::Issued;
use super::observed::{Now, Observed, Reading, RootSecret, Undeclared};
use super::plan::{Action, Plan};
use super::planner::Planner;
use super::policy::Policy;
use super::reason::Reason;
use crate::backoff::doubled;
use crate::peers::Census;
use crate::registration::{Target, TargetId};

/// How soon a failed read or write is tried again: at first, and when it keeps failing.
const FIRST_RETRY: Duration = Duration::from_secs(1);
const SLOWEST_RETRY: Duration = Duration::from_secs(8);

/// Decides each thing that a replica does to stay trusted. The runtime and the simulator both run it.
///
/// Call [`step`](Self::step), carry out the [`Step`] whole, report its results, and call it again.
/// News may come at any time: [`target_changed`](Self::target_changed), [`wake`](Self::wake),
/// [`set_census`](Self::set_census), [`set_targets`](Self::set_targets),
/// [`set_undeclared`](Self::set_undeclared) and
/// [`set_draining`](Self::set_draining). Times are in the replica's uptime.
#[derive(Debug)]
pub struct Driver {
    planner: Planner,
    observed: Observed,
    next: Next,
    /// The targets that may have changed since they were read.
    stale: BTreeSet<TargetId>,
    /// Whether there has been news since this pass began.
    has_news: bool,
    outside_failed: bool,
    /// How many passes in a row have had a read fail.
    failed_passes: u32,
    /// By target, or under `None` for the root Secret.
    failures: BTreeMap<Option<TargetId>, Failure>,
    wait: Wait,
    resync_every: Duration,
    resync_at: Duration,
}

/// What to do next. A pass takes these in order.
#[derive(Debug)]
pub enum Step {
    /// Read these, and report each to [`Driver::read_target`].
    ReadTargets(Vec<TargetId>),
    /// Report the outside certificate to [`Driver::read_outside`] and the root Secret to
    /// [`Driver::read_secret`], for each that there is.
    ReadSecrets,
    /// Serve the plan's chain, and publish its status and warnings. Its actions come next.
    Serve(Box<Plan>),
    /// Make these in any order, and report each to [`Driver::wrote`] or [`Driver::write_failed`].
    Write(Vec<Write>),
    /// Do nothing until there is news.
    Wait(Wait),
}

/// An action, and the state of the object that it was planned for.
#[derive(Debug, Clone)]
pub struct Write {
    /// What to write.
    pub action: Action,
    /// The object's `resourceVersion`, unless it is to be created.
    pub revision: Option<String>,
}

/// The end of a pass.
#[derive(Debug, Clone, Copy, Default)]
pub struct Wait {
    /// When to take the next step if no news comes.
    pub until: Duration,
    /// Whether to ask the peers meanwhile.
    pub wants_census: bool,
}

#[derive(Debug)]
enum Next {
    ReadTargets,
    ReadSecrets,
    Plan,
    Write(Vec<Write>),
}

/// A write that failed. If the object has changed since, it only lost a race.
#[derive(Debug)]
struct Failure {
    revision: Option<String>,
    cause: String,
    attempts: u32,
    retry_at: Duration,
}

impl Driver {
    /// A driver with no targets yet. It reads everything again after `resync_every`, news or none.
    pub fn new(policy: Policy, resync_every: Duration) -> Self {
        Self {
            planner: Planner::new(policy),
            observed: Observed {
                secret: Reading::Absent,
                issued: None,
                targets: BTreeMap::new(),
                undeclared: Undeclared::default(),
                census: None,
                draining: false,
            },
            next: Next::ReadTargets,
            stale: BTreeSet::new(),
            has_news: false,
            outside_failed: false,
            failed_passes: 0,
            failures: BTreeMap::new(),
            wait: Wait::default(),
            resync_every,
            resync_at: Duration::ZERO,
        }
    }

    /// What to do now.
    pub fn step(&mut self, now: Now) -> Step {
        match std::mem::replace(&mut self.next, Next::ReadTargets) {
            Next::ReadTargets if !self.has_news && now.uptime < self.wait.until => {
                Step::Wait(self.wait)
            }
            Next::ReadTargets => {
                self.next = Next::ReadSecrets;
                Step::ReadTargets(self.begin_pass(now.uptime))
            }
            Next::ReadSecrets => {
                self.next = Next::Plan;
                Step::ReadSecrets
            }
            Next::Plan => Step::Serve(Box::new(self.plan(now))),
            Next::Write(writes) => Step::Write(writes),
        }
    }

    /// What has been reported so far.
    pub fn observed(&self) -> &Observed {
        &self.observed
    }

    /// Reports a target.
    pub fn read_target(&mut self, id: &TargetId, reading: Reading<Target>) {
        if let Some(known) = self.observed.targets.get_mut(id) {
            *known = reading;
        }
    }

    /// Reports the root Secret.
    pub fn read_secret(&mut self, reading: Reading<RootSecret>) {
        self.observed.secret = reading;
    }

    /// Reports the last good certificate issued elsewhere, and whether the latest read `failed`.
    pub fn read_outside(&mut self, issued: Option<Issued>, failed: bool) {
        (self.observed.issued, self.outside_failed) = (issued, failed);
    }

    /// Reports a write that took effect.
    pub fn wrote(&mut self, write: &Write) {
        self.failures.remove(&write.target());
        self.read_again(write);
    }

    /// Reports a write that did not.
    pub fn write_failed(&mut self, write: &Write, cause: String, uptime: Duration) {
        let earlier = self.failures.get(&write.target()).map_or(0, |failure| failure.attempts);
        let attempts = earlier.saturating_add(1);
        let retry_at = uptime + doubled(FIRST_RETRY, attempts, SLOWEST_RETRY);
        let failure = Failure { revision: write.revision.clone(), cause, attempts, retry_at };
        self.failures.insert(write.target(), failure);
        self.read_again(write);
    }

    /// Says that a target may have changed.
    pub fn target_changed(&mut self, id: TargetId) {
        self.stale.insert(id);
        self.wake();
    }

    /// Says that a Secret or the folder may have changed. Every pass reads those.
    pub fn wake(&mut self) {
        self.has_news = true;
    }

    /// Gives the peers' latest answers.
    pub fn set_census(&mut self, census: Census) {
        self.observed.census = Some(census);
        self.has_news |= self.wait.wants_census;
    }

    /// Says which objects are targets from now on.
    pub fn set_targets(&mut self, targets: &BTreeSet<TargetId>) {
        self.observed.targets.retain(|id, _| targets.contains(id));
        for id in targets {
            let unread = Reading::Failed("not read yet".into());
            self.observed.targets.entry(id.clone()).or_insert(unread);
        }
        self.wake();
    }

    /// Says what points at us besides the targets.
    pub fn set_undeclared(&mut self, undeclared: &Undeclared) {
        if self.observed.undeclared != *undeclared {
            self.observed.undeclared = undeclared.clone();
            self.wake();
        }
    }

    /// Says that the replica is shutting down.
    pub fn set_draining(&mut self) {
        self.observed.draining = true;
    }

    fn begin_pass(&mut self, uptime: Duration) -> Vec<TargetId> {
        let resyncs = self.resync_at <= uptime;
        if resyncs {
            self.resync_at = uptime + self.resync_every;
        }
        self.has_news = false;
        let stale = std::mem::take(&mut self.stale);
        let due = (self.observed.targets.iter())
            .filter(|(id, reading)| resyncs || stale.contains(id) || reading.failure().is_some());
        due.map(|(id, _)| id.clone()).collect()
    }

    fn plan(&mut self, now: Now) -> Plan {
        let mut plan = self.planner.plan(&self.observed, now);
        let mut writes =
            Vec::from_iter(plan.actions.drain(..).map(|action| self.conditional(action)));
        // A failure stands only while the same write is due on the same revision.
        self.failures.retain(|target, failure| {
            writes
                .iter()
                .any(|write| write.target() == *target && write.revision == failure.revision)
        });
        let causes = self.failures.values().map(|failure| failure.cause.clone());
        plan.warnings.extend(causes.map(Reason::Failed));
        writes.retain(|write| {
            self.failures.get(&write.target()).is_none_or(|failure| failure.retry_at <= now.uptime)
        });
        if !writes.is_empty() {
            self.next = Next::Write(writes);
        }
        let pauses = plan.wake_in.into_iter().chain(self.reread_in());
        let retries = self.failures.values().map(|failure| failure.retry_at);
        let until = pauses.map(|pause| now.uptime + pause).chain(retries);
        let until = until.fold(self.resync_at, Duration::min);
        self.wait = Wait { until, wants_census: plan.wants_census };
        plan
    }

    fn conditional(&self, action: Action) -> Write {
        let revision = match &action {
            Action::WriteSecret { .. } => self.observed.secret.present().map(|it| &it.revision),
            Action::WriteBundles { target, .. } => {
                self.observed.targets.get(target).and_then(Reading::present).map(|it| &it.revision)
            }
        };
        Write { revision: revision.cloned(), action }
    }

    /// How soon to read again, if a read has failed in this pass.
    fn reread_in(&mut self) -> Option<Duration> {
        let has_failed = self.outside_failed
            || self.observed.secret.failure().is_some()
            || self.observed.targets.values().any(|reading| reading.failure().is_some());
        self.failed_passes = if has_failed { self.failed_passes.saturating_add(1) } else { 0 };
        has_failed.then(|| doubled(FIRST_RETRY, self.failed_passes, SLOWEST_RETRY))
    }

    fn read_again(&mut self, write: &Write) {
        self.stale.extend(write.target());
        self.wake();
    }
}

impl Write {
    /// The target that is written, unless it is the Secret.
    pub fn target(&self) -> Option<TargetId> {
        match &self.action {
            Action::WriteSecret { .. } => None,
            Action::WriteBundles { target, .. } => Some(target.clone()),
        }
    }
}
