//! What got in while a webhook was down: pods that lack what a new one would get, and stored objects
//! that would now be refused.

mod parts;
mod report;
mod restart;

pub use parts::{Comparison, Part, PartKind, parts_of};
pub use report::{Gap, Incomplete, Refused, Report};
pub use restart::Restart;
