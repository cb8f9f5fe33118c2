//! One line for a call that ends in a retry or a 5xx, and no flood when they all do.

use std::collections::HashMap;
use std::time::Duration;

use evenkeel_core::text::one_line;
use parking_lot::Mutex;
use tokio::time::Instant;

const ONE_LINE_IN: Duration = Duration::from_secs(10);

/// By registered path. Anyone can make up another, so all of those share one entry.
#[derive(Default)]
pub(super) struct FailureLog(Mutex<HashMap<Option<String>, LastLine>>);

struct LastLine {
    at: Instant,
    failures_since: u64,
}

impl FailureLog {
    pub fn record(&self, path: &str, is_registered: bool, status: u16, cause: &str) {
        if let Some(unlogged) = self.turn(is_registered.then(|| path.into()), Instant::now()) {
            let (path, cause) = (one_line(path, 200), one_line(cause, 500));
            tracing::warn!(%path, status, unlogged, %cause, "a call got no verdict");
        }
    }

    /// How many failures have gone unlogged before this one, if it is to be logged.
    fn turn(&self, path: Option<String>, now: Instant) -> Option<u64> {
        let mut lines = self.0.lock();
        if let Some(last) = lines.get_mut(&path).filter(|last| now < last.at + ONE_LINE_IN) {
            last.failures_since += 1;
            return None;
        }
        let last = lines.insert(path, LastLine { at: now, failures_since: 0 });
        Some(last.map_or(0, |last| last.failures_since))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_path_gets_a_line_in_ten_seconds_which_counts_those_left_out() {
        let (log, begun) = (FailureLog::default(), Instant::now());
        let turn =
            |path: &str, second| log.turn(Some(path.into()), begun + Duration::from_secs(second));
        let turns = [("/a", 0), ("/a", 1), ("/b", 2), ("/a", 9), ("/a", 10), ("/a", 11)];
        let expected = [Some(0), None, Some(0), None, Some(2), None];
        assert_eq!(turns.map(|(path, second)| turn(path, second)), expected);
    }
}
