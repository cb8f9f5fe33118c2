//! What replicas and commands both need on top of kube's client.

mod address;
mod event;
mod pager;
mod patient;
mod request;
mod watch;

pub use address::{Address, collection, target_resource};
pub use event::Notice;
pub use pager::Pager;
pub(crate) use patient::patient;
pub use request::{FailedRequest, describe, is_refusal, patch_of, within};
pub use watch::watch;
