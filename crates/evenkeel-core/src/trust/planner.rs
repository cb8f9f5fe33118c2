//! One pass: observed state and the time in, a plan out.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::bundles::{Assessment, BundleRules, Lingering, Obstacle};
use super::contest::Contest;
use super::history::History;
use super::keyring::{Held, Keyring, Order, Origin};
use super::observed::{Now, Observed, Reading};
use super::plan::{Action, Phase, Plan, Status, TargetTrust};
use super::policy::{Authority, Policy};
use super::reason::Reason;
use super::record::Record;
use super::rollback::Timeline;
use super::selection::Selection;
use super::succession::{Memory, Succession};
use crate::peers::{Answer, Census};
use crate::pki;
use crate::pki::VerifyError;
use crate::registration::{Slot, Target, TargetId};

/// How long a census may be acted on, and so how often one is repeated while a peer is in the way.
/// It must exceed the time that a census can take.
const CENSUS_LIFE: Duration = Duration::from_secs(3);

/// One replica's view of trust, and its decisions.
#[derive(Debug)]
pub struct Planner {
    policy: Policy,
    memory: Option<Memory>,
    /// When the record last changed. A census from before says nothing about the new record.
    record_seen_at: Duration,
    history: History,
    keyring: Keyring,
    served: Option<Origin>,
    contests: BTreeMap<TargetId, Contest>,
    /// What blocked a removal at the last census, which stands while the next one is taken.
    blocked: Vec<Reason>,
}

impl Planner {
    /// A planner that has seen nothing yet.
    pub fn new(policy: Policy) -> Self {
        Self {
            policy,
            memory: None,
            record_seen_at: Duration::ZERO,
            history: History::default(),
            keyring: Keyring::default(),
            served: None,
            contests: BTreeMap::new(),
            blocked: Vec::new(),
        }
    }

    /// Decides what to serve and what to write.
    pub fn plan(&mut self, observed: &Observed, now: Now) -> Plan {
        let mut plan = Plan {
            serve: None,
            actions: Vec::new(),
            warnings: Vec::new(),
            wants_census: false,
            wake_in: None,
            status: Status::default(),
        };
        (self.history).record(&observed.targets, now.uptime, self.policy.lifetimes.settle);
        let timeline = Timeline::new(observed, &self.policy.owner, now.wall);
        let record = self.accept_record(observed, &timeline, now);
        let renewed = self.refresh_chains(observed, now);
        let written = self.plan_secret(observed, &timeline, now, &mut plan);
        let failure = renewed.and(written).err();
        (plan.warnings).extend(failure.map(|error| Reason::Failed(error.to_string())));
        self.choose_chain(observed, now, &mut plan);
        self.plan_bundles(observed, record, &timeline, now, &mut plan);
        self.schedule(now, &mut plan);
        plan
    }

