//! When a replica is Ready.
//!
//! Some checks always hold a replica back. The others hold a rollout but never a cold start: they
//! count only while a peer can do what this replica cannot. Otherwise an operator whose cache needs
//! its own conversion webhook would wait for itself.

mod checks;
mod facts;
mod reliance;

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use self::checks::{CALLS, Effect, Judged, judge_each};
pub use self::facts::{ApplicationHealth, Conditions, Facts, Gap, Gaps, Hanging};
use self::reliance::{Holder, Reliance, relief};
use crate::peers::Census;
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
    /// The registered calls that it is not known to answer.
    pub lacks: CallSet,
}

/// Judges readiness. Once Ready, a replica stays so: whatever fails one replica after that, such
/// as an API outage or a wiped bundle, would fail them all together. Only an application that is
/// down and calls that hang are a replica's own.
#[derive(Debug, Default)]
pub struct Readiness {
    ready: bool,
    /// By the name of the check.
    reliance: BTreeMap<String, Reliance>,
    /// What the last verdict lacked, and since when.
    lacks: CallSet,
    lacks_since: Duration,
    has_stepped_back: bool,
}

impl Readiness {
    /// The verdict at `uptime`. Publish it before the next census begins.
    pub fn judge(&mut self, facts: Facts<'_>, uptime: Duration) -> Verdict {
        let gaps = facts.gaps(uptime);
        let lacks = CallSet::from_iter(gaps.keys().cloned().chain(facts.untried().iter()));
        if lacks != self.lacks {
            (self.lacks, self.lacks_since) = (lacks.clone(), uptime);
        }
        let judged = judge_each(facts, &gaps, self.ready);
        let down = judged.iter().any(|it| matches!(it.effect, Effect::Down(_)));
        let fails = down || judged.iter().any(|it| matches!(it.effect, Effect::Fail(_)));
        let mut holders = BTreeMap::new();
        if !self.ready && !fails {
            holders = self.holders(&judged, facts.census, uptime);
            self.ready = holders.is_empty();
        }
        let hangs = self.ready && gaps.values().any(|gap| gap.hangs);
        let relief = hangs.then(|| self.relief(facts, &gaps)).flatten();
        self.has_stepped_back = relief.is_some();
        holders.extend(relief.map(|holder| (CALLS.to_owned(), holder)));
        Verdict {
            ready: self.ready && !down && holders.is_empty(),
            was_ready: self.ready,
            wants_census: hangs || !holders.is_empty(),
            yields: holders.values().any(|holder| holder.is_better),
            checks: judged.into_iter().map(|it| self.check(it, &holders)).collect(),
            lacks,
        }
    }

    fn holders(
        &mut self,
        judged: &[Judged<'_>],
        census: Option<&Census>,
        uptime: Duration,
    ) -> BTreeMap<String, Holder> {
        let mut holders = BTreeMap::new();
        for Judged { name, effect } in judged {
            let Effect::Hold(_, need) = effect else { continue };
            let holder =
                self.reliance.entry(name.clone()).or_default().holder(census, *need, uptime);
            holders.extend(holder.map(|holder| (name.clone(), holder)));
        }
        holders
    }

    /// A replica tells of its own fault before it looks at its peers. So of two that meet a fault
    /// at once, at least one sees the other's, and stays.
    fn relief(&self, facts: Facts<'_>, gaps: &Gaps) -> Option<Holder> {
        let census = facts.census.filter(|it| self.has_stepped_back || it.begun > self.lacks_since);
        let peer = relief(census?, gaps, &facts.registered.calls.without(&self.lacks))?;
        Some(Holder { says: format!("replica {} serves meanwhile", peer.name), is_better: true })
    }

    fn check(
        &self,
        Judged { name, effect }: Judged<'_>,
        holders: &BTreeMap<String, Holder>,
    ) -> Check {
        let (state, detail) = match (effect, holders.get(&name)) {
            (Effect::Pass, _) => (State::Passing, String::new()),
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
