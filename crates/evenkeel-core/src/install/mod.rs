//! What every replica needs from its install, whoever writes the manifests.

pub mod barrier;
pub mod budget;
pub mod bundle_guard;
pub mod container;
pub mod olm_bundle;
mod policy;
pub mod rbac;
pub mod restraint;
pub mod steering;

/// The annotation by which Argo CD orders a sync.
pub const SYNC_WAVE: &str = "argocd.argoproj.io/sync-wave";
