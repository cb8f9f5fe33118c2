//! What the root Secret holds: the root, and the line of roots that it descends from.

use std::collections::BTreeSet;
use std::time::Duration;

use jiff::Timestamp;

use super::policy::Policy;
use crate::pki;
use crate::pki::{BACKDATE, Certificate, Fingerprint, Root};

/// Settled ancestors are kept this deep. One would do, but the second costs a few hundred bytes
/// and covers an API server that is cut off for longer than the settling time.
const KEPT_ANCESTORS: usize = 2;

/// The bound on ancestors, and so on chains, when rotations come faster than they settle.
const MAX_ANCESTORS: usize = 4;

/// The root and its ancestry.
#[derive(Debug, Clone)]
pub struct Record {
    /// The root that signs new leaves.
    pub root: Root,
    /// Earlier roots, newest first.
    pub ancestors: Vec<Ancestor>,
    /// The newest of these roots that every target has held for the settling time.
    pub settled: Option<Fingerprint>,
    /// The Secrets, as `namespace/name`, that this one was copied from. Their roots are ours to
    /// remove, also once they are no longer among the ancestors.
    pub former_owners: BTreeSet<String>,
}

/// An earlier root. Its key is gone.
#[derive(Debug, Clone, PartialEq)]
pub struct Ancestor {
    /// Its certificate.
    pub root: Certificate,
    /// Its successor, cross-signed by it.
    pub bridge: Certificate,
    /// Whether it is to leave the bundles.
    pub revoked: bool,
}

impl Record {
    /// A root with no past.
    pub fn first(policy: &Policy, now: Timestamp) -> Result<Self, pki::Error> {
        Ok(Self {
            root: Root::generate(&policy.owner, now, policy.lifetimes.root)?,
            ancestors: Vec::new(),
            settled: None,
            former_owners: BTreeSet::new(),
        })
    }

    /// A root that takes this one's place, and that this one does not vouch for.
    pub(super) fn replacement(&self, policy: &Policy, now: Timestamp) -> Result<Self, pki::Error> {
        let former = self.owners().filter(|owner| *owner != policy.owner);
        Ok(Self { former_owners: former.map(String::from).collect(), ..Self::first(policy, now)? })
    }

    /// The record after a rotation.
    pub fn successor(
        &self,
        policy: &Policy,
        now: Timestamp,
        revoke: bool,
    ) -> Result<Self, pki::Error> {
        let mut next = self.replacement(policy, now)?;
        let parent = Ancestor {
            root: self.root.certificate().clone(),
            bridge: self.root.cross_sign(&policy.owner, &next.root)?,
            revoked: false,
        };
        let depth = (self.unsettled_roots() + 1).clamp(KEPT_ANCESTORS, MAX_ANCESTORS);
        next.ancestors = std::iter::once(parent)
            .chain(self.ancestors.iter().cloned())
            .take(depth)
            .take_while(|ancestor| ancestor.root.not_after() >= now)
            .map(|ancestor| Ancestor { revoked: ancestor.revoked || revoke, ..ancestor })
            .collect();
        next.settled = self.settled.filter(|&id| next.roots().any(|root| root.id() == id));
        Ok(next)
    }

    /// The current root's fingerprint.
    pub fn id(&self) -> Fingerprint {
        self.root.certificate().id()
    }

    /// Whether the current root has settled.
    pub fn is_settled(&self) -> bool {
        self.settled == Some(self.id())
    }

    /// The root, then its ancestors.
    pub fn roots(&self) -> impl Iterator<Item = &Certificate> {
        let ancestors = self.ancestors.iter().map(|ancestor| &ancestor.root);
        std::iter::once(self.root.certificate()).chain(ancestors)
    }

    /// Whether `root` was made for this Secret, under any name that it has had.
    pub fn owns(&self, root: &Certificate) -> bool {
        self.owners().any(|owner| root.is_root_of(owner))
    }

    /// The roots that belong in a bundle. A revoked one does until a newer one has settled, for
    /// until then a replica may not have heard of the newer one.
    pub fn trusted_roots(&self) -> impl Iterator<Item = &Certificate> {
        let ancestors = self.ancestors.iter().enumerate();
        let wanted = ancestors.filter(|(at, a)| !a.revoked || *at < self.unsettled_roots());
        std::iter::once(self.root.certificate()).chain(wanted.map(|(_, a)| &a.root))
    }

    pub(super) fn settled_root(&self) -> Option<&Certificate> {
        self.roots().nth(self.unsettled_roots())
    }

    /// Whether another rotation would still leave a bridge back to the last settled root.
    pub(super) fn has_room_to_rotate(&self) -> bool {
        self.unsettled_roots() < MAX_ANCESTORS
    }

    /// When a third of the root's lifetime is left.
    pub(super) fn rotation_due(&self) -> Timestamp {
        let root = self.root.certificate();
        let validity = root.not_after().duration_since(root.not_before());
        let life: Duration = validity.unsigned_abs().saturating_sub(BACKDATE);
        (root.not_after().checked_sub(life / 3)).unwrap_or(root.not_after())
    }

    fn owners(&self) -> impl Iterator<Item = &str> {
        let former = self.former_owners.iter().map(String::as_str);
        self.roots().filter_map(Certificate::owner).chain(former)
    }

    fn unsettled_roots(&self) -> usize {
        let unsettled = |root: &&Certificate| Some(root.id()) != self.settled;
        self.roots().take_while(unsettled).count()
    }
}
