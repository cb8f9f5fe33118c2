//! What a cluster's webhooks and policies do to a write, and what slipped past them: the decisions
//! behind `ls`, `explain` and `audit`. Nothing here does I/O or reads a clock.
//!
//! The command line is the stable interface. This crate is not.

mod again;
mod answer;
pub mod audit;
pub mod explain;
pub mod listing;
mod new_pod;
mod policy;
mod role;
mod scope;

pub use again::to_create_again;
pub use answer::{Answer, Refusal};
pub use new_pod::{copy_of_pod, first_pod_of, is_outdated, pod_of};
pub use policy::Policy;
pub use role::Role;
