//! Rewrites a CRD's objects in its storage version, for the command and for the library.
//!
//! It keeps no state. Each write changes nothing or is conditional, and `storedVersions` is trimmed
//! last, so it can be stopped anywhere and run again.

mod check;
mod controller;
mod objects;
mod plan;
mod report;
mod rewrite;

pub use objects::{Objects, Pages};
pub use plan::Migration;
pub use report::{Blocked, Checked, MigrationError, Outcome, Phase, Problems, Progress};
