//! A CRD's structural schema, and what the API server does to an object by it.

#[cfg(feature = "cel")]
mod check;
mod coerce;
mod gaps;
mod node;
#[cfg(feature = "cel")]
mod rule;
#[cfg(feature = "cel")]
mod typed;

pub(crate) use node::RESOURCE_FIELDS;
pub use node::Schema;
#[cfg(feature = "cel")]
pub(crate) use {check::Violation, rule::Rule, rule::compile};
