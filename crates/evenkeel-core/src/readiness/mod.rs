//! When a replica is Ready.
//!
//! Some checks always hold a replica back. The others hold a rollout but never a cold start: they
//! count only while a peer can do what this replica cannot. Otherwise an operator whose cache needs
//! its own conversion webhook would wait for itself.

mod checks;
mod facts;
mod gap;
mod reliance;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::time::Duration;

use self::checks::{CALLS, Effect, Judged, judge_each, name_of};
pub use self::facts::{ApplicationHealth, CaFile, Conditions, Facts, Handshake, Hanging, OlmTasks};
pub use self::gap::{Gap, Gaps};
use self::reliance::{Holder, Need, Reliance, relief};
use crate::peers::{Census, Peer};
use crate::registration::CallSet;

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
    /// Whether it is not Ready because a peer is better: its rollout has stalled, or it has stepped
    /// back.
    pub yields: bool,
    /// The registered calls that it cannot answer.
    pub gaps: CallSet,
    /// Those of them in which a real call has failed that no ready peer answers either.
    pub shared_gaps: CallSet,
    /// Those of them for whose unusable replies it has stepped back.
    pub outdone: CallSet,
    /// The calls that its application has yet to be tried with.
    pub untried: CallSet,
    /// Those for which it has given a sound reply to a made-up review.
    pub passed: CallSet,
    /// Those after whose made-up review an application has gone down.
    pub fatal: CallSet,
    /// The user's checks that fail.
    pub failing: BTreeSet<String>,
}

/// Judges readiness. Once Ready, a replica stays so: whatever fails one replica after that, such
/// as an API outage or a wiped bundle, would fail them all together. Only an application that is
/// down, calls that hang or fail and a check of the user's that a peer passes are a replica's own.
#[derive(Debug, Default)]
pub struct Readiness {
    ready: bool,
    /// By the name of the check.
    reliance: BTreeMap<String, Reliance>,
    /// What the peers see registered, until this replica is Ready.
    elsewhere: CallSet,
    /// The gaps and the failing checks of the last verdict, and since when they have stood.
    gaps: Gaps,
    shared_gaps: CallSet,
    failing: BTreeSet<String>,
    faults_since: Duration,
    has_stepped_back: bool,
}

impl Readiness {
    /// The verdict at `uptime`. Publish it before the next census begins.
    pub fn judge(&mut self, facts: Facts<'_>, uptime: Duration) -> Verdict {
        self.elsewhere = match self.ready {
            true => CallSet::default(),
            false => facts.registered_elsewhere(&self.elsewhere),
        };
        let gaps = facts.gaps(&self.elsewhere, self.ready, uptime);
        let failing = facts.failing();
        if !gaps.keys().eq(self.gaps.keys()) || failing != self.failing {
            self.faults_since = uptime;
        }
        (self.gaps, self.failing) = (gaps.clone(), failing);
        self.shared_gaps = self.shared_gaps(facts.census);
        let judged = judge_each(facts, &gaps, self.ready);
        let down = judged.iter().any(|it| matches!(it.effect, Effect::Down(_)));
        let fails = down || judged.iter().any(|it| matches!(it.effect, Effect::Fail(_)));
        let mut holders = BTreeMap::new();
        if !self.ready && !fails {
            holders = self.holders(&judged, facts.census, uptime);
            self.ready = holders.is_empty();
        }
        let fails_calls = gaps.values().any(Gap::fails_calls_now);
        let is_unwell = self.ready && (fails_calls || !self.failing.is_empty());
        let relief = is_unwell.then(|| self.relief(facts, &gaps)).flatten();
        self.has_stepped_back = relief.is_some();
        if let Some(peer) = relief {
            let faults = self.failing.iter().map(|check| name_of(check));
            let faults = faults.chain(fails_calls.then(|| CALLS.to_owned()));
            holders.extend(faults.map(|name| (name, Holder::peer(&peer.name, true))));
        }
        let unusable = gaps.iter().filter(|(_, gap)| gap.is_of_unusable_replies());
        let outdone = unusable.filter(|_| self.has_stepped_back).map(|(call, _)| call.clone());
        Verdict {
            outdone: CallSet::from_iter(outdone).without(&self.shared_gaps),
            ready: self.ready && !down && holders.is_empty(),
            was_ready: self.ready,
            wants_census: is_unwell || !holders.is_empty(),
            yields: holders.values().any(|holder| holder.is_better),
            checks: judged.into_iter().map(|it| self.check(it, &holders)).collect(),
            gaps: gaps.keys().cloned().collect(),
            shared_gaps: self.shared_gaps.clone(),
            passed: facts.conditions.passed.clone(),
            fatal: facts.fatal(&gaps),
            untried: facts.untried(),
            failing: self.failing.clone(),
        }
    }

