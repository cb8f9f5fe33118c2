//! What a reading of all the objects of one kind has shown.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use evenkeel_core::text::one_line;
use evenkeel_objects::{Object, Webhook};

use super::probed::{Layer, Probed, Route, Symptom};

/// How many objects and managers are kept by name.
const NAMED: usize = 5;

/// The objects of one kind, as far as they were read.
#[derive(Debug, Clone, Default)]
pub struct Stored {
    /// The CRD's name, or the plural of a built-in kind.
    pub crd: String,
    /// How many there are, if a list has come to its end.
    pub count: Option<u64>,
    /// The lists that failed.
    pub failures: Vec<ListFailure>,
    /// The objects whose `managedFields` name a version, by that version.
    pub managed: BTreeMap<String, Managed>,
    /// The first object whose `ownerReferences` name each kind and version.
    pub owners: BTreeMap<OwnerKind, String>,
}

/// What an owner reference says of its owner's type.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
#[expect(missing_docs, reason = "named as in Kubernetes")]
pub struct OwnerKind {
    pub group: String,
    pub version: String,
    pub kind: String,
}

/// A list that the API server could not finish.
#[derive(Debug, Clone)]
pub struct ListFailure {
    /// The version that was asked for.
    pub version: String,
    /// The API server's error.
    pub message: String,
    /// The first object that it fails on, unless it would fail on any.
    pub culprit: Option<Culprit>,
}

/// An object that cannot be read. Names are `NAMESPACE/NAME`, or just `NAME`.
#[derive(Debug, Clone, PartialEq)]
pub enum Culprit {
    /// Another version shows its name.
    Named(String),
    /// No version does. It comes next after this one.
    After(String),
    /// No version does, and no object comes before it.
    First,
}

/// The objects that have an entry for one version in their `managedFields`.
#[derive(Debug, Clone, Default)]
pub struct Managed {
    /// How many.
    pub count: u64,
    /// The first few.
    pub objects: Vec<String>,
    /// The first few managers of those entries.
    pub managers: BTreeSet<String>,
}

impl Stored {
    /// The one of `all` that is for `crd`.
    pub(crate) fn of<'a>(crd: &Object, all: &'a [Self]) -> Option<&'a Self> {
        all.iter().find(|stored| stored.crd == crd.name())
    }

    /// Takes in one of the `ownerReferences` of `object`.
    pub fn note_owner(&mut self, object: &str, api_version: &str, kind: &str) {
        let Some((group, version)) = api_version.split_once('/') else { return };
        let owner = OwnerKind { group: group.into(), version: version.into(), kind: kind.into() };
        self.owners.entry(owner).or_insert_with(|| object.into());
    }

    /// Takes in one object, with the `apiVersion` and the manager of each of its entries.
    pub fn note<'a>(&mut self, object: &str, entries: impl Iterator<Item = (&'a str, &'a str)>) {
        let mut counted = BTreeSet::new();
        for (api_version, manager) in entries {
            let version = api_version.rsplit('/').next().unwrap_or_default();
            let managed = self.managed.entry(version.into()).or_default();
            if counted.insert(version) {
                managed.count += 1;
                managed.objects.extend((managed.objects.len() < NAMED).then(|| object.into()));
            }
            managed.managers.extend((managed.managers.len() < NAMED).then(|| manager.into()));
        }
    }
}

impl ListFailure {
    /// Whether it was a call to the CRD's webhook that failed.
    pub fn is_of_conversion(&self) -> bool {
        self.message.contains("conversion webhook for")
    }

    /// Whether one object can be to blame. A call that gets no reply says nothing of its object.
    pub fn may_be_of_one_object(&self) -> bool {
        let broken = Layer::explain(&self.message);
        !self.is_of_conversion()
            || broken.symptom == Symptom::Handler
            || (broken.layer == Layer::Review && broken.symptom == Symptom::Plain)
    }

    /// The version in which an object is stored, and which its CRD no longer has.
    pub fn gone_version(&self) -> Option<&str> {
        let (_, rest) = self.message.split_once("from an invalid group/version: ")?;
        rest.split_once('/')?.1.split(|c: char| !c.is_ascii_alphanumeric() && c != '-').next()
    }

    /// What it shows of the CRD's `webhook`.
    pub fn as_probe(&self, webhook: &Webhook) -> Option<Probed> {
        let mut broken = Layer::explain(&one_line(&self.message, 2000));
        if let Some(culprit) = &self.culprit {
            broken.cause =
                format!("a list in {} stops at {culprit}: {}", self.version, broken.cause);
        }
        self.is_of_conversion().then(|| Probed::blank(webhook, Route::ApiServer).ended(Err(broken)))
    }
}

impl Managed {
    /// The objects in words: "a, b and 3 more".
    pub(crate) fn named(&self) -> String {
        match self.count - self.objects.len() as u64 {
            0 => self.objects.join(", "),
            more => format!("{} and {more} more", self.objects.join(", ")),
        }
    }
}

impl fmt::Display for Culprit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Named(name) => write!(f, "the object {name}"),
            Self::After(name) => write!(f, "the object that comes after {name} by name"),
            Self::First => f.write_str("the object that comes first by name"),
        }
    }
}
