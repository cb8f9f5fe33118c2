//! What `audit` has found, and what it has not looked at.

use serde::Serialize;

use super::parts::Part;
use super::restart::Restart;

/// The result of one audit.
#[derive(Debug, Clone, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    /// How many pods were compared with a new one, or meet no webhook.
    pub pods_checked: usize,
    /// How many stored objects were put before the validators.
    pub objects_checked: usize,
    /// The pods that lack something.
    pub incomplete: Vec<Incomplete>,
    /// What would now be refused.
    pub refused: Vec<Refused>,
    /// What should have been checked, and could not be.
    pub not_seen: Vec<Gap>,
    /// What no dry run can show.
    pub not_tested: Vec<Gap>,
}

/// Pods of one owner that lack the same.
#[derive(Debug, Clone, Serialize)]
pub struct Incomplete {
    /// Their namespace.
    pub namespace: String,
    /// Their workload, or the pod itself, as `kind/name`.
    pub owner: String,
    /// Their names.
    pub pods: Vec<String>,
    /// What a new pod would get.
    pub lacks: Vec<Part>,
    /// How to get new ones.
    pub restart: Restart,
}

/// A stored object that a validator refuses.
#[derive(Debug, Clone, Serialize)]
pub struct Refused {
    /// Its namespace.
    pub namespace: Option<String>,
    /// As `kind/name`.
    pub object: String,
    /// Which dry run was refused: `update`, `create` or `new-pod`.
    pub write: &'static str,
    /// In the API server's words.
    pub message: String,
}

/// Something that an audit does not vouch for.
#[derive(Debug, Clone, Serialize)]
pub struct Gap {
    /// Why.
    pub reason: String,
    /// What it holds for, or nothing if the reason says that.
    pub objects: Vec<String>,
}

impl Report {
    /// Whether anything was found.
    pub fn has_findings(&self) -> bool {
        !self.incomplete.is_empty() || !self.refused.is_empty()
    }
}

impl Gap {
    /// Adds `object` to the gap in `gaps` that has this `reason`.
    pub fn note(gaps: &mut Vec<Self>, reason: impl Into<String>, object: Option<String>) {
        let reason = reason.into();
        match gaps.iter_mut().rfind(|gap| gap.reason == reason) {
            Some(gap) => gap.objects.extend(object.filter(|it| gap.objects.last() != Some(it))),
            None => gaps.push(Self { reason, objects: Vec::from_iter(object) }),
        }
    }
}
