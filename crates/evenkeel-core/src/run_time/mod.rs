//! What the library changes in its own registration, besides the bundles.
//!
//! None of it takes a field from the installer, so no apply conflicts with it.

pub mod laptop;
pub mod narrowing;
pub mod phasing;
pub mod plan;
mod write;

pub use write::{disown, unless_changed};
