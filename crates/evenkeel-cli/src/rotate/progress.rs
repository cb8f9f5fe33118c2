//! How far a rotation has come.

use evenkeel_core::pki::{Bundle, Certificate};
use evenkeel_core::trust::{Record, TargetId};

/// What was asked for.
pub(super) struct Goal {
    pub old: Certificate,
    pub revoke: bool,
    /// The Secret, as `namespace/name`.
    pub owner: String,
}

#[derive(Debug, PartialEq)]
pub(super) enum Stage {
    Done,
    /// Each reason completes the words "waiting for".
    Waiting(Vec<String>),
}

impl Goal {
    /// `bundles` are those that hold a root of this Secret.
    pub fn stage(&self, record: &Record, bundles: &[(TargetId, Bundle)]) -> Stage {
        let root = record.root.certificate();
        let unrevoked = record.ancestors.iter().any(|a| a.root == self.old && !a.revoked);
        if *root == self.old || (self.revoke && unrevoked) {
            return Stage::Waiting(vec!["a replica to make the new root: is one running?".into()]);
        }
        let retired = |other: &Certificate| {
            other.is_root_of(&self.owner) && !record.trusted_roots().any(|trusted| trusted == other)
        };
        let mut reasons = Vec::new();
        for (target, bundle) in bundles {
            if !bundle.contains(root) {
                reasons.push(format!("{target} to get the new root"));
            } else if self.revoke && record.is_settled() && bundle.iter().any(retired) {
                reasons.push(format!("{target} to lose the revoked root"));
            }
        }
        reasons.dedup();
        if reasons.is_empty() && !record.is_settled() {
            reasons.push("the new root to settle in every target".into());
        }
        if reasons.is_empty() { Stage::Done } else { Stage::Waiting(reasons) }
    }
}
