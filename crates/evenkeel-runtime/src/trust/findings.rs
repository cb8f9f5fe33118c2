//! What a search of the cluster for registrations that point at our Services has come to.

use std::collections::{BTreeMap, BTreeSet};

use evenkeel_core::registration::{Registration, TargetId};
use evenkeel_core::trust::Undeclared;
use kube::api::ObjectMeta;
use serde_json::json;

#[derive(Clone, Default)]
pub struct Findings {
    pub is_searching: bool,
    /// Those that are to be targets.
    pub discovered: BTreeSet<TargetId>,
    /// Those that should have been, and are only read.
    pub undeclared: BTreeMap<TargetId, Registration>,
    pub problems: Vec<String>,
}

impl Findings {
    pub(super) fn for_planner(&self) -> Undeclared {
        let slots = self.undeclared.iter().map(|(id, it)| (id.clone(), it.target.slots.clone()));
        Undeclared { is_searching: self.is_searching, found: slots.collect() }
    }
}

/// Spares a search the body of every CRD that has no conversion.
pub(super) fn may_call_a_webhook(metadata: &ObjectMeta) -> bool {
    let owners = metadata.managed_fields.as_deref().unwrap_or_default();
    owners.is_empty() || json!(owners).to_string().contains("\"f:clientConfig\"")
}
