//! Whether a replica can afford to stay out of the Service, because a peer is in it.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::gap::{Gap, Gaps};
use crate::peers::{Answer, Census, Peer, Unlisted};
use crate::pki;
use crate::registration::{CallSet, Slot};

/// How long a terminating peer is counted on. It serves for at least twice as long.
const TERMINATING_PEER_COUNTS: Duration = Duration::from_secs(5);

/// How long a serving peer that gives no report is counted on. One lost answer must not let a cold
/// replica into a rollout, and one dead node must not block a start for good.
const UNKNOWN_PEER_COUNTS: Duration = Duration::from_secs(10);

/// What a serving peer must be able to do.
#[derive(Clone, Copy)]
pub(super) enum Need<'a> {
    Any,
    /// Nothing will do, but each is given time to report.
    Reports,
    AllOf(&'a CallSet),
    /// All of those calls, and it passes this check of the user's.
    Passing(&'a str, &'a CallSet),
    OneOf(&'a Gaps),
    /// By one of these, none of which trusts this replica.
    TrustedBy(&'a [Slot]),
    /// The API server calls it on a port that a firewall may treat otherwise than ours.
    AnotherPort,
}

/// What a replica waits on.
pub(super) struct Holder {
    pub says: String,
    /// Whether it is a peer that has shown that it does what this replica cannot.
    pub is_better: bool,
}

/// The doubts about the peers, for one check. Each is the uptime since when it has stood.
#[derive(Debug, Default)]
pub(super) struct Reliance {
    unknown_since: BTreeMap<String, Duration>,
    terminating_since: BTreeMap<String, Duration>,
    /// Since when the peers could not even be listed.
    unlisted_since: Option<Duration>,
    /// The peers that have shown that they are better. Only evidence takes one off this list, since a
    /// rollout can stall for days, and an API server will restart in that time.
    better: BTreeSet<String>,
}

impl Holder {
    pub fn peer(name: &str, is_better: bool) -> Self {
        Self { says: format!("replica {name} serves meanwhile"), is_better }
    }
}

impl Reliance {
    /// Why the replica can afford to wait, if it can.
    pub fn holder(
        &mut self,
        census: Option<&Census>,
        need: Need<'_>,
        now: Duration,
    ) -> Option<Holder> {
        let peers = match census.map(|census| &census.peers) {
            Some(Ok(peers)) => peers,
            unknown => {
                if let Some(name) = self.better.first() {
                    return Some(Holder::peer(name, true));
                }
                let since = *self.unlisted_since.get_or_insert(now);
                let cause = unknown.and_then(|listed| listed.as_ref().err());
                let says =
                    cause.map_or("the peers have yet to be asked".into(), Unlisted::to_string);
                let holds = now.saturating_sub(since) < UNKNOWN_PEER_COUNTS;
                return holds.then_some(Holder { says, is_better: false });
            }
        };
        self.unlisted_since = None;
        // Every peer is looked at, so that the doubts about them run at the same time.
        let able = Vec::from_iter(peers.iter().filter(|peer| self.counts_on(peer, need, now)));
        let is_better = |peer: &&&Peer| {
            need.is_a_defect() && need.is_met_by(peer).unwrap_or(self.better.contains(&peer.name))
        };
        self.better = able.iter().filter(is_better).map(|peer| peer.name.clone()).collect();
        match self.better.first() {
            Some(name) => Some(Holder::peer(name, true)),
            None => Some(Holder::peer(&able.first()?.name, false)),
        }
    }

    fn counts_on(&mut self, peer: &Peer, need: Need<'_>, now: Duration) -> bool {
        if !peer.serving {
            return false;
        }
        let able = match need.is_met_by(peer) {
            Some(able) => {
                self.unknown_since.remove(&peer.name);
                able
            }
            None => {
                self.better.contains(&peer.name)
                    || doubted_for(&mut self.unknown_since, peer, now) < UNKNOWN_PEER_COUNTS
            }
        };
        // A good pod that is evicted from a stalled rollout needs time to come back.
        able && (!peer.terminating
            || need.is_a_defect()
            || doubted_for(&mut self.terminating_since, peer, now) < TERMINATING_PEER_COUNTS)
    }
}

impl Need<'_> {
    /// Whether it comes from something that waiting will not cure.
    fn is_a_defect(self) -> bool {
        matches!(self, Self::OneOf(_) | Self::TrustedBy(_) | Self::AnotherPort)
    }

    /// `None` if the peer has not shown either way.
    fn is_met_by(self, peer: &Peer) -> Option<bool> {
        match (self, &peer.answer) {
            (Self::AnotherPort, _) => Some(peer.has_another_port),
            (_, Answer::Silent(_)) => None,
            (Self::Any | Self::AllOf(_) | Self::Passing(..), Answer::Stranger(_)) => None,
            (Self::Reports, _) => Some(false),
            (_, Answer::Replica(_, report)) if !report.ready => Some(false),
            (Self::Any, _) => Some(true),
            (Self::AllOf(calls), Answer::Replica(_, report)) => Some(report.knows.covers(calls)),
            (Self::Passing(check, calls), Answer::Replica(_, report)) => {
                Some(report.knows.covers(calls) && !report.failing.contains(check))
            }
            (Self::OneOf(gaps), _) => {
                let each =
                    Vec::from_iter(gaps.iter().map(|(call, gap)| gap.is_filled_by(peer, call)));
                let answers_one = each.contains(&Some(true));
                (answers_one || !each.contains(&None)).then_some(answers_one)
            }
            (Self::TrustedBy(slots), Answer::Replica(chain, _) | Answer::Stranger(chain)) => {
                let trusts = |slot: &Slot| pki::trusted_until(chain, &slot.bundle, &slot.host);
                Some(slots.iter().any(|slot| trusts(slot).is_some()))
            }
        }
    }
}

/// A ready peer that answers a call that fails here, or passes a check that is `failing` here. It must
/// also answer all that `we_answer`, and pass all that we pass. It is then strictly better, so however
/// the faults are spread, some replica has no such peer and stays.
pub(super) fn relief<'c>(
    census: &'c Census,
    gaps: &Gaps,
    we_answer: &CallSet,
    failing: &BTreeSet<String>,
) -> Option<&'c Peer> {
    let mut ready = census.peers.iter().flatten().filter(|peer| peer.is_ready());
    ready.find(|peer| {
        let mut filled = gaps.iter().filter(|(call, gap)| match gap {
            Gap::RealCall(..) | Gap::Failures => gap.is_filled_by(peer, call) == Some(true),
            _ => gap.hangs() && peer.report().is_some(),
        });
        match &peer.answer {
            Answer::Replica(_, report) if report.ready && report.checked => {
                let is_no_worse =
                    report.knows.covers(we_answer) && report.failing.is_subset(failing);
                let answers_more = filled.any(|(call, _)| report.knows.contains(call));
                is_no_worse && (answers_more || report.failing != *failing)
            }
            // It never steps back itself.
            Answer::Stranger(_) => filled.next().is_some(),
            _ => false,
        }
    })
}

fn doubted_for(since: &mut BTreeMap<String, Duration>, peer: &Peer, now: Duration) -> Duration {
    now.saturating_sub(*since.entry(peer.name.clone()).or_insert(now))
}
