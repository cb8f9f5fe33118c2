//! The planner's output.

use std::collections::BTreeMap;
use std::time::Duration;

use super::observed::Undeclared;
use super::reason::Reason;
use super::record::Record;
use crate::pki::{Bundle, Certificate, Chain, VerifyError};
use crate::registration::{Slot, TargetId};

/// What a replica should do now.
#[derive(Debug, Clone)]
pub struct Plan {
    /// The chain to present from now on.
    pub serve: Option<Chain>,
    /// Writes, each conditional on the object being as it was read.
    pub actions: Vec<Action>,
    /// What is wrong and cannot be mended by a write.
    pub warnings: Vec<Reason>,
    /// Whether to ask the peers, and plan again with their answers.
    pub wants_census: bool,
    /// When to plan again if nothing changes.
    pub wake_in: Option<Duration>,
    /// Where things stand.
    pub status: Status,
}

/// One write.
#[derive(Debug, Clone)]
pub enum Action {
    /// Creates the root Secret if it was absent, or else updates it.
    WriteSecret {
        /// What it is to hold.
        record: Record,
        /// Why.
        reason: Reason,
    },
    /// Replaces bundles in one target.
    WriteBundles {
        /// The target.
        target: TargetId,
        /// The new bundle of each slot that changes, by the slot's name.
        bundles: BTreeMap<String, Bundle>,
        /// Why.
        reason: Reason,
    },
}

impl Action {
    /// Why it is taken.
    pub fn reason(&self) -> &Reason {
        let (Self::WriteSecret { reason, .. } | Self::WriteBundles { reason, .. }) = self;
        reason
    }
}

/// Where trust stands, for readiness and metrics.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Status {
    /// The leaf being served.
    pub leaf: Option<Certificate>,
    /// The root that signed the leaf, when it is our own.
    pub root: Option<Certificate>,
    /// Whether even an API server that lags trusts the served chain.
    pub safe: bool,
    /// What each target makes of the served chain.
    pub targets: BTreeMap<TargetId, TargetTrust>,
    /// The entries of undeclared registrations that do not trust the served chain.
    pub distrusting: Undeclared,
    /// Where the application has the bundles: each target's entries that have yet to trust the chain.
    pub awaited: BTreeMap<TargetId, Vec<Slot>>,
    /// How far a change of root has come.
    pub phase: Phase,
}

/// What one target makes of the served chain.
#[derive(Debug, Clone, PartialEq)]
pub enum TargetTrust {
    /// Every entry that points at us trusts it.
    Trusting,
    /// An entry does not.
    Distrusting(VerifyError),
    /// The object does not exist.
    Absent,
    /// The object exists, but none of its entries points at us.
    Elsewhere,
    /// The object could not be read, for this reason.
    Unreadable(String),
}

/// How far a change of root has come.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Phase {
    /// Nothing is under way.
    #[default]
    Steady,
    /// Another tool's replicas may still run, so its bundles are left alone.
    Adopting,
    /// The newest root has not yet been in every bundle for the settling time.
    Settling,
    /// A retired root is still in a bundle.
    Retiring,
}
