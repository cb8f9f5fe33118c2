//! The order of an install, for the tools that go by their own.

use evenkeel_core::install::SYNC_WAVE;
use serde_json::Value;

/// A part of the [`Manifests`](crate::Manifests) that can be applied in any order, once the parts
/// before it are in place. Flux needs a `Kustomization` for each.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Stage {
    /// The RBAC, the admission policies, the Service and the webhook configurations.
    Registration,
    /// The CRDs, the pods, and what you added with [`Install::object`](crate::Install::object).
    Operator,
    /// Those of your objects whose kind the CRDs define. They are refused until a pod is Ready.
    CustomResources,
}

impl Stage {
    /// Puts `object` in this stage's sync wave, unless it names one. The operator's is Argo CD's
    /// default, so that its pods never wait for an object of the user's in a later one.
    pub(super) fn mark(self, object: &mut Value) {
        let wave = match self {
            Self::Registration => "-1",
            Self::Operator => return,
            Self::CustomResources => "1",
        };
        let annotations = &mut object["metadata"]["annotations"];
        if annotations.is_null()
            || annotations.as_object().is_some_and(|it| !it.contains_key(SYNC_WAVE))
        {
            annotations[SYNC_WAVE] = wave.into();
        }
    }
}
