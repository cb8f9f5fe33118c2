//! A CRD's versions: what their schemas allow, objects that fit them, and what a conversion between
//! them loses. Nothing here does I/O or reads a clock.
//!
//! Programs should depend on the `evenkeel` crate. This one is shared between evenkeel's own crates,
//! and is not a stable interface.

// Without the feature `cel` nothing can validate an object, so the helpers of what does are idle.
#![cfg_attr(not(feature = "cel"), allow(dead_code))]

#[cfg(feature = "cel")]
mod conditions;
mod converter;
mod definition;
mod diff;
#[cfg(feature = "cel")]
mod example;
mod fields;
#[cfg(feature = "cel")]
mod generate;
pub mod kept;
mod members;
pub mod ownership;
mod placeholder;
mod pointer;
pub mod removal;
mod schema;
mod text;
#[cfg(feature = "cel")]
mod trips;

#[cfg(feature = "cel")]
pub use conditions::{Evaluation, conditions_hold, evaluate};
pub use converter::{Converter, Converting, Failure, Unchanged};
pub use definition::{BadDefinition, Definition, Version};
pub use diff::{Change, Difference, differences, every_difference, is_waived, quantity};
#[cfg(feature = "cel")]
pub use example::Example;
#[cfg(feature = "cel")]
pub use generate::{Generator, Missed};
pub use schema::Schema;
#[cfg(feature = "cel")]
pub use trips::{Finding, Kind, Origin, RoundTrips, Unreachable};
