//! The time that one call has.

use std::time::Duration;

use evenkeel_core::text::parse_duration;
use tokio::time::Instant;

/// The longest that the API server waits for any webhook.
const MAX_TIMEOUT: Duration = Duration::from_secs(30);

/// The time that one call has.
#[derive(Debug, Clone, Copy)]
pub struct TimeLimit {
    /// When it arrived.
    pub begun: Instant,
    /// How long the caller waits.
    pub timeout: Duration,
    /// Whether the caller stated the timeout, as the API server always does.
    pub stated: bool,
}

impl TimeLimit {
    pub(crate) fn starting_now(query: Option<&str>) -> Self {
        let mut parameters = query.unwrap_or_default().split('&');
        let stated = parameters
            .find_map(|parameter| parse_duration(parameter.strip_prefix("timeout=")?).ok());
        let timeout = stated.map_or(MAX_TIMEOUT, |stated| stated.min(MAX_TIMEOUT));
        Self { begun: Instant::now(), timeout, stated: stated.is_some() }
    }

    /// A little early, so that the user reads our reason and not a bare timeout.
    pub fn deadline(self) -> Instant {
        self.begun + self.timeout - (self.timeout / 5).min(Duration::from_millis(500))
    }
}
