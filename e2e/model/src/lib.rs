//! Random clients of a CRD with three versions, and a plain model of what they have written.
//!
//! One [`sequence`] runs against any [`Server`]: a real API server, or [`InMemory`], which is quick
//! enough for a hundred thousand. It is a crate of its own so that it can be optimised in a test build.

mod applier;
mod edits;
mod forgery;
mod in_memory;
mod sequence;
mod server;
mod types;

pub use in_memory::InMemory;
pub use sequence::sequence;
pub use server::{Dropped, Server};
pub use types::{Version, webhooks};
