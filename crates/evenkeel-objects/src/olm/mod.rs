//! OLM's bundles: a view of a ClusterServiceVersion, and the install that OLM makes of one.

mod csv;
mod install;
mod objections;

pub use csv::{Csv, DEFINITIONS, DEPLOYMENTS, Definition, PERMISSIONS, is_a_csv};
pub use install::{installed, namespace_for};
pub use objections::Objection;
