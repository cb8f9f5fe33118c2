//! The bundles that an API server may still hold.
//!
//! No API server reports which bundle it has. One that lags by less than the settling time holds
//! the current bundle, or one that was replaced within that time.

use std::collections::BTreeMap;
use std::time::Duration;

use super::observed::Reading;
use crate::pki::{Bundle, Certificate};
use crate::registration::{Slot, Target, TargetId};

/// What this replica has seen of each target. Times are uptimes.
#[derive(Debug, Default)]
pub(super) struct History {
    targets: BTreeMap<TargetId, Watched>,
    /// Whether a target has yet to be read for the first time.
    incomplete: bool,
}

#[derive(Debug)]
struct Watched {
    /// When the bundles from before the first read stop mattering, unless they already have.
    blind_until: Option<Duration>,
    slots: Vec<Track>,
}

/// One slot and its recent past.
#[derive(Debug)]
pub(super) struct Track {
    pub slot: Slot,
    pub changed_at: Duration,
    replaced: Vec<Replaced>,
    /// Whether it ever held a certificate, which tells a repair from a first injection.
    pub was_filled: bool,
}

/// An earlier bundle, and when the last API server lets go of it.
#[derive(Debug)]
struct Replaced {
    bundle: Bundle,
    until: Duration,
}

impl History {
    /// Takes in the latest readings. A target that can't be read is taken to be as it was.
    pub fn record(
        &mut self,
        targets: &BTreeMap<TargetId, Reading<Target>>,
        now: Duration,
        settle: Duration,
    ) {
        self.targets.retain(|id, _| targets.contains_key(id));
        for (id, reading) in targets {
            let slots = match reading {
                Reading::Present(target) => &target.slots[..],
                Reading::Absent => &[],
                Reading::Failed(_) => continue,
            };
            let watched = self.targets.entry(id.clone()).or_insert_with(|| Watched {
                blind_until: (!slots.is_empty()).then_some(now + settle),
                slots: Vec::new(),
            });
            let mut known = std::mem::take(&mut watched.slots);
            for slot in slots {
                let at = known.iter().position(|track| track.slot.name == slot.name);
                let mut track =
                    at.map_or_else(|| Track::new(slot, now), |at| known.swap_remove(at));
                track.update(slot, now, settle);
                watched.slots.push(track);
            }
        }
        for watched in self.targets.values_mut() {
            watched.blind_until.take_if(|until| *until <= now);
            for track in &mut watched.slots {
                track.replaced.retain(|old| old.until > now);
            }
        }
        self.incomplete = self.targets.len() < targets.len();
    }

    pub fn tracks(&self) -> impl Iterator<Item = &Track> {
        self.targets.values().flat_map(|watched| &watched.slots)
    }

    pub fn tracks_of(&self, id: &TargetId) -> &[Track] {
        self.targets.get(id).map_or(&[], |watched| &watched.slots)
    }

    /// Whether an API server may hold a bundle that this replica never saw.
    pub fn is_blind(&self) -> bool {
        self.incomplete || self.targets.values().any(|w| w.blind_until.is_some())
    }

    /// Whether every API server holds `root` for every slot.
    pub fn has_settled(&self, root: &Certificate) -> bool {
        let holds = |track: &Track| track.in_force().all(|bundle| bundle.contains(root));
        !self.is_blind() && self.tracks().all(holds)
    }

    /// When the answers above can next change by themselves.
    pub fn next_change(&self) -> Option<Duration> {
        let sighted = self.targets.values().filter_map(|w| w.blind_until);
        let forgotten = self.tracks().flat_map(|t| &t.replaced).map(|old| old.until);
        sighted.chain(forgotten).min()
    }
}

impl Track {
    fn new(slot: &Slot, now: Duration) -> Self {
        Self { slot: slot.clone(), changed_at: now, replaced: Vec::new(), was_filled: false }
    }

    fn update(&mut self, slot: &Slot, now: Duration, settle: Duration) {
        let before = std::mem::replace(&mut self.slot, slot.clone());
        if before.bundle != slot.bundle {
            self.replaced.retain(|old| old.bundle != before.bundle);
            self.replaced.push(Replaced { bundle: before.bundle, until: now + settle });
            self.changed_at = now;
        }
        self.was_filled |= !slot.bundle.is_empty();
    }

    /// Every bundle that an API server may hold for this slot.
    pub fn in_force(&self) -> impl Iterator<Item = &Bundle> {
        let replaced = self.replaced.iter().map(|old| &old.bundle);
        std::iter::once(&self.slot.bundle).chain(replaced)
    }
}
