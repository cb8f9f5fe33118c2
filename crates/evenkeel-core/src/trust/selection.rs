//! Which of the held chains to serve.

use jiff::Timestamp;

use super::history::{History, Track};
use super::keyring::{Held, Origin};
use super::observed::Undeclared;
use crate::pki::{Bundle, Certificate};

/// Judges chains against the bundles that API servers may hold.
pub(super) struct Selection<'a> {
    pub history: &'a History,
    /// The root that the Secret records as settled, which vouches for the time before we looked.
    pub settled: Option<&'a Certificate>,
    pub undeclared: &'a Undeclared,
    pub now: Timestamp,
}

impl Selection<'_> {
    /// The first of `held` that is safe. Failing that, one that the targets trust now, and for
    /// preference the one already `served`.
    pub fn choose<'h>(&self, held: &[&'h Held], served: Option<Origin>) -> Option<&'h Held> {
        let trusted_by = |tracks: &[&Track]| -> Vec<&'h Held> {
            let trusts = |held: &Held, track: &Track| {
                held.is_trusted_by(&track.slot.bundle, &track.slot.host, self.now)
            };
            let by_all = |held: &&Held| tracks.iter().all(|track| trusts(held, track));
            held.iter().copied().filter(by_all).collect()
        };
        // A slot that trusts nothing needs a repair, and has no say in the choice.
        let voters: Vec<&Track> =
            (self.history.tracks()).filter(|track| !trusted_by(&[track]).is_empty()).collect();
        let mut trusted = trusted_by(&voters);
        if trusted.is_empty() {
            // The targets disagree, so an owner is part of the way through a swap. Follow it.
            let latest = voters.iter().max_by_key(|track| track.changed_at);
            trusted = trusted_by(latest.copied().as_slice());
        }
        // Nobody will add our root to these, so a chain that they trust must stay.
        for slot in self.undeclared.found.values().flatten() {
            let is_trusted = |held: &&Held| held.is_trusted_by(&slot.bundle, &slot.host, self.now);
            if trusted.iter().any(is_trusted) {
                trusted.retain(is_trusted);
            }
        }
        let safe = trusted.iter().find(|held| self.is_safe(held));
        let current = trusted.iter().find(|held| Some(held.origin) == served);
        safe.or(current).or(trusted.first()).copied()
    }

    /// Whether `held` verifies under every bundle that an API server may hold. Nothing verifies
    /// under an empty one, and we may have missed what filled it first, so it counts as unseen.
    pub fn is_safe(&self, held: &Held) -> bool {
        let vouched = |host: &str| {
            let settled = self.settled.map(std::slice::from_ref);
            settled.is_some_and(|root| held.is_trusted_by(root, host, self.now))
        };
        self.history.tracks().all(|track| {
            let host = &track.slot.host;
            let accepts = |bundle: &Bundle| match bundle.is_empty() {
                true => vouched(host),
                false => held.is_trusted_by(bundle, host, self.now),
            };
            track.in_force().all(accepts) && (!self.history.is_blind() || vouched(host))
        })
    }
}
