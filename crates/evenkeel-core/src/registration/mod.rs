//! How a webhook is registered with the API server. Replicas, manifests and findings all go by this
//! one model.

mod capabilities;
mod entry;
mod kind;
mod registered;
mod selector;
mod target;

pub use capabilities::{CallSet, Capabilities, Served};
pub use entry::{
    BadEntry, ClientConfig, Entry, FailurePolicy, MatchCondition, Placed, Rule, ServiceRef,
    service_host,
};
pub use kind::{KindRow, NotATarget, TargetId, TargetKind};
pub use registered::{Registered, RegisteredPath};
pub use selector::{Labels, Selector};
pub use target::{FIELD_MANAGER, Registration, Slot, Target, bundle_writer};
