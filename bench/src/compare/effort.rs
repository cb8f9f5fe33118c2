//! The size of a run.

use std::time::Duration;

/// How much to run.
#[derive(Clone, Copy)]
pub struct Effort {
    pub rounds: usize,
    /// Of one run of one workload on one server.
    pub span: Duration,
    /// What counts and sizes are divided by.
    pub shrink: usize,
}
