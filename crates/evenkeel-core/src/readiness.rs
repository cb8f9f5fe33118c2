//! When a replica is Ready.
//!
//! Some checks always hold a replica back. The others hold a rollout but never a cold start: they
//! count only while a peer can do the whole job. Otherwise an operator whose cache needs its own
//! conversion webhook would wait for itself.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use crate::peers::{Answer, Census, Peer, Repertoire};
use crate::trust::{Standing, Status};

/// How long a terminating peer is counted on. It serves for at least twice as long.
const TERMINATING_PEER_COUNTS: Duration = Duration::from_secs(5);

/// How long a serving peer that gives no report is counted on. One lost answer must not let a cold
/// replica into a rollout, and one dead node must not block a start for good.
const UNKNOWN_PEER_COUNTS: Duration = Duration::from_secs(10);

/// What readiness is judged on.
#[derive(Debug, Clone, Copy)]
pub struct Facts<'a> {
    /// Whether a sidecar's application answers, or why not.
    pub application: Option<&'a Result<(), String>>,
    /// Where trust stands.
    pub trust: &'a Status,
    /// What keeps the trust driver from doing its job, such as missing RBAC.
    pub problems: &'a [String],
    /// Where the handlers and the registration disagree.
    pub mismatches: &'a [String],
    /// The user's gates, and whether each is open.
    pub gates: &'a BTreeMap<String, bool>,
    /// The calls that the targets register.
    pub registered: &'a Repertoire,
    /// Whether every target is a URL. Calls then arrive whether or not the replica is Ready, so a
    /// gate can hold without a deadlock.
    pub url_only: bool,
    /// The latest round of asking the peers.
    pub census: Option<&'a Census>,
}

/// One named condition.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Check {
    /// Its name.
    pub name: String,
    /// How it stands.
    pub state: State,
    /// Why, unless it passes.
    pub detail: String,
}

/// How a check stands.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum State {
    /// It passes.
    Passing,
    /// It fails, and keeps the replica from being Ready.
    Blocking,
    /// It fails, and the replica is Ready all the same.
    Waived,
}

/// Readiness at one moment.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Verdict {
    /// Whether the replica is Ready.
    pub ready: bool,
    /// Whether it has ever been, so that calls may be on their way.
    pub was_ready: bool,
    /// Every check.
    pub checks: Vec<Check>,
    /// Whether the verdict turns on the peers, so that they should be asked again.
    pub wants_census: bool,
}

/// Judges readiness. Once Ready, a replica stays so: whatever fails one replica after that, such
/// as an API outage or a wiped bundle, would fail them all together. Only a sidecar's application
/// fails by itself.
#[derive(Debug, Default)]
pub struct Readiness {
    ready: bool,
    /// Since when, in uptime, each peer has been terminating (`true`) or without a report.
    doubts: BTreeMap<(String, bool), Duration>,
    /// Since when the peers could not even be listed.
    unlisted_since: Option<Duration>,
}

enum Outcome {
    Pass,
    /// Takes readiness away, even once it is given.
    Down(String),
    /// Always holds the replica back.
    Fail(String),
    /// Holds it back while a peer can do the job.
    Wait(String),
    /// Holds it back while a peer serves at all. It passes by itself, so it cannot deadlock.
    Settle(String),
    /// Is only reported.
    Note(String),
}

impl Readiness {
    /// The verdict at `uptime`.
    pub fn judge(&mut self, facts: Facts<'_>, uptime: Duration) -> Verdict {
        let outcomes = outcomes(facts);
        let down = outcomes.iter().any(|(_, o)| matches!(o, Outcome::Down(_)));
        let fails = down || outcomes.iter().any(|(_, o)| matches!(o, Outcome::Fail(_)));
        let waits = outcomes.iter().any(|(_, o)| matches!(o, Outcome::Wait(_)));
        let settles = outcomes.iter().any(|(_, o)| matches!(o, Outcome::Settle(_)));
        let wants_census = !self.ready && !fails && (waits || settles);
        let job = if settles { &Repertoire::default() } else { facts.registered };
        let holder = wants_census.then(|| self.holder(facts.census, job, uptime)).flatten();
        self.ready |= !fails && holder.is_none();
        let check = |(name, outcome)| {
            let (state, detail) = match (outcome, &holder) {
                (Outcome::Pass, _) => (State::Passing, String::new()),
                (Outcome::Down(why), _) => (State::Blocking, why),
                (Outcome::Note(why), _) => (State::Waived, why),
                (Outcome::Fail(why) | Outcome::Wait(why) | Outcome::Settle(why), _)
                    if self.ready =>
                {
                    (State::Waived, why)
                }
                (Outcome::Wait(why) | Outcome::Settle(why), Some(holder)) => {
                    (State::Blocking, format!("{why}; {holder}"))
                }
                (Outcome::Fail(why) | Outcome::Wait(why) | Outcome::Settle(why), _) => {
                    (State::Blocking, why)
                }
            };
            Check { name, state, detail }
        };
        Verdict {
            ready: self.ready && !down,
            was_ready: self.ready,
            checks: outcomes.into_iter().map(check).collect(),
            wants_census: wants_census && !self.ready,
        }
    }

