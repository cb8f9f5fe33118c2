//! Values that several commands take.

use std::time::Duration;

use anyhow::{Result, ensure};
use evenkeel_core::text::parse_duration;

const LONGEST_DURATION: Duration = Duration::from_secs(7 * 24 * 3600);

/// Reads a flag's duration, within a bound that no clock arithmetic can overflow.
pub(crate) fn duration(text: &str) -> Result<Duration> {
    let duration = parse_duration(text)?;
    ensure!(
        !duration.is_zero() && duration <= LONGEST_DURATION,
        "expected more than 0s, and at most 7d"
    );
    Ok(duration)
}
