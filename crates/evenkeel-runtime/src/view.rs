//! What the trust keeper tells the other tasks.

use std::sync::Arc;

use evenkeel_core::registration::{Registered, Slot};
use evenkeel_core::trust::Status;

/// One pass's view of the cluster, published whole so that its parts agree.
#[derive(Debug, Default, PartialEq)]
pub struct TrustView {
    pub status: Status,
    /// What keeps the keeper from doing its job.
    pub problems: Vec<String>,
    pub registered: Arc<Registered>,
    /// Each entry that points at us, once every target is known.
    pub slots: Vec<Slot>,
}
