//! One replica: the driver's loop, cut into steps between which anything can happen.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use evenkeel_core::peers::{Answer, Peer, Repertoire, Report};
use evenkeel_core::pki::Chain;
use evenkeel_core::readiness::{Facts, Readiness};
use evenkeel_core::trust::{Action, Now, Observed, Planner, Policy, Reading, Status, TargetId};
use jiff::{SignedDuration, Timestamp};

use super::cluster::Cluster;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Step {
    ReadTargets,
    ReadSecret,
    Plan,
    Write,
    Asleep,
}

pub struct Replica {
    pub step: Step,
    pub observed: Observed,
    pub secret_revision: Option<u64>,
    /// The targets whose watch has fired, and whether any watch has.
    pub changed: BTreeSet<TargetId>,
    pub rung: bool,
    pub pending: Vec<Action>,
    pub wake_at: Option<Duration>,
    pub wants_census: bool,
    pub census_under_way: bool,
    pub chain: Option<Chain>,
    pub status: Status,
    pub ready_at: Option<Duration>,
    /// Whether it became Ready without waiting for the bundles to settle.
    pub started_cold: bool,
    pub skew: SignedDuration,
    pub born: Duration,
    planner: Planner,
    readiness: Readiness,
}

impl Replica {
    pub fn new(policy: Policy, cluster: &Cluster, born: Duration) -> Self {
        Self {
            step: Step::ReadTargets,
            observed: Observed {
                secret: Reading::Absent,
                issued: None,
                targets: BTreeMap::new(),
                census: None,
                draining: false,
            },
            secret_revision: None,
            changed: cluster.targets.keys().cloned().collect(),
            rung: false,
            pending: Vec::new(),
            wake_at: None,
            wants_census: false,
            census_under_way: false,
            chain: None,
            status: Status::default(),
            ready_at: None,
            started_cold: false,
            skew: SignedDuration::ZERO,
            born,
            planner: Planner::new(policy),
            readiness: Readiness::default(),
        }
    }

    pub fn read_targets(&mut self, cluster: &Cluster) {
        self.rung = false;
        for id in std::mem::take(&mut self.changed) {
            self.observed.targets.insert(id.clone(), cluster.read_target(&id));
        }
    }

    pub fn plan(&mut self, now: Duration, wall: Timestamp) {
        let plan = self
            .planner
            .plan(&self.observed, Now { wall: wall + self.skew, uptime: now - self.born });
        (self.chain, self.status, self.pending) = (plan.serve, plan.status, plan.actions);
        (self.wake_at, self.wants_census) =
            (plan.wake_in.map(|wait| now + wait), plan.wants_census);
    }

    /// Says whether readiness waits on the peers.
    pub fn judge_readiness(&mut self, now: Duration) -> bool {
        if self.ready_at.is_some() {
            return false;
        }
        let facts = Facts {
            application: None,
            trust: &self.status,
            problems: &[],
            mismatches: &[],
            gates: &BTreeMap::new(),
            registered: &Repertoire::default(),
            url_only: false,
            census: self.observed.census.as_ref(),
        };
        let verdict = self.readiness.judge(facts, now - self.born);
        (self.ready_at, self.started_cold) = (verdict.ready.then_some(now), !self.status.safe);
        verdict.wants_census
    }

    pub fn as_peer(&self, id: usize, reachable: bool) -> Peer {
        let ready = self.ready_at.is_some();
        let answer = match self.chain.as_ref().filter(|_| reachable) {
            Some(chain) => Answer::Replica(
                chain.certificates().to_vec(),
                Report { ready, ..Report::default() },
            ),
            None => Answer::Silent("no answer".into()),
        };
        Peer { name: id.to_string(), serving: ready, terminating: self.observed.draining, answer }
    }
}