    /// Remembers the Secret's record and returns it, unless it has been rolled back.
    fn accept_record<'o>(
        &mut self,
        observed: &'o Observed,
        timeline: &Timeline<'_>,
        now: Now,
    ) -> Option<&'o Record> {
        let secret = observed.secret.present()?;
        let record = secret.record.as_ref()?;
        let known = self.memory.as_ref();
        if timeline.has_passed(record, known.map(|memory| &memory.record)) {
            return None;
        }
        if known.is_none_or(|m| (m.record.id(), m.record.settled) != (record.id(), record.settled))
        {
            self.record_seen_at = now.uptime;
        }
        self.memory = Some(Memory { uid: secret.uid.clone(), record: record.clone() });
        Some(record)
    }

    fn refresh_chains(&mut self, observed: &Observed, now: Now) -> Result<(), pki::Error> {
        let named = self.history.tracks().map(|track| &track.slot.host);
        let hosts: BTreeSet<_> = named.chain(&self.policy.service_hosts).cloned().collect();
        let order = Order { policy: &self.policy, hosts: &Vec::from_iter(hosts), now: now.wall };
        if let Some(memory) = &self.memory {
            (self.keyring).hold_own(&memory.record, observed.issued.as_ref(), order)?;
        }
        self.keyring.renew(order)?;
        (observed.issued.as_ref()).map_or(Ok(()), |issued| self.keyring.hold_outside(issued, order))
    }

    fn plan_secret(
        &self,
        observed: &Observed,
        timeline: &Timeline<'_>,
        now: Now,
        plan: &mut Plan,
    ) -> Result<(), pki::Error> {
        if !self.policy.authority.has_own_root() {
            return Ok(());
        }
        let succession = Succession {
            policy: &self.policy,
            observed,
            memory: self.memory.as_ref(),
            history: &self.history,
            timeline,
            now,
        };
        plan.actions.extend(succession.decide()?);
        if self.memory.as_ref().is_some_and(|m| !m.record.is_settled()) {
            plan.status.phase = Phase::Settling;
        }
        Ok(())
    }

    fn choose_chain(&mut self, observed: &Observed, now: Now, plan: &mut Plan) {
        let selection = Selection {
            history: &self.history,
            settled: self.memory.as_ref().and_then(|m| m.record.settled_root()),
            undeclared: &observed.undeclared,
            now: now.wall,
        };
        let mut held: Vec<&Held> = self.keyring.all().collect();
        if self.predecessor_may_run(observed) {
            held.rotate_left(self.keyring.own.len());
        }
        let served = selection.choose(&held, self.served);
        plan.serve = served.map(|held| held.chain.clone());
        plan.status.safe = served.is_some_and(|held| selection.is_safe(held));
        plan.status.leaf = served.map(|held| held.chain.leaf().clone());
        plan.status.root = (served.filter(|held| matches!(held.origin, Origin::Own(_))))
            .and_then(|held| held.anchors.first().cloned());
        plan.status.targets = (observed.targets.iter())
            .map(|(id, reading)| (id.clone(), trust_of(reading, served, now)))
            .collect();
        note_undeclared(observed, served, now, plan);
        if self.policy.authority == Authority::Application {
            // A bundle that stays empty would never make a chain safe, and is not ours to fill.
            plan.status.safe |= served.is_some() && self.history.next_change().is_none();
            for (id, reading) in &observed.targets {
                let slots = reading.present().map_or(&[][..], |target| &target.slots);
                plan.status.awaited.insert(id.clone(), distrusting(slots, served, now));
            }
        }
        self.served = served.map(|held| held.origin);
        self.keyring.prune(self.served);
    }

    /// Whether the tool being replaced may yet write its own CA back.
    fn predecessor_may_run(&self, observed: &Observed) -> bool {
        let has_ours = |roots: &pki::Bundle| roots.iter().any(|r| r.is_root_of(&self.policy.owner));
        self.has_seen_strangers(observed)
            || observed.undeclared.is_searching
            || self.history.tracks().any(|t| !has_ours(&t.slot.bundle))
    }

    fn has_seen_strangers(&self, observed: &Observed) -> bool {
        let mut peers = observed.census.iter().flat_map(|census| census.peers.iter().flatten());
        self.policy.authority == Authority::Adopting
            && peers.any(|peer| matches!(peer.answer, Answer::Stranger(_)))
    }

    fn plan_bundles(
        &mut self,
        observed: &Observed,
        record: Option<&Record>,
        timeline: &Timeline<'_>,
        now: Now,
        plan: &mut Plan,
    ) {
        let Some(served) = self.keyring.all().find(|h| Some(h.origin) == self.served) else {
            return;
        };
        let is_recent = |census: &&Census| {
            census.begun >= self.record_seen_at && now.uptime < census.begun + CENSUS_LIFE
        };
        let rules = BundleRules {
            policy: &self.policy,
            record,
            timeline,
            served,
            outside: self.keyring.outside.first(),
            census: observed.census.as_ref().filter(is_recent),
            now: now.wall,
        };
        if rules.census.is_some() {
            self.blocked.clear();
        }
        let mut follows_peers = self.has_seen_strangers(observed);
        for (id, reading) in &observed.targets {
            let Reading::Present(target) = reading else { continue };
            let assessments: Vec<Assessment> =
                target.slots.iter().map(|s| rules.assess(s)).collect();
            let needs_peers =
                note_obstacles(&assessments, &mut plan.status.phase, &mut self.blocked);
            follows_peers |= needs_peers;
            let changes = || assessments.iter().filter(|assessment| assessment.bundle.is_some());
            let urgent = changes().any(|assessment| assessment.urgent);
            // Waiting for the census lets one write add the new root and drop the retired one.
            if changes().next().is_none() || (needs_peers && rules.census.is_none() && !urgent) {
                continue;
            }
            if changes().all(|assessment| assessment.displaced) {
                let contest = self.contests.entry(id.clone()).or_default();
                if let Err(until) = contest.try_repair(&target.revision, now.uptime) {
                    let rival = target.rival.clone().unwrap_or("an unknown writer".into());
                    let target = id.clone();
                    plan.warnings.push(Reason::BundleContested { target, rival });
                    wake_by(plan, until, now);
                    continue;
                }
            }
            let was_filled = self.history.tracks_of(id).iter().any(|t| t.was_filled);
            let reason = match (urgent && was_filled, changes().any(|r| r.adds), id.clone()) {
                (true, _, target) => Reason::BundleRepaired { target },
                (false, true, target) => Reason::BundleInjected { target },
                (false, false, target) => Reason::RootRemoved { target },
            };
            let bundles = (target.slots.iter().zip(assessments))
                .filter_map(|(slot, assessment)| Some((slot.name.clone(), assessment.bundle?)))
                .collect();
            let target = id.clone();
            plan.actions.push(Action::WriteBundles { target, bundles, reason });
        }
        if !follows_peers {
            self.blocked.clear();
        }
        plan.warnings.extend(self.blocked.iter().cloned());
        match rules.census {
            Some(census) if follows_peers => wake_by(plan, census.begun + CENSUS_LIFE, now),
            _ => plan.wants_census = follows_peers,
        }
    }

    fn schedule(&self, now: Now, plan: &mut Plan) {
        let rotation = self.memory.as_ref().map(|m| m.record.rotation_due());
        let by_wall = [rotation, self.keyring.next_change(now.wall)];
        let by_wall = (by_wall.into_iter().flatten().filter(|&at| at > now.wall))
            .map(|at| now.uptime + at.duration_since(now.wall).unsigned_abs());
        for at in by_wall.chain(self.history.next_change()) {
            wake_by(plan, at, now);
        }
    }
}

