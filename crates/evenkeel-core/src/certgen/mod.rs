//! What `evenkeel certgen` decides: whether a Secret's certificate will do, and what a target becomes.

mod secret;
mod target;

pub use secret::{BadHosts, Condition, Hosts, Issued, Stored};
pub use target::{replace_bundles, widen_bundles};
