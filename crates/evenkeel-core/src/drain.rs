//! When a replica that has been told to stop may leave.

use std::time::Duration;

use crate::peers::Peer;

/// The times that govern a drain.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Timing {
    /// How long to serve on once a successor is ready. kube-proxy sends new connections here until
    /// it has caught up, and silence does not show that it has.
    pub minimum: Duration,
    /// How long no call must have arrived.
    pub quiet: Duration,
    /// When to leave regardless. It must fall inside the pod's grace period.
    pub deadline: Duration,
}

impl Default for Timing {
    fn default() -> Self {
        Self {
            minimum: Duration::from_secs(10),
            quiet: Duration::from_secs(1),
            deadline: Duration::from_secs(25),
        }
    }
}

/// Why a replica leaves.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[expect(missing_docs, reason = "the messages say it")]
pub enum Departure {
    #[error("no call can be on its way here")]
    Relieved,
    #[error("the deadline came, and no other replica is ready")]
    NoSuccessor,
    #[error("the deadline came while calls may still arrive")]
    StillBusy,
}

/// A drain in progress. Times count from its start.
#[derive(Debug)]
pub struct Drain {
    timing: Timing,
    relieved_since: Option<Duration>,
    was_relieved: bool,
}

impl Drain {
    /// Starts a drain.
    pub fn new(timing: Timing) -> Self {
        Self { timing, relieved_since: None, was_relieved: false }
    }

    /// Whether to leave now. `relieved` says that another replica is ready, or that none is needed.
    pub fn check(
        &mut self,
        elapsed: Duration,
        relieved: bool,
        idle_for: Duration,
    ) -> Option<Departure> {
        self.relieved_since = relieved.then(|| self.relieved_since.unwrap_or(elapsed));
        self.was_relieved |= relieved;
        let waited = |since| elapsed.saturating_sub(since) >= self.timing.minimum;
        if self.relieved_since.is_some_and(waited) && idle_for >= self.timing.quiet {
            return Some(Departure::Relieved);
        }
        let late = if relieved { Departure::StillBusy } else { Departure::NoSuccessor };
        (elapsed >= self.timing.deadline).then_some(late)
    }

    /// Whether to fail the readiness probe.
    ///
    /// When no pod is ready, kube-proxy falls back to the terminating ones that pass, even one
    /// that has just gone. So a replica passes while it is needed, and stops well before it leaves:
    /// once another is ready, or near the deadline if its successor drains too and will outlast it.
    pub fn steps_back(&self, elapsed: Duration, peers: &[Peer]) -> bool {
        let is_late = elapsed.saturating_add(self.timing.minimum) >= self.timing.deadline;
        let is_outlasted = self.was_relieved && peers.iter().any(|peer| peer.serving);
        peers.iter().any(Peer::is_ready) || (is_late && is_outlasted)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::peers::Answer;

    fn departure(relieved: impl Fn(u64) -> bool, last_call: u64) -> (u64, Departure) {
        let mut drain = Drain::new(Timing::default());
        let leaves = |second: u64| {
            let idle = Duration::from_secs(second.saturating_sub(last_call));
            Some((second, drain.check(Duration::from_secs(second), relieved(second), idle)?))
        };
        (0..60).find_map(leaves).unwrap()
    }

    #[test]
    fn it_steps_back_for_a_ready_peer_and_near_the_deadline_for_a_successor_that_drains() {
        let peer = |serving, terminating| {
            [Peer::new("a".into(), serving, terminating, Answer::Silent("".into()))]
        };
        let [early, late] = [14, 15].map(Duration::from_secs);
        let mut drain = Drain::new(Timing::default());
        assert!(drain.steps_back(early, &peer(true, false)));
        // One that was told to stop with it is no successor, or both would step back.
        assert!(!drain.steps_back(late, &peer(true, true)));

        drain.check(Duration::from_secs(4), true, Duration::ZERO);
        drain.check(Duration::from_secs(9), false, Duration::ZERO);
        assert!(!drain.steps_back(early, &peer(true, true)));
        assert!(drain.steps_back(late, &peer(true, true)));
        assert!(!drain.steps_back(late, &peer(false, false)));
    }

    #[test]
    fn silence_does_not_shorten_the_minimum() {
        assert_eq!(departure(|_| true, 0), (10, Departure::Relieved));
    }

    #[test]
    fn the_minimum_counts_from_the_successor() {
        assert_eq!(departure(|second| second >= 7, 0), (17, Departure::Relieved));
        assert_eq!(departure(|second| second != 4, 0), (15, Departure::Relieved));
    }

    #[test]
    fn calls_hold_the_replica_until_they_stop() {
        assert_eq!(departure(|_| true, 14), (15, Departure::Relieved));
    }

    #[test]
    fn the_deadline_ends_every_wait() {
        assert_eq!(departure(|_| false, 0), (25, Departure::NoSuccessor));
        assert_eq!(departure(|_| true, 60), (25, Departure::StillBusy));
    }
}
