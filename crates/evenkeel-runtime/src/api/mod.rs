//! What replicas and commands both need on top of kube's client.

mod address;
mod event;
mod request;
mod watch;

pub use address::{Address, collection, target_resource};
pub use event::Notice;
pub use request::{describe, patch_of, within};
pub use watch::watch;
