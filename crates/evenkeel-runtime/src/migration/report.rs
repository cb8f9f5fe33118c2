//! What a migration finds and does.

use std::collections::{BTreeMap, BTreeSet};

use evenkeel_core::text::listed;
use evenkeel_versions::Version;
use serde::Serialize;
use serde_json::Value;

use crate::api::FailedRequest;

/// How many objects and managers are named.
const NAMED: usize = 100;

/// Why a migration cannot go on.
#[derive(Debug, thiserror::Error)]
pub enum MigrationError {
    /// The CRD, an object or the webhook does not allow it.
    #[error("{0}")]
    Unfit(String),
    /// A request failed.
    #[error(transparent)]
    Request(#[from] FailedRequest),
}

impl MigrationError {
    pub(super) fn of_request(action: String, cause: kube::Error) -> Self {
        Self::Request(FailedRequest { action, cause: Box::new(cause) })
    }

    /// Whether the API server could not have an object converted. The message may then quote it.
    pub fn is_of_conversion(&self) -> bool {
        self.to_string().contains("conversion webhook")
    }

    /// Whether the conversion webhook did not answer at all, in the words of Go's HTTP client.
    pub(super) fn is_of_no_answer(&self) -> bool {
        let text = self.to_string();
        text.split_once("conversion webhook")
            .is_some_and(|(_, rest)| rest.contains("failed: Post \""))
    }
}

/// A pass over the objects.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Phase {
    /// Dry runs.
    Checking,
    /// The writes.
    Rewriting,
    /// Looking for clients of the version that is dropped.
    Confirming,
    /// Looking through objects of all kinds for that version.
    Searching,
}

/// Is told how many objects a pass has been through.
pub type Progress<'a> = &'a (dyn Fn(Phase, u64) + Sync);

/// An object that stands in the way.
#[derive(Debug, Clone, Serialize)]
pub struct Blocked {
    /// As `namespace/name`.
    pub object: String,
    /// Why.
    pub cause: String,
}

/// Such objects.
#[derive(Debug, Clone, Default, Serialize)]
pub struct Problems {
    /// How many there are.
    pub count: u64,
    /// The first of them.
    pub first: Vec<Blocked>,
}

/// What the dry runs showed.
#[derive(Debug, Clone, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Checked {
    /// How many objects there are.
    pub objects: u64,
    /// Those that a rewrite would damage, or that cannot be converted. With any, nothing is written.
    pub losses: Problems,
    /// Those whose rewrite would be refused. They are left as they are.
    pub refused: Problems,
    /// The fields that objects would gain, or whose `0`, `false` or `""` would go, with how many.
    pub altered: BTreeMap<String, u64>,
    /// The old versions that are not served, in which nothing can be compared.
    pub unchecked_versions: Vec<String>,
    /// The field managers that have used the version to drop, each with its last change.
    pub writers: BTreeMap<String, String>,
    /// The versions other than the storage version that `managedFields` name, with in how many objects.
    pub managed_versions: BTreeMap<String, u64>,
    /// Whether one of the losses shows only in an old version, and so is no mutating webhook's doing.
    #[serde(skip)]
    pub has_lossy_conversion: bool,
    /// The uids of the objects that are damaged or refused.
    #[serde(skip)]
    pub(super) held_back: BTreeSet<String>,
    /// Each alteration that has been counted, as its path and its object's uid.
    #[serde(skip)]
    counted: BTreeSet<(String, String)>,
}

/// What was done.
#[derive(Debug, Clone, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Outcome {
    /// How many objects are now sure to be in the storage version.
    pub rewritten: u64,
    /// How many had `managedFields` moved.
    pub moved: u64,
    /// The objects that could not be written.
    pub blocked: Problems,
    /// Why `storedVersions` is as it was, if it needed a trim.
    pub not_trimmed: Option<String>,
    /// The field managers that have written the version to drop since the check.
    pub active_writers: Vec<String>,
    /// The admission rules, policies and `ownerReferences` that name only the version to drop.
    pub named_by: Problems,
    /// The kinds in which those could not be looked for, each with why.
    pub not_seen: Vec<String>,
}

impl Problems {
    pub(super) fn add(&mut self, object: String, cause: String) {
        self.count += 1;
        self.first.extend((self.first.len() < NAMED).then_some(Blocked { object, cause }));
    }
}

impl Checked {
    /// An object may show one alteration in several versions.
    pub(super) fn note_alteration(&mut self, path: String, object: &Value) {
        let has_room = self.altered.len() < NAMED || self.altered.contains_key(&path);
        if has_room && self.counted.insert((path.clone(), object["metadata"]["uid"].to_string())) {
            *self.altered.entry(path).or_default() += 1;
        }
    }

    pub(super) fn note_versions(&mut self, object: &Value, storage: &Version) {
        let entries = object["metadata"]["managedFields"].as_array().into_iter().flatten();
        let versions = entries.filter_map(|entry| entry["apiVersion"].as_str()?.rsplit('/').next());
        for version in BTreeSet::from_iter(versions.filter(|it| *it != storage.name)) {
            if self.managed_versions.len() < NAMED || self.managed_versions.contains_key(version) {
                *self.managed_versions.entry(version.into()).or_default() += 1;
            }
        }
    }
}

impl Outcome {
    /// What has kept a migration from finishing, other than clients that still write.
    pub fn problem(&self) -> Option<String> {
        let named = |problems: &Problems| {
            listed(
                problems
                    .first
                    .iter()
                    .map(|Blocked { object, cause }| format!("{object} ({cause})")),
                3,
            )
        };
        if self.blocked.count > 0 {
            Some(format!("cannot write {}", named(&self.blocked)))
        } else if self.named_by.count > 0 {
            Some(format!("the version to drop is named by {}", named(&self.named_by)))
        } else {
            self.not_trimmed.clone()
        }
    }

    /// Whether no object is stored in an old version, and nothing keeps the one to drop from going.
    pub fn is_complete(&self) -> bool {
        self.blocked.count == 0
            && self.not_trimmed.is_none()
            && self.active_writers.is_empty()
            && self.named_by.count == 0
            && self.not_seen.is_empty()
    }
}

/// Notes who made these `managedFields` entries, and the last time for each.
pub(super) fn note_writers<'a>(
    writers: &mut BTreeMap<String, String>,
    entries: impl Iterator<Item = &'a Value>,
) {
    for entry in entries {
        let [manager, time] =
            ["manager", "time"].map(|key| entry[key].as_str().unwrap_or_default());
        if writers.len() < NAMED || writers.contains_key(manager) {
            let last = writers.entry(manager.into()).or_default();
            *last = time.max(last).into();
        }
    }
}