/// Records what waits on the peers, and says whether anything does.
fn note_obstacles(
    assessments: &[Assessment],
    phase: &mut Phase,
    blocked: &mut Vec<Reason>,
) -> bool {
    let mut needs_peers = false;
    for assessment in assessments {
        if assessment.ceded {
            needs_peers = true;
            *phase = Phase::Adopting;
        }
        let Some(Lingering { root, obstacle }) = assessment.lingering.clone() else { continue };
        needs_peers = true;
        if *phase == Phase::Steady {
            *phase = Phase::Retiring;
        }
        if let Obstacle::Known(obstacle) = obstacle {
            let warning = Reason::RemovalBlocked { root, obstacle };
            if !blocked.contains(&warning) {
                blocked.push(warning);
            }
        }
    }
    needs_peers
}

fn note_undeclared(observed: &Observed, served: Option<&Held>, now: Now, plan: &mut Plan) {
    plan.status.distrusting = observed.undeclared.clone();
    plan.status.distrusting.found.retain(|_, slots| {
        *slots = distrusting(slots, served, now);
        !slots.is_empty()
    });
    let found = observed.undeclared.found.keys().cloned();
    plan.warnings.extend(found.map(|target| Reason::UndeclaredTarget { target }));
}

fn distrusting(slots: &[Slot], served: Option<&Held>, now: Now) -> Vec<Slot> {
    let trusts = |slot: &Slot| {
        served.is_some_and(|held| held.is_trusted_by(&slot.bundle, &slot.host, now.wall))
    };
    slots.iter().filter(|slot| !trusts(slot)).cloned().collect()
}

fn trust_of(reading: &Reading<Target>, served: Option<&Held>, now: Now) -> TargetTrust {
    let slots = match reading {
        Reading::Present(target) if target.slots.is_empty() => return TargetTrust::Elsewhere,
        Reading::Present(target) => &target.slots,
        Reading::Absent => return TargetTrust::Absent,
        Reading::Failed(cause) => return TargetTrust::Unreadable(cause.clone()),
    };
    let chain = served.map_or(&[][..], |held| held.chain.certificates());
    let verdict: Result<(), VerifyError> =
        (slots.iter()).try_for_each(|slot| pki::verify(chain, &slot.bundle, &slot.host, now.wall));
    verdict.map_or_else(TargetTrust::Distrusting, |()| TargetTrust::Trusting)
}

fn wake_by(plan: &mut Plan, uptime: Duration, now: Now) {
    let wait = uptime.saturating_sub(now.uptime);
    plan.wake_in = Some(plan.wake_in.map_or(wait, |sooner| sooner.min(wait)));
}
