//! A CRD's structural schema, and what the API server does to an object by it.

mod check;
mod coerce;
mod node;
mod rule;
mod typed;

pub use check::Violation;
pub(crate) use node::RESOURCE_FIELDS;
pub use node::Schema;
pub(crate) use rule::{Rule, compile};
