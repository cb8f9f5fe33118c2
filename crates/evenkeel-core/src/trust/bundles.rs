//! What one slot's bundle should be.

use jiff::Timestamp;

use super::keyring::{Held, Origin};
use super::policy::{Authority, Policy};
use super::record::Record;
use super::rollback::Timeline;
use crate::peers::{Answer, Census};
use crate::pki;
use crate::pki::{BACKDATE, Bundle, Certificate, Fingerprint};
use crate::registration::Slot;

/// What bundles are held against.
pub(super) struct BundleRules<'a> {
    pub policy: &'a Policy,
    /// The record, if it was read in this pass. A remembered one may list a root since revoked.
    pub record: Option<&'a Record>,
    pub timeline: &'a Timeline<'a>,
    pub served: &'a Held,
    /// The newest chain of another tool.
    pub outside: Option<&'a Held>,
    /// A census recent enough to act on.
    pub census: Option<&'a Census>,
    pub now: Timestamp,
}

/// The verdict on one slot.
#[derive(Debug, Default)]
pub(super) struct Assessment {
    /// The bundle to write, if it must change.
    pub bundle: Option<Bundle>,
    /// Calls are failing until it does.
    pub urgent: bool,
    /// The write adds a certificate.
    pub adds: bool,
    /// Someone else's certificate has taken the place of ours.
    pub displaced: bool,
    /// It is left to the tool being replaced.
    pub ceded: bool,
    pub lingering: Option<Lingering>,
}

/// A retired root that stays for now, and what keeps it.
#[derive(Debug, Clone)]
pub(super) struct Lingering {
    pub root: Fingerprint,
    pub obstacle: Obstacle,
}

#[derive(Debug, Clone)]
pub(super) enum Obstacle {
    NoCensus,
    Known(String),
}

