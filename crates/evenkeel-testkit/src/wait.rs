//! Waiting on conditions, not on time.

use std::time::Duration;

use anyhow::Result;
use tokio::time::{Instant, sleep, timeout};

/// How long any wait lasts before it fails. Only a broken run gets this far.
pub const PATIENCE: Duration = Duration::from_secs(90);

/// Calls `attempt` until it succeeds. After 90 s, fails with `what` it waited for and its last error.
pub async fn until<T, F>(what: &str, mut attempt: impl FnMut() -> F) -> Result<T>
where
    F: Future<Output = Result<T>>,
{
    let deadline = Instant::now() + PATIENCE;
    loop {
        match timeout(PATIENCE, attempt()).await.unwrap_or_else(|hung| Err(hung.into())) {
            Ok(value) => return Ok(value),
            Err(error) if Instant::now() > deadline => {
                return Err(error.context(format!("gave up waiting until {what}")));
            }
            Err(_) => sleep(Duration::from_millis(50)).await,
        }
    }
}
