//! The planner's input.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;

use super::issued::Issued;
use super::record::Record;
use super::secret::Request;
use crate::peers::Census;
use crate::registration::{Slot, Target, TargetId};

/// The time, by both clocks. Waits go by uptime, so that a clock jump cannot cut one short.
#[derive(Debug, Clone, Copy)]
pub struct Now {
    /// The time by which certificates are judged.
    pub wall: Timestamp,
    /// How long this replica has run.
    pub uptime: Duration,
}

/// What a replica has read.
#[derive(Debug, Clone)]
pub struct Observed {
    /// The root Secret. It must have been read after every target: a root in a bundle is then never
    /// newer than the record, and so one that the record does not list is safe to remove.
    pub secret: Reading<RootSecret>,
    /// The last good certificate issued elsewhere.
    pub issued: Option<Issued>,
    /// Every declared target.
    pub targets: BTreeMap<TargetId, Reading<Target>>,
    /// What points at us and is no target.
    pub undeclared: Undeclared,
    /// The latest round of asking the peers.
    pub census: Option<Census>,
    /// Whether this replica is shutting down.
    pub draining: bool,
}

/// The registrations that point at our Services, and whose bundles are not ours to write.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Undeclared {
    /// Whether the first search for them has yet to end.
    pub is_searching: bool,
    /// Each one's entries that point at us.
    pub found: BTreeMap<TargetId, Vec<Slot>>,
}

impl Observed {
    /// What the root Secret holds, if it was read and is not empty.
    pub fn record(&self) -> Option<&Record> {
        self.secret.present()?.record.as_ref()
    }
}

/// The result of reading one object.
#[derive(Debug, Clone, PartialEq)]
pub enum Reading<T> {
    /// It exists.
    Present(T),
    /// It does not exist.
    Absent,
    /// It could not be read or understood, for this reason. Nothing is written over it.
    Failed(String),
}

impl<T> Reading<T> {
    /// The object, if it was read.
    pub fn present(&self) -> Option<&T> {
        match self {
            Self::Present(object) => Some(object),
            _ => None,
        }
    }

    /// Why it could not be read, if so.
    pub fn failure(&self) -> Option<&str> {
        match self {
            Self::Failed(cause) => Some(cause),
            _ => None,
        }
    }

    /// Interprets the object, if it was read.
    pub fn and_then<U>(self, interpret: impl FnOnce(T) -> Reading<U>) -> Reading<U> {
        match self {
            Self::Present(object) => interpret(object),
            Self::Absent => Reading::Absent,
            Self::Failed(cause) => Reading::Failed(cause),
        }
    }
}

/// The root Secret.
#[derive(Debug, Clone)]
pub struct RootSecret {
    /// Tells a Secret that was emptied from one that was deleted and made again.
    pub uid: String,
    /// Its `resourceVersion`.
    pub revision: String,
    /// What it holds, unless it is empty.
    pub record: Option<Record>,
    /// The rotations that admins have asked for, which may already have been carried out.
    pub requests: Vec<Request>,
}
