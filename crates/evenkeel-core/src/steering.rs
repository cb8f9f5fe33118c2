//! Steers an API server that picks endpoints itself: to a draining replica while no other is ready, and
//! away from one whose node has died.
//!
//! The replicas share one EndpointSlice beside the Service's own, and change it only if nobody else has
//! since they saw it. A replica that gets no answer from a peer first writes down its doubt. A live
//! peer strikes that out at once, and only a doubt that stands puts the peer out. One that is out puts
//! out no other, so whatever the network does, a replica is left.

use std::collections::{BTreeMap, BTreeSet};
use std::str::FromStr;
use std::time::Duration;

/// The label that ties a slice to its Service.
pub const SERVICE_LABEL: &str = "kubernetes.io/service-name";

/// How many knocks in a row a peer must miss.
const MISSES: u32 = 3;

/// How long a peer has to strike out a doubt.
const TIME_TO_ANSWER: Duration = Duration::from_millis(600);

/// How long a replica that was out judges no other. The mark on its pod may still be on its way.
const PROBATION: Duration = Duration::from_secs(10);

/// How many peers each replica knocks at, so that a large workload's knocks stay few.
const NEIGHBOURS: usize = 3;

/// How much a replica steers.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Steering {
    /// Not at all.
    #[default]
    Off,
    /// It lists itself, and leaves the peers to another sidecar in its pod.
    Listing,
    /// It also puts out dead peers.
    Full,
}

/// A pod behind the Service, as Kubernetes' own slices show it.
#[derive(Debug, Clone, PartialEq, Eq)]
#[expect(missing_docs, reason = "named as in an EndpointSlice")]
pub struct Member {
    pub serving: bool,
    pub terminating: bool,
    pub port: u16,
}

/// By the pod's UID, since a StatefulSet's next pod has the same name.
pub type Members = BTreeMap<String, Member>;

/// What the shared slice says, of pods by their UIDs.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Roster {
    /// Those that it lists as ready, whether or not they are terminating.
    pub listed: BTreeSet<String>,
    /// Those that a peer cannot reach.
    pub doubted: BTreeSet<String>,
    /// Those that let the doubt stand.
    pub out: BTreeSet<String>,
}

/// What a replica is to do.
#[derive(Debug, PartialEq, Eq)]
pub struct Plan {
    /// What the slice should say.
    pub roster: Roster,
    /// The pods to mark as not Ready, once that has been written over the roster that was seen.
    pub to_mark: Vec<String>,
}

/// One replica's part in steering one Service.
#[derive(Debug, Default)]
pub struct Pilot {
    /// For each peer that has answered a knock, how many it has missed since.
    misses: BTreeMap<String, u32>,
    /// Since when each doubt has been seen in the roster.
    doubts: BTreeMap<String, Duration>,
    was_out_at: Option<Duration>,
}

impl FromStr for Steering {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text {
            "false" => Ok(Self::Off),
            "listing" => Ok(Self::Listing),
            "true" => Ok(Self::Full),
            _ => Err("expected true or false"),
        }
    }
}

impl Pilot {
    /// Notes how a knock ended. A peer that has never answered is never doubted, since a
    /// NetworkPolicy may be all that is wrong.
    pub fn note_knock(&mut self, peer: &str, is_answered: bool) {
        if is_answered {
            self.misses.insert(peer.into(), 0);
        } else if let Some(misses) = self.misses.get_mut(peer) {
            *misses = misses.saturating_add(1);
        }
    }

    /// Notes a roster that it has written, or seen. A doubt may be struck out before the watch has shown
    /// it, so from now on [`plan`](Self::plan) must be given this roster or a later one.
    pub fn note_roster(&mut self, roster: &Roster, now: Duration) {
        for peer in &roster.doubted {
            self.doubts.entry(peer.clone()).or_insert(now);
        }
    }

    /// Notes that the pod of `peer` has been marked, so that it is not marked again.
    pub fn note_mark(&mut self, peer: &str) {
        self.misses.remove(peer);
    }

    /// What the replica `us` is to do at `now`, given whether its probe passes.
    pub fn plan(
        &mut self,
        us: &str,
        is_ready: bool,
        members: &Members,
        seen: &Roster,
        now: Duration,
    ) -> Plan {
        self.take_in(us, members, seen, now);
        let serves = |pod: &str| members.get(pod).is_some_and(|member| member.serving);
        let mut roster = seen.clone();
        for pods in [&mut roster.doubted, &mut roster.out] {
            pods.retain(|pod| pod != us && serves(pod));
        }
        let is_serving = is_ready && serves(us);
        let is_on_probation = self.was_out_at.is_some_and(|at| now < at + PROBATION);
        let mut to_mark = Vec::new();
        let silent = self.misses.iter().filter(|(_, misses)| **misses >= MISSES);
        for (peer, _) in silent.filter(|_| is_serving && !is_on_probation) {
            let has_stood = self.doubts.get(peer).is_some_and(|at| now >= *at + TIME_TO_ANSWER);
            if has_stood || roster.out.contains(peer) {
                roster.doubted.remove(peer);
                roster.out.insert(peer.clone());
                to_mark.push(peer.clone());
            } else {
                roster.doubted.insert(peer.clone());
            }
        }
        roster.listed = listed(us, is_serving, members, &roster);
        Plan { roster, to_mark }
    }

    fn take_in(&mut self, us: &str, members: &Members, seen: &Roster, now: Duration) {
        if seen.out.contains(us) {
            self.was_out_at = Some(now);
        }
        // A peer that has struck out a doubt is alive, and is left alone until it answers again.
        for (peer, _) in self.doubts.extract_if(.., |peer, _| !seen.doubted.contains(peer)) {
            if !seen.out.contains(&peer) {
                self.misses.remove(&peer);
            }
        }
        self.note_roster(seen, now);
        self.misses.retain(|peer, _| members.get(peer).is_some_and(|member| member.serving));
    }
}

/// The serving peers that `us` knocks at. One on another port may not run evenkeel.
pub fn neighbours<'a>(us: &str, members: &'a Members) -> Vec<&'a str> {
    let Some(ours) = members.get(us).filter(|member| member.serving) else { return Vec::new() };
    let alike = members.iter().filter(|(_, it)| it.serving && it.port == ours.port);
    let pods = alike.map(|(pod, _)| pod.as_str());
    let in_a_ring = pods.clone().filter(|pod| *pod > us).chain(pods.filter(|pod| *pod < us));
    in_a_ring.take(NEIGHBOURS).collect()
}

/// A pod is listed while no other is ready. That must be before it is evicted, or the calls in between
/// would find no endpoint.
fn listed(us: &str, is_serving: bool, members: &Members, roster: &Roster) -> BTreeSet<String> {
    let serving = || members.iter().filter(|(pod, it)| it.serving && !roster.out.contains(*pod));
    let is_needed = |pod: &str| !serving().any(|(other, it)| other != pod && !it.terminating);
    let others = serving().filter(|(pod, _)| *pod != us && roster.listed.contains(*pod));
    let others = Vec::from_iter(others.filter(|(pod, _)| is_needed(pod)));
    // A slice has one port for all its endpoints.
    let fits = |ours: &Member| others.iter().all(|(_, other)| other.port == ours.port);
    let lists_us = is_serving && is_needed(us) && members.get(us).is_some_and(fits);
    others.into_iter().map(|(pod, _)| pod.clone()).chain(lists_us.then(|| us.into())).collect()
}
