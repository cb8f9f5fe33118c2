//! Backing off from a writer that keeps putting its own certificate in place of ours.
//!
//! Trading writes at full speed would fail about as many calls, and would rebuild a CRD's storage
//! on each one.

use std::time::Duration;

/// Repairs made at once before the other writer counts as a rival.
const FREE_REPAIRS: u32 = 3;
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
const FORGET_AFTER: Duration = Duration::from_secs(600);

/// The fight over one target. Times are uptimes.
#[derive(Debug, Default)]
pub(super) struct Contest {
    repairs: u32,
    last_repair: Duration,
    last_revision: String,
}

impl Contest {
    /// Counts a repair of `revision` made at `now`, or says until when to hold it back.
    pub fn try_repair(&mut self, revision: &str, now: Duration) -> Result<(), Duration> {
        // Nobody has written since the last try, so that one failed and this is no new round.
        if self.repairs > 0 && revision == self.last_revision {
            return Ok(());
        }
        if now.saturating_sub(self.last_repair) > FORGET_AFTER {
            self.repairs = 0;
        }
        if let Some(excess) = self.repairs.checked_sub(FREE_REPAIRS) {
            let pause = Duration::from_secs(1 << excess.min(6)).min(LONGEST_PAUSE);
            if now < self.last_repair + pause {
                return Err(self.last_repair + pause);
            }
        }
        self.repairs = self.repairs.saturating_add(1);
        self.last_repair = now;
        revision.clone_into(&mut self.last_revision);
        Ok(())
    }
}
