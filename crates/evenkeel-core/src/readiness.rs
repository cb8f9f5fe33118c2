//! When a replica is Ready.
//!
//! Some checks always hold a replica back. The others hold a rollout but never a cold start: they
//! count only while a peer can do the whole job. Otherwise an operator whose cache needs its own
//! conversion webhook would wait for itself.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use crate::peers::{Answer, Census, Peer, Unlisted};
use crate::registration::{CallSet, Registered};
use crate::trust::{Status, TargetTrust};

/// How long a terminating peer is counted on. It serves for at least twice as long.
const TERMINATING_PEER_COUNTS: Duration = Duration::from_secs(5);

/// How long a serving peer that gives no report is counted on. One lost answer must not let a cold
/// replica into a rollout, and one dead node must not block a start for good.
const UNKNOWN_PEER_COUNTS: Duration = Duration::from_secs(10);

/// What a backend says of itself.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Conditions {
    /// The user's gates, and whether each is open.
    pub gates: BTreeMap<String, bool>,
    /// The application that it passes calls to, if there is one.
    pub application: Option<ApplicationHealth>,
}

/// Whether an application answers.
#[derive(Debug, Clone, PartialEq)]
pub enum ApplicationHealth {
    /// It does.
    Well,
    /// It does not, for this reason.
    Down(String),
}

/// What readiness is judged on.
#[derive(Debug, Clone, Copy)]
pub struct Facts<'a> {
    /// What the backend says of itself.
    pub conditions: &'a Conditions,
    /// Where trust stands.
    pub trust: &'a Status,
    /// What keeps the trust keeper from doing its job, such as missing RBAC.
    pub problems: &'a [String],
    /// What the targets register.
    pub registered: &'a Registered,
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
/// as an API outage or a wiped bundle, would fail them all together. Only a backend's application
/// fails by itself.
#[derive(Debug, Default)]
pub struct Readiness {
    ready: bool,
    /// Since when, in uptime, each peer has been without a report, by its name.
    unknown_since: BTreeMap<String, Duration>,
    terminating_since: BTreeMap<String, Duration>,
    /// Since when the peers could not even be listed.
    unlisted_since: Option<Duration>,
}

/// A check, before the peers have had their say.
struct Judged {
    name: String,
    effect: Effect,
}

enum Effect {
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
        let judged = judge_each(facts);
        let down = judged.iter().any(|it| matches!(it.effect, Effect::Down(_)));
        let fails = down || judged.iter().any(|it| matches!(it.effect, Effect::Fail(_)));
        let waits = judged.iter().any(|it| matches!(it.effect, Effect::Wait(_)));
        let settles = judged.iter().any(|it| matches!(it.effect, Effect::Settle(_)));
        let wants_census = !self.ready && !fails && (waits || settles);
        let job = if settles { &CallSet::default() } else { &facts.registered.calls };
        let holder = wants_census.then(|| self.holder(facts.census, job, uptime)).flatten();
        self.ready |= !fails && holder.is_none();
        let check = |Judged { name, effect }| {
            let (state, detail) = match (effect, &holder) {
                (Effect::Pass, _) => (State::Passing, String::new()),
                (Effect::Down(why), _) => (State::Blocking, why),
                (Effect::Note(why), _) => (State::Waived, why),
                (Effect::Fail(why) | Effect::Wait(why) | Effect::Settle(why), _) if self.ready => {
                    (State::Waived, why)
                }
                (Effect::Wait(why) | Effect::Settle(why), Some(holder)) => {
                    (State::Blocking, format!("{why}; {holder}"))
                }
                (Effect::Fail(why) | Effect::Wait(why) | Effect::Settle(why), _) => {
                    (State::Blocking, why)
                }
            };
            Check { name, state, detail }
        };
        Verdict {
            ready: self.ready && !down,
            was_ready: self.ready,
            checks: judged.into_iter().map(check).collect(),
            wants_census: wants_census && !self.ready,
        }
    }

    /// Why the replica can afford to wait, if it can.
    fn holder(
        &mut self,
        census: Option<&Census>,
        job: &CallSet,
        uptime: Duration,
    ) -> Option<String> {
        let peers = match census.map(|census| &census.peers) {
            Some(Ok(peers)) => peers,
            unknown => {
                let since = *self.unlisted_since.get_or_insert(uptime);
                let cause = unknown.and_then(|listed| listed.as_ref().err());
                let cause =
                    cause.map_or("the peers have yet to be asked".into(), Unlisted::to_string);
                return (uptime.saturating_sub(since) < UNKNOWN_PEER_COUNTS).then_some(cause);
            }
        };
        self.unlisted_since = None;
        // Every peer is looked at, so that the doubts about them run at the same time.
        let able: Vec<&Peer> =
            (peers.iter()).filter(|peer| self.can_do_the_job(peer, job, uptime)).collect();
        (able.first()).map(|peer| format!("replica {} serves meanwhile", peer.name))
    }

    fn can_do_the_job(&mut self, peer: &Peer, registered: &CallSet, now: Duration) -> bool {
        if !peer.serving {
            return false;
        }
        let able = match &peer.answer {
            Answer::Replica(_, report) => {
                self.unknown_since.remove(&peer.name);
                report.ready && report.knows.covers(registered)
            }
            _ => doubted_for(&mut self.unknown_since, peer, now) < UNKNOWN_PEER_COUNTS,
        };
        able && (!peer.terminating
            || doubted_for(&mut self.terminating_since, peer, now) < TERMINATING_PEER_COUNTS)
    }
}

fn doubted_for(since: &mut BTreeMap<String, Duration>, peer: &Peer, now: Duration) -> Duration {
    now.saturating_sub(*since.entry(peer.name.clone()).or_insert(now))
}

fn judge_each(facts: Facts<'_>) -> Vec<Judged> {
    let trust = facts.trust;
    let unless = |passes, effect| if passes { Effect::Pass } else { effect };
    let no_chain = Effect::Fail("none is loaded yet".into());
    let mut judged = Vec::new();
    let mut add = |name, effect| judged.push(Judged { name, effect });
    add("certificate".into(), unless(trust.leaf.is_some(), no_chain));
    for (name, notes) in
        [("api", facts.problems), ("registration", &facts.registered.mismatches[..])]
    {
        add(name.into(), unless(notes.is_empty(), Effect::Note(notes.join("; "))));
    }
    for (target, trust) in &trust.targets {
        let effect = match trust {
            TargetTrust::Trusting => Effect::Pass,
            TargetTrust::Distrusting(error) => Effect::Fail(format!("does not trust us: {error}")),
            TargetTrust::Unreadable(cause) => Effect::Fail(cause.clone()),
            TargetTrust::Absent => Effect::Wait("does not exist: apply it".into()),
            TargetTrust::Elsewhere => Effect::Wait("no entry points at our Service or URL".into()),
        };
        add(target.to_string(), effect);
    }
    let unsettled = Effect::Settle("an API server may not have the bundle yet".into());
    add("settled".into(), unless(trust.safe, unsettled));
    if let Some(health) = &facts.conditions.application {
        let effect = match health {
            ApplicationHealth::Well => Effect::Pass,
            ApplicationHealth::Down(why) => Effect::Down(why.clone()),
        };
        add("application".into(), effect);
    }
    // Calls to a URL arrive whether or not the replica is Ready, so a gate can hold with no deadlock.
    let closed = if facts.registered.is_url_only() { Effect::Fail } else { Effect::Wait };
    for (gate, &open) in &facts.conditions.gates {
        add(format!("gate/{gate}"), unless(open, closed("closed".into())));
    }
    judged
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
