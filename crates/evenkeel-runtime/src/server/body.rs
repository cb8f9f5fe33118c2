//! Reads request bodies within limits of size, time and total memory.

use std::time::Duration;

use http::StatusCode;
use http_body_util::BodyExt;
use hyper::body::{Body as _, Incoming};
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::Instant;

use crate::reply;
use crate::reply::Unhandled;

/// The start of each body is not counted against the budget, so that ordinary reviews get through
/// while large or stalled ones have used it up.
const UNCOUNTED: usize = 32 << 10;

/// A body that takes longer than this gives up its share of the budget, if that is running out.
const SLOW: Duration = Duration::from_secs(2);

pub(super) struct Bodies {
    limit: usize,
    /// In bytes.
    budget: Semaphore,
}

/// A whole body. It counts against the budget until it is dropped.
pub(super) struct Body<'a> {
    bytes: Vec<u8>,
    counted: Vec<SemaphorePermit<'a>>,
}

impl Body<'_> {
    /// The bytes. Its share of the budget then stands for whatever is made from them.
    pub fn take(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.bytes)
    }
}

impl Bodies {
    /// `limit` is for each, and `budget` for all together.
    pub fn new(limit: usize, budget: usize) -> Self {
        Self { limit, budget: Semaphore::new(budget.min(Semaphore::MAX_PERMITS)) }
    }

    pub async fn read(&self, incoming: Incoming, timeout: Duration) -> Result<Body<'_>, Unhandled> {
        match tokio::time::timeout(timeout, self.collect(incoming)).await {
            Ok(Ok(Some(body))) => Ok(body),
            Ok(Ok(None)) => {
                Err(reply::paced_retry(timeout, "too many large reviews at once").await)
            }
            Ok(Err(refusal)) => Err(refusal),
            Err(_) => {
                Err(reply::refusal(StatusCode::REQUEST_TIMEOUT, "the body did not arrive in time"))
            }
        }
    }

    /// The body, or `None` if the budget is spent.
    async fn collect(&self, mut incoming: Incoming) -> Result<Option<Body<'_>>, Unhandled> {
        let announced = usize::try_from(incoming.size_hint().lower()).unwrap_or(usize::MAX);
        if announced > self.limit {
            return Err(self.too_large());
        }
        let mut body =
            Body { bytes: Vec::with_capacity(announced.min(UNCOUNTED)), counted: Vec::new() };
        let slow_after = Instant::now() + SLOW;
        loop {
            let is_slow = !body.counted.is_empty() && Instant::now() > slow_after;
            if is_slow && self.budget.available_permits() < self.limit {
                return Ok(None);
            }
            let Ok(frame) = tokio::time::timeout(SLOW / 4, incoming.frame()).await else {
                continue;
            };
            let Some(frame) = frame else { break };
            let broken = |error| {
                reply::refusal(StatusCode::BAD_REQUEST, format!("cannot read the body: {error}"))
            };
            let Ok(data) = frame.map_err(broken)?.into_data() else { continue };
            let size = body.bytes.len() + data.len();
            if size > self.limit {
                return Err(self.too_large());
            }
            while size > UNCOUNTED * (body.counted.len() + 1) {
                let Ok(permit) = self.budget.try_acquire_many(UNCOUNTED as u32) else {
                    return Ok(None);
                };
                body.counted.push(permit);
            }
            body.bytes.extend_from_slice(&data);
        }
        Ok(Some(body))
    }

    fn too_large(&self) -> Unhandled {
        let cause = format!(
            "the body is over the limit of {} bytes: raise EVENKEEL_BODY_LIMIT",
            self.limit
        );
        reply::refusal(StatusCode::PAYLOAD_TOO_LARGE, cause)
    }
}
