//! A CRD's versions: what their schemas allow, objects that fit them, and what a conversion between
//! them loses. Nothing here does I/O or reads a clock.
//!
//! Programs should depend on the `evenkeel` crate. This one is shared between evenkeel's own crates,
//! and is not a stable interface.

mod conditions;
mod converter;
mod definition;
mod diff;
mod example;
mod fields;
mod generate;
pub mod kept;
mod members;
pub mod ownership;
mod pointer;
pub mod removal;
mod schema;
mod trips;

pub use conditions::conditions_hold;
pub use converter::{Converter, Converting, Failure, Unchanged};
pub use definition::{BadDefinition, Definition, Version};
pub use diff::{Change, Difference, differences, every_difference, is_waived, quantity};
pub use example::Example;
pub use generate::{Generator, Missed, placeholder};
pub use schema::{Schema, Violation};
pub use trips::{Finding, Kind, Origin, RoundTrips, Unreachable};
