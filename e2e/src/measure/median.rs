//! The figure that stands for several rounds.

use std::time::Duration;

/// Leaves `times` sorted.
pub(super) fn median(times: &mut [Duration]) -> Duration {
    times.sort();
    times[times.len() / 2]
}