    /// Why the replica can afford to wait, if it can.
    fn holder(
        &mut self,
        census: Option<&Census>,
        job: &Repertoire,
        uptime: Duration,
    ) -> Option<String> {
        let peers = match census.map(|census| &census.peers) {
            Some(Ok(peers)) => peers,
            unknown => {
                let since = *self.unlisted_since.get_or_insert(uptime);
                let cause = unknown.and_then(|listed| listed.clone().err());
                let cause = cause.unwrap_or("the peers have yet to be asked".into());
                return (uptime.saturating_sub(since) < UNKNOWN_PEER_COUNTS).then_some(cause);
            }
        };
        self.unlisted_since = None;
        // Every peer is looked at, so that the doubts about them run at the same time.
        let able: Vec<&Peer> =
            (peers.iter()).filter(|peer| self.can_do_the_job(peer, job, uptime)).collect();
        (able.first()).map(|peer| format!("replica {} serves meanwhile", peer.name))
    }

    fn can_do_the_job(&mut self, peer: &Peer, registered: &Repertoire, now: Duration) -> bool {
        if !peer.serving {
            return false;
        }
        let able = match &peer.answer {
            Answer::Replica(_, report) => {
                self.doubts.remove(&(peer.name.clone(), false));
                report.ready && report.knows.covers(registered)
            }
            _ => self.doubted_for(peer, false, now) < UNKNOWN_PEER_COUNTS,
        };
        able && (!peer.terminating || self.doubted_for(peer, true, now) < TERMINATING_PEER_COUNTS)
    }

    fn doubted_for(&mut self, peer: &Peer, terminating: bool, now: Duration) -> Duration {
        let since = self.doubts.entry((peer.name.clone(), terminating));
        now.saturating_sub(*since.or_insert(now))
    }
}

fn outcomes(facts: Facts<'_>) -> Vec<(String, Outcome)> {
    let trust = facts.trust;
    let unless = |passes, outcome| if passes { Outcome::Pass } else { outcome };
    let no_chain = Outcome::Fail("none is loaded yet".into());
    let mut outcomes = vec![("certificate".into(), unless(trust.leaf.is_some(), no_chain))];
    for (name, notes) in [("api", facts.problems), ("registration", facts.mismatches)] {
        outcomes.push((name.into(), unless(notes.is_empty(), Outcome::Note(notes.join("; ")))));
    }
    for (target, standing) in &trust.targets {
        let outcome = match standing {
            Standing::Trusting => Outcome::Pass,
            Standing::Distrusting(error) => Outcome::Fail(format!("does not trust us: {error}")),
            Standing::Unreadable(cause) => Outcome::Fail(cause.clone()),
            Standing::Absent => Outcome::Wait("does not exist: apply it".into()),
            Standing::Elsewhere => Outcome::Wait("no entry points at our Service or URL".into()),
        };
        outcomes.push((target.to_string(), outcome));
    }
    let unsettled = Outcome::Settle("an API server may not have the bundle yet".into());
    outcomes.push(("settled".into(), unless(trust.safe, unsettled)));
    if let Some(health) = facts.application {
        let outcome = health.clone().map_or_else(Outcome::Down, |()| Outcome::Pass);
        outcomes.push(("application".into(), outcome));
    }
    let closed = if facts.url_only { Outcome::Fail } else { Outcome::Wait };
    for (gate, &open) in facts.gates {
        outcomes.push((format!("gate/{gate}"), unless(open, closed("closed".into()))));
    }
    outcomes
}

impl fmt::Display for Check {
    /// In the style of the API server's own `/readyz?verbose`.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { name, detail, .. } = self;
        match self.state {
            State::Passing => write!(f, "[+]{name} ok"),
            State::Blocking => write!(f, "[-]{name} failed: {detail}"),
            State::Waived => write!(f, "[!]{name} waived: {detail}"),
        }
    }
}
