//! The rules that turn an inventory into findings.

mod bundle;
mod case;
mod cycle;
mod deadlock;
mod examine;
mod live;
mod needs;
mod order;
mod owners;
mod reach;
mod renamed;
mod workload;

pub use examine::lint;
pub use live::{BundleWrite, Evidence, diagnose};
pub use order::Installer;
