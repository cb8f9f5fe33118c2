//! Rewrites a CRD's objects in its storage version, for the command, the library and the chart.
//!
//! It keeps no state. Each write is conditional, and `storedVersions` is trimmed
//! last, so it can be stopped anywhere and run again.

mod check;
mod forecast;
mod objects;
mod plan;
mod references;
mod report;
mod rewrite;

pub use objects::{Objects, Pages};
pub use plan::Migration;
pub use references::ADMISSION_GROUP;
pub use report::{Blocked, Checked, MigrationError, Outcome, Phase, Problems, Progress};
