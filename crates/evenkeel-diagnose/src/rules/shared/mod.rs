//! What several rules work out in the same way.

pub(super) mod bundles;
pub(super) mod certificates;
pub(super) mod crashes;
pub(super) mod exempt;
pub(super) mod inject;
pub(super) mod pods;
pub(super) mod ports;
pub(super) mod probes;
pub(super) mod rewrites;
pub(super) mod stored;
pub(super) mod uninstall;
pub(super) mod workloads;
