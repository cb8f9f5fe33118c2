//! The chains that a replica could serve, kept fresh.

use jiff::Timestamp;

use super::issued::Issued;
use super::policy::Policy;
use super::record::Record;
use crate::pki;
use crate::pki::{Bundle, Certificate, Chain, Fingerprint, Root};

/// Outside chains kept besides the served one, in case a bundle goes back to an earlier CA.
const KEPT_OUTSIDE_CHAINS: usize = 3;

/// Names a chain across renewals of its leaf.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Origin {
    /// Signed here, by our own root with this fingerprint.
    Own(Fingerprint),
    /// Another tool's leaf, or one signed here by its CA, with this fingerprint.
    Outside(Fingerprint),
}

/// A chain that could be served.
#[derive(Debug)]
pub(super) struct Held {
    pub origin: Origin,
    pub chain: Chain,
    /// What a bundle needs in order to trust it.
    pub anchors: Bundle,
    renewal: Option<Renewal>,
}

#[derive(Debug)]
struct Renewal {
    signer: Root,
    hosts: Vec<String>,
    due: Timestamp,
}

/// The chains of each kind, newest first.
#[derive(Debug, Default)]
pub(super) struct Keyring {
    pub own: Vec<Held>,
    pub outside: Vec<Held>,
    last_bridge: Option<Bridge>,
}

/// An outside CA that has cross-signed a root of ours.
#[derive(Debug, PartialEq)]
struct Bridge {
    outside: Fingerprint,
    root: Fingerprint,
}

/// What it takes to sign a leaf.
#[derive(Clone, Copy)]
pub(super) struct Order<'a> {
    pub policy: &'a Policy,
    pub hosts: &'a [String],
    pub now: Timestamp,
}

impl Keyring {
    /// Holds a chain under the root of `record`. If the key of the CA being replaced is at hand,
    /// that CA vouches for the root too, so that the chain stays trusted when its CA comes back.
    pub fn hold_own(
        &mut self,
        record: &Record,
        issued: Option<&Issued>,
        order: Order<'_>,
    ) -> Result<(), pki::Error> {
        let origin = Origin::Own(record.id());
        let signer = issued.and_then(|issued| issued.signer.as_ref());
        let bridge = signer.map(|it| Bridge { outside: it.certificate().id(), root: record.id() });
        if self.last_bridge == bridge && self.own.first().is_some_and(|held| held.origin == origin)
        {
            return Ok(());
        }
        let mut bridges: Vec<_> = record.ancestors.iter().map(|a| a.bridge.clone()).collect();
        // Their CA may be unfit to vouch. That loses the shortcut, and must not lose the chain.
        bridges.extend(signer.and_then(|s| s.cross_sign(&order.policy.owner, &record.root).ok()));
        let held = Held::signed(origin, &record.root, bridges, order)?;
        self.own.retain(|held| held.origin != origin);
        self.own.insert(0, held);
        self.last_bridge = bridge;
        Ok(())
    }

    /// Holds another tool's chain, or failing that a leaf signed by its CA.
    pub fn hold_outside(&mut self, issued: &Issued, order: Order<'_>) -> Result<(), pki::Error> {
        let held = match (&issued.chain, &issued.signer) {
            (Some(chain), _) => Held {
                origin: Origin::Outside(chain.leaf().id()),
                chain: chain.clone(),
                anchors: issued.anchors.clone(),
                renewal: None,
            },
            (None, Some(signer)) => {
                let origin = Origin::Outside(signer.certificate().id());
                if self.outside.first().is_some_and(|held| held.origin == origin) {
                    return Ok(());
                }
                // A bundle may hold only the root above an intermediate CA.
                let above = Some(signer.certificate().clone()).filter(|ca| !ca.is_self_issued());
                Held::signed(origin, signer, Vec::from_iter(above), order)?
            }
            (None, None) => return Ok(()),
        };
        self.outside.retain(|other| other.origin != held.origin);
        self.outside.insert(0, held);
        Ok(())
    }

    /// Signs new leaves where the old ones are half spent, lack a name, or date from the future.
    pub fn renew(&mut self, order: Order<'_>) -> Result<(), pki::Error> {
        for held in self.own.iter_mut().chain(&mut self.outside) {
            let Some(renewal) = &held.renewal else { continue };
            let current = (held.chain.leaf().not_before()..renewal.due).contains(&order.now);
            if !current || renewal.hosts != order.hosts {
                let bridges = held.chain.certificates()[1..].to_vec();
                *held = Held::signed(held.origin, &renewal.signer, bridges, order)?;
            }
        }
        Ok(())
    }

    /// Lets go of all but the newest chains and the `served` one. A replica therefore never goes
    /// back to a root that it has left, which is what makes its chain evidence for a removal.
    pub fn prune(&mut self, served: Option<Origin>) {
        for (chains, kept) in [(&mut self.own, 1), (&mut self.outside, KEPT_OUTSIDE_CHAINS)] {
            let mut seen = 0;
            chains.retain(|held| {
                seen += 1;
                seen <= kept || Some(held.origin) == served
            });
        }
    }

    pub fn all(&self) -> impl Iterator<Item = &Held> {
        self.own.iter().chain(&self.outside)
    }

    /// The next time after `now` at which a leaf needs renewal, or starts or ceases to be valid.
    pub fn next_change(&self, now: Timestamp) -> Option<Timestamp> {
        let changes = self.all().flat_map(|held| {
            let leaf = held.chain.leaf();
            let expired = leaf.not_after().checked_add(jiff::SignedDuration::from_secs(1));
            let end = held.renewal.as_ref().map(|renewal| renewal.due);
            [Some(leaf.not_before()), end.or(expired.ok())]
        });
        changes.flatten().filter(|&at| at > now).min()
    }
}

impl Held {
    fn signed(
        origin: Origin,
        signer: &Root,
        bridges: Vec<Certificate>,
        order: Order<'_>,
    ) -> Result<Self, pki::Error> {
        let life = order.policy.lifetimes.leaf;
        let chain = signer.issue(order.hosts, order.now, life)?;
        Ok(Self {
            origin,
            chain: chain.followed_by(bridges),
            anchors: [signer.certificate().clone()].into_iter().collect(),
            renewal: Some(Renewal {
                signer: signer.clone(),
                hosts: order.hosts.to_vec(),
                due: order.now.checked_add(life / 2).unwrap_or(order.now),
            }),
        })
    }

    pub fn is_trusted_by(&self, roots: &[Certificate], host: &str, now: Timestamp) -> bool {
        pki::verify(self.chain.certificates(), roots, host, now).is_ok()
    }
}
