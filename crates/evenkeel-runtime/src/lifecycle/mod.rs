//! Carries out the decisions on when a replica is Ready, and when it may leave.

pub mod drain;
pub mod forced;
pub mod readiness;
pub mod sole;
pub mod successor;
