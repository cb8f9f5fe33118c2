//! The rules that turn an inventory into findings. Those in `live` need a cluster.

mod bundle;
mod case;
mod conditions;
mod coverage;
mod cycle;
mod deadlock;
mod examine;
mod live;
mod needs;
mod order;
mod pod_rules;
mod reach;
mod renamed;
mod stakes;
mod strangers;
mod timeouts;
mod workload;

pub use deadlock::is_critical;
pub use examine::lint;
pub use live::diagnose;
