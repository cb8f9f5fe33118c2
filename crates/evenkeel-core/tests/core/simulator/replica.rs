//! One replica: the real driver and readiness, between whose steps anything can happen.

use std::time::Duration;

use evenkeel_core::peers::{Answer, Census, Peer, Report};
use evenkeel_core::pki::Chain;
use evenkeel_core::readiness::{Conditions, Facts, Readiness};
use evenkeel_core::registration::Registered;
use evenkeel_core::trust::{Driver, Policy, Status, Write};
use jiff::SignedDuration;

use super::cluster::Cluster;

/// Longer than any schedule. The runtime's 30 s would make millions of passes in a decade.
const RESYNC: Duration = Duration::from_secs(1000 * 365 * 24 * 3600);

pub struct Replica {
    pub driver: Driver,
    /// The writes of the present step that are still on their way.
    pub pending: Vec<Write>,
    /// While it waits, until when.
    pub asleep_until: Option<Duration>,
    pub census: Option<Census>,
    pub census_under_way: bool,
    pub chain: Option<Chain>,
    pub status: Status,
    pub ready_at: Option<Duration>,
    /// Whether it became Ready without waiting for the bundles to settle.
    pub started_cold: bool,
    pub skew: SignedDuration,
    pub born: Duration,
    readiness: Readiness,
}

impl Replica {
    pub fn new(policy: Policy, cluster: &Cluster, born: Duration) -> Self {
        let mut driver = Driver::new(policy, RESYNC);
        driver.set_targets(&cluster.targets.keys().cloned().collect());
        Self {
            driver,
            pending: Vec::new(),
            asleep_until: None,
            census: None,
            census_under_way: false,
            chain: None,
            status: Status::default(),
            ready_at: None,
            started_cold: false,
            skew: SignedDuration::ZERO,
            born,
            readiness: Readiness::default(),
        }
    }

    pub fn is_draining(&self) -> bool {
        self.driver.observed().draining
    }

    /// Says whether readiness waits on the peers.
    pub fn judge_readiness(&mut self, now: Duration) -> bool {
        if self.ready_at.is_some() {
            return false;
        }
        let facts = Facts {
            olm: None,
            conditions: &Conditions::default(),
            trust: &self.status,
            problems: &[],
            client_ca: None,
            registered: &Registered::default(),
            hanging: &Default::default(),
            census: self.census.as_ref(),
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
        Peer::new(id.to_string(), ready, self.is_draining(), answer)
    }
}
