//! How a webhook is registered with the API server. Replicas, manifests and findings all go by this
//! one model.

mod capabilities;
mod entry;
mod kind;
mod marks;
mod registered;
mod selector;
mod target;

pub use capabilities::{CallId, CallSet, Capabilities, Served};
pub use entry::{
    BadEntry, ClientConfig, Entry, FailurePolicy, MatchCondition, Placed, Rule, ServiceRef,
    operations_on, service_host,
};
pub use kind::{KindRow, NotATarget, TargetId, TargetKind};
pub use marks::{
    LAPTOP_MARK, NARROWING_CONDITION, NOT_OWN_INSTALL, NOT_OWN_REPAIR, PHASE_IN_ANNOTATION,
};
pub use registered::{Harmless, Registered, RegisteredPath, Requests, Reviews};
pub use selector::{Labels, Selector};
pub use target::{
    Crd, FIELD_MANAGER, Registration, Slot, Target, WAIVE_ANNOTATION, bundle_writer, waivers,
};
