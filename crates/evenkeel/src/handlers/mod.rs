//! The user's handlers, and the protocol around them.

mod admission;
mod conversion;
pub(crate) mod guard;
mod hook;
mod hub;
mod request;

use std::panic::AssertUnwindSafe;

use futures::FutureExt;
use tokio::time::{Instant, timeout_at};

pub(crate) use admission::Admission;
pub use conversion::Conversion;
pub(crate) use conversion::Refusal;
pub use hook::Hook;
pub use hub::Hub;
pub use request::Request;

const PANICKED: &str = "the handler panicked: see the webhook's log";

/// How a call ended, for metrics.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Outcome {
    Allowed,
    Denied,
    Converted,
    Failed,
    Retried,
}

/// Runs a handler so that a panic or an overrun fails this call and no other.
async fn contain<T>(
    deadline: Instant,
    handler: impl Future<Output = T>,
) -> Result<T, &'static str> {
    match timeout_at(deadline, AssertUnwindSafe(handler).catch_unwind()).await {
        // A handler that blocks its thread outruns the timer, and its verdict is late all the same.
        Ok(Ok(verdict)) if Instant::now() <= deadline => Ok(verdict),
        Ok(Err(_)) => Err(PANICKED),
        _ => Err("the handler did not finish within the call's timeout"),
    }
}