impl BundleRules<'_> {
    pub fn assess(&self, slot: &Slot) -> Assessment {
        let mut assessment = Assessment {
            urgent: !self.served.is_trusted_by(&slot.bundle, &slot.host, self.now),
            ..Assessment::default()
        };
        if !self.policy.authority.writes_bundles() {
            return assessment;
        }
        if self.is_theirs(slot) && !self.strangers_are_gone() {
            assessment.ceded = true;
            return assessment;
        }
        let mut bundle = slot.bundle.clone();
        bundle.extend(self.missing(slot, assessment.urgent).into_iter().cloned());
        assessment.adds = bundle.len() > slot.bundle.len();
        assessment.displaced = assessment.adds
            && !slot.bundle.iter().any(|root| self.is_ours(root))
            && slot.bundle.iter().any(|root| root.is_valid_at(self.now));

        let mut removes = false;
        for retired in slot.bundle.iter().filter(|root| self.is_retired(root)) {
            let mut without = bundle.clone();
            without.retain(|root| root != retired);
            match self.check_unneeded(&without, &slot.host) {
                Ok(()) => (bundle, removes) = (without, true),
                Err(obstacle) => {
                    assessment.lingering = Some(Lingering { root: retired.id(), obstacle })
                }
            }
        }
        if assessment.adds || removes {
            // An expired root is harmless, so it is no reason to write. It goes when there is one.
            bundle.retain(|root| !self.has_expired(root));
            assessment.bundle = Some(bundle);
        }
        assessment
    }

    /// Whether the slot trusts the tool being replaced and has none of our roots.
    fn is_theirs(&self, slot: &Slot) -> bool {
        let trusted = |theirs: &Held| theirs.is_trusted_by(&slot.bundle, &slot.host, self.now);
        self.policy.authority == Authority::Adopting
            && self.outside.is_some_and(trusted)
            && !slot.bundle.iter().any(|root| self.is_ours(root))
    }

    fn strangers_are_gone(&self) -> bool {
        let peers = self.census.and_then(|census| census.peers.as_ref().ok());
        peers.is_some_and(|peers| peers.iter().all(|p| matches!(p.answer, Answer::Replica(..))))
    }

    /// The roots that the slot should gain.
    fn missing(&self, slot: &Slot, urgent: bool) -> Vec<&Certificate> {
        let mut roots = Vec::new();
        if let Some(record) = self.record
            && (urgent || !slot.bundle.contains(record.root.certificate()))
        {
            roots.extend(record.trusted_roots());
        }
        let served = Some(self.served).filter(|_| urgent && !self.serves_a_dropped_root());
        let outside = self.outside.filter(|_| urgent || self.follows_issuer());
        for held in served.into_iter().chain(outside) {
            let trusted_by = |roots| held.is_trusted_by(roots, &slot.host, self.now);
            if !trusted_by(&slot.bundle) && trusted_by(&held.anchors) {
                roots.extend(held.anchors.iter());
            }
        }
        roots.retain(|root| root.not_after() >= self.now);
        roots
    }

    /// As a replica can that read a restored backup before it read the targets.
    fn serves_a_dropped_root(&self) -> bool {
        matches!(self.served.origin, Origin::Own(_))
            && self.served.anchors.iter().any(|root| self.timeline.has_dropped(root))
    }

    /// Whether `root` is one of ours that the record no longer wants. The record lists what is
    /// trusted, not what is revoked, so this also catches the roots of a Secret that was deleted
    /// while no replica ran.
    fn is_retired(&self, root: &Certificate) -> bool {
        let is_unwanted = |record: &Record| {
            record.settled.is_some()
                && self.is_ours(root)
                && !record.trusted_roots().any(|trusted| trusted == root)
        };
        root.not_after() >= self.now
            && (self.record.is_some_and(is_unwanted) || self.is_left_behind(root))
    }

    /// Whether `root` dates from before the replicas went back to an outside issuer. Nobody tells
    /// them what its Secret was called, but it was in their namespace.
    fn is_left_behind(&self, root: &Certificate) -> bool {
        fn namespace(owner: &str) -> Option<&str> {
            Some(owner.split_once('/')?.0)
        }
        self.follows_issuer()
            && root.owner().and_then(namespace) == namespace(&self.policy.owner)
            && self.outside.is_some_and(|theirs| !theirs.anchors.contains(root))
    }

    fn follows_issuer(&self) -> bool {
        !self.policy.authority.has_own_root()
    }

    /// Checks that every replica's chain verifies under `bundle`. Silence is no evidence.
    fn check_unneeded(&self, bundle: &Bundle, host: &str) -> Result<(), Obstacle> {
        let census = self.census.ok_or(Obstacle::NoCensus)?;
        let peers = census.peers.as_ref().map_err(|cause| Obstacle::Known(cause.to_string()))?;
        if !self.served.is_trusted_by(bundle, host, self.now) {
            return Err(Obstacle::Known("this replica still serves under it".into()));
        }
        for peer in peers {
            let name = &peer.name;
            match &peer.answer {
                Answer::Silent(cause) => {
                    return Err(Obstacle::Known(format!(
                        "replica {name} does not answer ({cause})"
                    )));
                }
                Answer::Replica(chain, _)
                    if pki::verify(chain, bundle, host, self.now).is_err() =>
                {
                    return Err(Obstacle::Known(format!("replica {name} still serves under it")));
                }
                Answer::Replica(_, report) if self.follows_issuer() && !report.follows_issuer => {
                    return Err(Obstacle::Known(format!("replica {name} would put it back")));
                }
                // Another tool never serves under our roots.
                Answer::Replica(..) | Answer::Stranger(_) => {}
            }
        }
        Ok(())
    }

    fn is_ours(&self, root: &Certificate) -> bool {
        root.is_root_of(&self.policy.owner) || self.record.is_some_and(|record| record.owns(root))
    }

    /// With a margin, in case an API server's clock is behind.
    fn has_expired(&self, root: &Certificate) -> bool {
        (self.now.checked_sub(BACKDATE)).is_ok_and(|earlier| root.not_after() < earlier)
    }
}
