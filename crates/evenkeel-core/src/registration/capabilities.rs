//! What a replica can answer.

use std::collections::BTreeSet;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::entry::Entry;
use super::kind::{TargetId, TargetKind};
use crate::text::one_line;

/// What a backend can answer.
#[derive(Debug, Clone, Default)]
pub struct Capabilities {
    /// The webhooks that it knows by name.
    pub webhooks: Vec<Served>,
    /// Whether it takes a call at any other path too, and so cannot tell which are registered amiss.
    pub takes_any_path: bool,
}

/// A webhook that a backend serves.
#[derive(Debug, Clone)]
pub struct Served {
    /// Its name. A conversion has the CRD's.
    pub name: String,
    /// The kind of object that registers it.
    pub kind: TargetKind,
    /// Its URL path.
    pub path: String,
    /// The versions that a conversion converts between.
    pub versions: Vec<String>,
    /// Whether it is a fault if no rule sends it anything.
    pub needs_rules: bool,
    /// Whether it admits a request that it cannot judge.
    pub fails_open: bool,
}

/// A set of calls that the API server can make.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct CallSet {
    /// URL paths.
    pub paths: BTreeSet<String>,
    /// CRD versions, each as `CRD_NAME/VERSION`.
    pub versions: BTreeSet<String>,
}

/// One of the calls in a [`CallSet`].
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum CallId {
    /// To this URL path.
    Path(String),
    /// For a conversion from or to this version, as `CRD_NAME/VERSION`.
    Version(String),
}

impl fmt::Display for CallId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Path(path) => write!(f, "the path {}", one_line(path, 200)),
            Self::Version(version) => write!(f, "the version {version}"),
        }
    }
}

impl FromIterator<CallId> for CallSet {
    fn from_iter<I: IntoIterator<Item = CallId>>(calls: I) -> Self {
        let mut set = Self::default();
        for call in calls {
            match call {
                CallId::Path(path) => set.paths.insert(path),
                CallId::Version(version) => set.versions.insert(version),
            };
        }
        set
    }
}

impl CallSet {
    /// Each of its calls.
    pub fn iter(&self) -> impl Iterator<Item = CallId> {
        let paths = self.paths.iter().cloned().map(CallId::Path);
        paths.chain(self.versions.iter().cloned().map(CallId::Version))
    }

    /// Whether it holds no call.
    pub fn is_empty(&self) -> bool {
        self.paths.is_empty() && self.versions.is_empty()
    }

    /// Whether it holds `call`.
    pub fn contains(&self, call: &CallId) -> bool {
        match call {
            CallId::Path(path) => self.paths.contains(path),
            CallId::Version(version) => self.versions.contains(version),
        }
    }

    /// Its calls that are not in `other`.
    #[must_use]
    pub fn without(&self, other: &Self) -> Self {
        self.iter().filter(|call| !other.contains(call)).collect()
    }

    /// Whether this holds all of `other`.
    pub fn covers(&self, other: &Self) -> bool {
        self.paths.is_superset(&other.paths) && self.versions.is_superset(&other.versions)
    }
}

impl Served {
    /// The admission webhook that is registered as `entry`.
    pub fn admission(entry: &Entry, kind: TargetKind, path: &str, needs_rules: bool) -> Self {
        let (name, fails_open) = (entry.name.clone(), entry.fails_open());
        Self { name, kind, path: path.into(), versions: Vec::new(), needs_rules, fails_open }
    }
}

impl Capabilities {
    /// Every call that its webhooks answer.
    pub fn calls(&self) -> CallSet {
        let mut calls = CallSet::default();
        for Served { name, path, versions, .. } in &self.webhooks {
            calls.paths.insert(path.clone());
            calls.versions.extend(versions.iter().map(|version| format!("{name}/{version}")));
        }
        calls
    }

    /// Whether `target` is a CRD with one version. It has no conversion to register, and is
    /// watched in case it gains one.
    pub fn needs_no_entry(&self, target: &TargetId) -> bool {
        let mut of_kind = self.webhooks.iter().filter(|served| served.kind == target.kind);
        of_kind.any(|served| served.name == target.name && served.versions.len() == 1)
    }

    pub(super) fn serves(&self, name: &str, path: &str) -> bool {
        self.webhooks.iter().any(|served| served.name == name && served.path == path)
    }
}
