//! The real Operator Lifecycle Manager on a node, and bundles for it.

pub mod bundles;
mod manager;
mod tools;

pub use manager::{Olm, SECRET, SERVICE, csv_name};
pub use tools::Tools;
