//! What evenkeel's commands do to a cluster. Nothing here reads a flag, prints, asks or exits.
//!
//! The command line is the stable interface. This crate is not.

mod api;
pub mod audit;
pub mod certgen;
pub mod conversion;
mod counts;
pub mod cure;
pub mod doctor;
pub mod drill;
mod dry_run;
pub mod explain;
pub mod list;
pub mod load;
pub mod monitor;
pub mod preflight;
pub mod probe;
mod progress;
pub mod rotate;
mod snapshot;
mod stored;

pub use api::client;
pub use progress::{Progress, Tell};
pub use snapshot::{Named, escape};