    /// The gaps of the last verdict.
    pub fn gaps(&self) -> &Gaps {
        &self.gaps
    }

    /// What was found stands until the next census.
    fn shared_gaps(&self, census: Option<&Census>) -> CallSet {
        let census = census.filter(|census| census.begun > self.faults_since);
        let is_shared = |call, gap: &Gap| match census {
            Some(census) => {
                let mut ready = census.peers.iter().flatten().filter(|peer| peer.is_ready());
                !ready.any(|peer| gap.is_filled_by(peer, call) == Some(true))
            }
            None => self.shared_gaps.contains(call),
        };
        let real = self.gaps.iter().filter(|(_, gap)| gap.is_of_unusable_replies());
        real.filter(|(call, gap)| is_shared(call, gap)).map(|(call, _)| call.clone()).collect()
    }

    fn holders(
        &mut self,
        judged: &[Judged<'_>],
        census: Option<&Census>,
        uptime: Duration,
    ) -> BTreeMap<String, Holder> {
        let mut holders = BTreeMap::new();
        for Judged { name, effect } in judged {
            let need = match effect {
                Effect::Hold(_, need) => *need,
                Effect::AskPeers => Need::Reports,
                _ => continue,
            };
            // What the peers said before we found a gap may be from before it was registered.
            let is_about_gaps = matches!(need, Need::OneOf(_));
            let census = census.filter(|census| !is_about_gaps || census.begun > self.faults_since);
            let holder =
                self.reliance.entry(name.clone()).or_default().holder(census, need, uptime);
            holders.extend(holder.map(|holder| (name.clone(), holder)));
        }
        holders
    }

    /// A replica tells of its own fault before it looks at its peers. So of two that meet a fault
    /// at once, at least one sees the other's, and stays.
    fn relief<'a>(&self, facts: Facts<'a>, gaps: &Gaps) -> Option<&'a Peer> {
        let census =
            facts.census.filter(|it| self.has_stepped_back || it.begun > self.faults_since);
        let we_answer = facts.registered.calls.without(&facts.untried());
        let we_answer = we_answer.iter().filter(|call| !gaps.contains_key(call)).collect();
        relief(census?, gaps, &we_answer, &self.failing)
    }

    fn check(
        &self,
        Judged { name, effect }: Judged<'_>,
        holders: &BTreeMap<String, Holder>,
    ) -> Check {
        let (state, detail) = match (effect, holders.get(&name)) {
            (Effect::AskPeers, Some(holder)) => (
                State::Blocking,
                format!("not every peer has said what is registered; {}", holder.says),
            ),
            (Effect::Pass | Effect::AskPeers, _) => (State::Passing, String::new()),
            (Effect::Down(why), _) => (State::Blocking, why),
            (Effect::Note(why), _) => (State::Waived, why),
            (Effect::Hold(why, _), Some(holder)) => {
                (State::Blocking, format!("{why}; {}", holder.says))
            }
            (Effect::Fail(why) | Effect::Hold(why, _), _) if self.ready => (State::Waived, why),
            (Effect::Fail(why) | Effect::Hold(why, _), _) => (State::Blocking, why),
        };
        Check { name, state, detail }
    }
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
