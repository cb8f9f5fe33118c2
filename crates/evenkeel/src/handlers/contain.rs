//! How a handler's call ends, whatever the handler does.

use std::panic::AssertUnwindSafe;

use evenkeel_runtime::metrics::Outcome;
use futures::FutureExt;
use tokio::time::{Instant, timeout_at};

/// The body of a reply, and how to count it.
pub(crate) struct Reviewed {
    pub reply: Vec<u8>,
    pub outcome: Outcome,
}

/// Why a handler gave no verdict.
#[derive(Debug, thiserror::Error)]
pub(super) enum Fault {
    #[error("the handler panicked: see the webhook's log")]
    Panicked,
    #[error("the handler did not finish within the call's timeout")]
    Late,
}

/// Runs a handler so that a panic or an overrun fails this call and no other.
pub(super) async fn contain<T>(
    deadline: Instant,
    handler: impl Future<Output = T>,
) -> Result<T, Fault> {
    match timeout_at(deadline, AssertUnwindSafe(handler).catch_unwind()).await {
        // A handler that blocks its thread outruns the timer, and its verdict is late all the same.
        Ok(Ok(verdict)) if Instant::now() <= deadline => Ok(verdict),
        Ok(Err(_)) => Err(Fault::Panicked),
        _ => Err(Fault::Late),
    }
}
