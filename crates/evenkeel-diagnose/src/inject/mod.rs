//! Plans `evenkeel inject`: the edits that put the sidecar into an install, or why there are none.

mod access;
mod draft;
mod hazards;
mod mount;
mod options;
mod plan;
mod pod;
mod routing;
mod site;
mod targets;

pub use draft::{Injection, Refusal, Refusals};
pub use options::{Options, PORTS};
pub use plan::plan;
