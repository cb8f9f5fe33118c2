//! What is in the path of a cluster's writes: one row for each webhook and policy.

mod protection;
mod row;
mod traffic;

pub use protection::{Mode, Protection};
pub use row::{Glance, Listing, Row};
pub use traffic::{Bucket, Traffic};
