//! What a replica needs under the Operator Lifecycle Manager, which makes the Service, the
//! certificate and the registrations itself, from a ClusterServiceVersion (CSV).

pub mod barrier;
mod names;
pub mod releases;
pub mod secret;

pub use names::*;
