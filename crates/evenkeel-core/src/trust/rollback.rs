//! Tells a Secret that has gone back in time, as after a restore from a backup.
//!
//! A record lists only its last few ancestors, so older roots are told by their dates. Each new root
//! is dated after every root of ours in sight, whatever the clock says, which makes that order hold.

use std::time::Duration;

use jiff::Timestamp;

use super::observed::Observed;
use super::record::Record;
use crate::pki::{BACKDATE, Certificate};

/// A root whose validity began later than this long ago comes from a wrong clock. Dating our own
/// after it would leave no margin for the API servers' clocks.
const LEAST_AGE: Duration = Duration::from_secs(300);

/// The roots of ours that the bundles hold.
pub(super) struct Timeline<'a> {
    in_bundles: Vec<&'a Certificate>,
    now: Timestamp,
}

impl<'a> Timeline<'a> {
    pub fn new(observed: &'a Observed, owner: &str, now: Timestamp) -> Self {
        let record = observed.record();
        let is_ours =
            |root: &&Certificate| root.is_root_of(owner) || record.is_some_and(|r| r.owns(root));
        let targets = observed.targets.values().filter_map(|reading| reading.present());
        let roots = targets.flat_map(|target| &target.slots).flat_map(|slot| slot.bundle.iter());
        Self { in_bundles: roots.filter(is_ours).collect(), now }
    }

    /// Whether a later root has replaced that of `record`. The Secret is read after the targets, so
    /// only a rollback can leave it behind a bundle.
    pub fn has_passed(&self, record: &Record, remembered: Option<&Record>) -> bool {
        let was_left =
            |memory: &Record| memory.ancestors.iter().any(|a| a.root.id() == record.id());
        let is_later = |root: &Certificate| {
            root.not_before() > record.root.certificate().not_before()
                && !record.roots().any(|own| own == root)
        };
        remembered.is_some_and(was_left) || self.dated(remembered).any(is_later)
    }

    /// Whether the bundles have let go of `root` for a later one.
    pub fn has_dropped(&self, root: &Certificate) -> bool {
        !self.in_bundles.contains(&root)
            && self.dated(None).any(|other| other.not_before() > root.not_before())
    }

    /// The time to make a root at, so that it is later than these records' and the bundles'.
    pub fn next_date<'r>(&'r self, records: impl IntoIterator<Item = &'r Record>) -> Timestamp {
        let step = BACKDATE + Duration::from_secs(1);
        let after = self.dated(records).filter_map(|root| root.not_before().checked_add(step).ok());
        after.fold(self.now, Timestamp::max)
    }

    fn dated<'r>(
        &'r self,
        records: impl IntoIterator<Item = &'r Record>,
    ) -> impl Iterator<Item = &'r Certificate> {
        let latest = self.now.checked_sub(LEAST_AGE).unwrap_or(self.now);
        let recorded = records.into_iter().map(|record| record.root.certificate());
        let roots = recorded.chain(self.in_bundles.iter().copied());
        roots.filter(move |root| root.not_before() <= latest)
    }
}
