//! The kinds of thing that stand in the path of a write.

use std::fmt;

use evenkeel_core::registration::TargetKind;
use evenkeel_objects::Webhook;
use serde::Serialize;

/// What a webhook or a policy does. A write meets the first four in this order.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
#[expect(missing_docs, reason = "named as in Kubernetes")]
pub enum Role {
    MutatingPolicy,
    Mutating,
    ValidatingPolicy,
    Validating,
    Conversion,
}

impl Role {
    pub(crate) fn of(webhook: &Webhook) -> Self {
        match webhook.kind {
            TargetKind::Mutating => Self::Mutating,
            TargetKind::Validating => Self::Validating,
            _ => Self::Conversion,
        }
    }

    /// Whether the API server evaluates it itself, and calls nobody.
    pub fn is_a_policy(self) -> bool {
        matches!(self, Self::MutatingPolicy | Self::ValidatingPolicy)
    }
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
