//! When a replica that has been told to stop may leave.

use std::time::Duration;

use crate::peers::Peer;

/// The usual [`Timing::minimum`].
pub const DEFAULT_MINIMUM: Duration = Duration::from_secs(10);

/// How long a drain lasts at most in a pod whose grace period is not known, and so may be the default.
pub const DEFAULT_DEADLINE: Duration = Duration::from_secs(25);

/// The latest deadline that can be set.
pub const LONGEST_DRAIN: Duration = Duration::from_secs(24 * 3600);

/// The grace period that covers a successor's start of two minutes, and the drain after it.
pub const GRACE_SECONDS: u64 = 150;

/// The same where a pod holds up its successor. An application that ignores SIGTERM takes all of it.
pub const SHORT_GRACE_SECONDS: u64 = 30;

/// How long it must seem that a successor is waiting, since what a replica reads can lag.
const BEFORE_MAKING_WAY: Duration = Duration::from_secs(2);

/// What a deadline leaves of the grace period, for the last calls.
pub const MARGIN: Duration = Duration::from_secs(5);

/// The times that govern a drain.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Timing {
    /// How long to serve on once a successor is ready. kube-proxy sends new connections here until
    /// it has caught up, and silence does not show that it has.
    pub minimum: Duration,
    /// How long no call must have arrived.
    pub quiet: Duration,
    /// How long to stay after a successor was last on its way, or from the start if none ever is.
    pub patience: Duration,
    /// When to leave regardless. It must fall inside the pod's grace period.
    pub deadline: Duration,
}

/// What a draining replica knows of the one that takes its calls.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Successor {
    /// Another replica is ready, or none is needed.
    Ready,
    /// A pod exists that is not ready yet.
    OnItsWay,
    /// The next pod is made only when this one has gone, so staying puts the outage off and no more.
    /// Under aggregator routing the outage has already begun, and staying makes it longer.
    WaitsForUs,
    /// As after scaling to zero.
    NotInSight,
}

/// Why a replica leaves.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[expect(missing_docs, reason = "the messages say it")]
pub enum Departure {
    #[error("no call can be on its way here")]
    Relieved,
    #[error("time is up, and no other replica is ready")]
    NoSuccessor,
    #[error("no other replica can start until this one has gone")]
    MakesWay,
    #[error("time is up while calls may still arrive")]
    StillBusy,
}

/// A drain in progress. Times count from its start.
#[derive(Debug)]
pub struct Drain {
    timing: Timing,
    relieved_since: Option<Duration>,
    was_relieved: bool,
    awaited_since: Option<Duration>,
    last_on_its_way: Duration,
}

impl Drain {
    /// Starts a drain.
    pub fn new(timing: Timing) -> Self {
        Self {
            timing,
            relieved_since: None,
            was_relieved: false,
            awaited_since: None,
            last_on_its_way: Duration::ZERO,
        }
    }

    /// Whether to leave now.
    pub fn check(
        &mut self,
        elapsed: Duration,
        successor: Successor,
        idle_for: Duration,
    ) -> Option<Departure> {
        let relieved = successor == Successor::Ready;
        self.relieved_since = relieved.then(|| self.relieved_since.unwrap_or(elapsed));
        self.was_relieved |= relieved;
        if successor == Successor::OnItsWay {
            self.last_on_its_way = elapsed;
        }
        let waited = |since| elapsed.saturating_sub(since) >= self.timing.minimum;
        if self.relieved_since.is_some_and(waited) && idle_for >= self.timing.quiet {
            return Some(Departure::Relieved);
        }
        let is_awaited = successor == Successor::WaitsForUs;
        self.awaited_since = is_awaited.then(|| self.awaited_since.unwrap_or(elapsed));
        if self.awaited_since.is_some_and(|it| elapsed.saturating_sub(it) >= BEFORE_MAKING_WAY) {
            return Some(Departure::MakesWay);
        }
        let late = if relieved { Departure::StillBusy } else { Departure::NoSuccessor };
        (elapsed >= self.end()).then_some(late)
    }

    /// Whether to fail the readiness probe.
    ///
    /// When no pod is ready, kube-proxy falls back to the terminating ones that pass, even one
    /// that has just gone. So a replica passes while it is needed, and stops well before it leaves:
    /// once another is ready, or near the end if its successor drains too and will outlast it.
    pub fn steps_back(&self, elapsed: Duration, peers: &[Peer]) -> bool {
        let is_late = elapsed.saturating_add(self.timing.minimum) >= self.end();
        let is_outlasted = self.was_relieved && peers.iter().any(|peer| peer.serving);
        peers.iter().any(Peer::is_ready) || (is_late && is_outlasted)
    }

    fn end(&self) -> Duration {
        self.last_on_its_way.saturating_add(self.timing.patience).min(self.timing.deadline)
    }
}

#[cfg(test)]
mod tests {
    use super::Successor::{NotInSight, OnItsWay, Ready, WaitsForUs};
    use super::*;
    use crate::peers::Answer;

    const TIMING: Timing = Timing {
        minimum: Duration::from_secs(10),
        quiet: Duration::from_secs(1),
        patience: Duration::from_secs(25),
        deadline: Duration::from_secs(145),
    };

    fn departure_for(successor: impl Fn(u64) -> Successor, last_call: u64) -> (u64, Departure) {
        let mut drain = Drain::new(TIMING);
        let leaves = |second: u64| {
            let idle = Duration::from_secs(second.saturating_sub(last_call));
            Some((second, drain.check(Duration::from_secs(second), successor(second), idle)?))
        };
        (0..200).find_map(leaves).unwrap()
    }

    fn departure(relieved: impl Fn(u64) -> bool, last_call: u64) -> (u64, Departure) {
        departure_for(|second| if relieved(second) { Ready } else { NotInSight }, last_call)
    }

    #[test]
    fn a_successor_on_its_way_holds_the_replica_up_to_the_deadline() {
        let after = |end, then| move |second| if second < end { OnItsWay } else { then };
        assert_eq!(departure_for(after(120, Ready), 0), (130, Departure::Relieved));
        assert_eq!(departure_for(after(41, NotInSight), 0), (65, Departure::NoSuccessor));
        assert_eq!(departure_for(|_| OnItsWay, 0), (145, Departure::NoSuccessor));
    }

    #[test]
    fn it_makes_way_for_a_successor_that_waits_but_not_on_one_glimpse() {
        assert_eq!(departure_for(|_| WaitsForUs, 99), (2, Departure::MakesWay));
        let evicted = |second| [WaitsForUs, WaitsForUs, OnItsWay, Ready][3.min(second as usize)];
        assert_eq!(departure_for(evicted, 0), (13, Departure::Relieved));
    }

    #[test]
    fn it_steps_back_for_a_ready_peer_and_near_the_deadline_for_a_successor_that_drains() {
        let peer = |serving, terminating| {
            [Peer::new("a".into(), serving, terminating, Answer::Silent("".into()))]
        };
        let [early, late] = [14, 15].map(Duration::from_secs);
        let mut drain = Drain::new(TIMING);
        assert!(drain.steps_back(early, &peer(true, false)));
        // One that was told to stop with it is no successor, or both would step back.
        assert!(!drain.steps_back(late, &peer(true, true)));

        drain.check(Duration::from_secs(4), Ready, Duration::ZERO);
        drain.check(Duration::from_secs(9), NotInSight, Duration::ZERO);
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
    fn with_no_successor_on_its_way_the_drain_is_short() {
        assert_eq!(departure(|_| false, 0), (25, Departure::NoSuccessor));
        assert_eq!(departure(|_| true, 60), (25, Departure::StillBusy));
    }
}
