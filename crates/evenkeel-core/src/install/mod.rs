//! What every replica needs from its install, whoever writes the manifests.

pub mod container;
pub mod rbac;
