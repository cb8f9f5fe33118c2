//! The planner's input.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::Value;

use super::secret::Request;
use super::{Issued, Record};
use crate::peers::Census;
use crate::pki::Bundle;
use crate::text::one_line;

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
    /// The latest round of asking the peers.
    pub census: Option<Census>,
    /// Whether this replica is shutting down.
    pub draining: bool,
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
}

/// The root Secret.
#[derive(Debug, Clone)]
pub struct RootSecret {
    /// Tells a Secret that was emptied from one that was deleted and made again.
    pub uid: String,
    /// What it holds, unless it is empty.
    pub record: Option<Record>,
    /// The rotations that admins have asked for, which may already have been carried out.
    pub requests: Vec<Request>,
}

/// The kinds of object that hold a `caBundle`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum TargetKind {
    /// A `MutatingWebhookConfiguration`.
    Mutating,
    /// A `ValidatingWebhookConfiguration`.
    Validating,
    /// A `CustomResourceDefinition`.
    Crd,
}

impl TargetKind {
    /// Every kind.
    pub const ALL: [Self; 3] = [Self::Mutating, Self::Validating, Self::Crd];

    /// The type of the webhooks in such an object.
    pub fn webhook_type(self) -> &'static str {
        match self {
            Self::Mutating => "mutating",
            Self::Validating => "validating",
            Self::Crd => "conversion",
        }
    }

    /// The kind's resource, as RBAC names it.
    pub fn resource(self) -> String {
        format!("{}s", self.api().1.to_lowercase())
    }

    /// The API group, and the kind's name.
    pub fn api(self) -> (&'static str, &'static str) {
        match self {
            Self::Mutating => ("admissionregistration.k8s.io", "MutatingWebhookConfiguration"),
            Self::Validating => ("admissionregistration.k8s.io", "ValidatingWebhookConfiguration"),
            Self::Crd => ("apiextensions.k8s.io", "CustomResourceDefinition"),
        }
    }
}

/// The last field manager, other than `except`, to own a `caBundle` in `object`.
pub fn bundle_writer(object: &Value, except: &str) -> Option<String> {
    let owners = object["metadata"]["managedFields"].as_array()?.iter();
    let owners = owners.filter(|owner| {
        owner["manager"] != except && owner["fieldsV1"].to_string().contains("\"f:caBundle\"")
    });
    Some(one_line(owners.max_by_key(|owner| owner["time"].as_str())?["manager"].as_str()?, 128))
}

/// Names an object that holds a `caBundle`.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TargetId {
    /// Its kind.
    pub kind: TargetKind,
    /// Its name.
    pub name: String,
}

impl fmt::Display for TargetId {
    /// As kubectl takes it.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.kind.api().1.to_lowercase(), self.name)
    }
}

/// The part of a target that points at us.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Target {
    /// Its `resourceVersion`.
    pub revision: String,
    /// Its entries that point at our Service or URL.
    pub slots: Vec<Slot>,
    /// The field manager that last wrote a bundle in it, unless that was us.
    pub rival: Option<String>,
}

/// One `clientConfig` that points at us.
#[derive(Debug, Clone, PartialEq)]
pub struct Slot {
    /// The webhook's name, unique in its target.
    pub name: String,
    /// The name that the API server checks the certificate for.
    pub host: String,
    /// Its `caBundle`.
    pub bundle: Bundle,
}
