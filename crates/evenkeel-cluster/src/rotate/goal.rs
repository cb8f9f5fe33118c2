//! How far a rotation has come.

use evenkeel_core::pki::{Bundle, Certificate};
use evenkeel_core::registration::TargetId;
use evenkeel_core::trust::Record;
use jiff::Timestamp;

/// What was asked for.
pub(super) struct Goal {
    pub old: Certificate,
    pub revoke: bool,
}

impl Goal {
    /// What is left to wait for. `bundles` are those that hold a root of this Secret.
    pub fn unmet(
        &self,
        record: &Record,
        bundles: &[(TargetId, Bundle)],
        now: Timestamp,
    ) -> Vec<String> {
        let root = record.root.certificate();
        let unrevoked = record.ancestors.iter().any(|a| a.root == self.old && !a.revoked);
        if *root == self.old || (self.revoke && unrevoked) {
            return vec!["a replica to make the new root: is one running?".into()];
        }
        // Replicas write no bundle just to remove an expired root.
        let retired = |other: &Certificate| {
            (*other == self.old || record.owns(other))
                && other.not_after() >= now
                && !record.trusted_roots().any(|trusted| trusted == other)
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
        reasons
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use evenkeel_core::registration::TargetKind;
    use evenkeel_core::trust::{Authority, Lifetimes, Policy};

    use super::*;

    #[test]
    fn a_revoked_root_is_waited_for_until_it_expires() {
        let lifetimes = Lifetimes::default();
        let now = Timestamp::UNIX_EPOCH;
        let policy = Policy {
            owner: "ns/root".into(),
            service_hosts: Vec::new(),
            authority: Authority::Own,
            lifetimes,
        };
        let old = Record::first(&policy, now).unwrap();
        let mut new = old.successor(&policy, now, true).unwrap();
        new.settled = Some(new.id());
        let goal = Goal { old: old.root.certificate().clone(), revoke: true };
        let bundles = [(
            TargetId { kind: TargetKind::Crd, name: "crd".into() },
            new.roots().cloned().collect(),
        )];
        assert!(!goal.unmet(&new, &bundles, now).is_empty());
        let expired = now + lifetimes.root + Duration::from_secs(1);
        assert!(goal.unmet(&new, &bundles, expired).is_empty());
    }
}
