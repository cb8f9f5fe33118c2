//! When the calls to one path count as hanging.

use std::time::Duration;

use crate::backoff::doubled;

/// One or two can be the doing of an odd object.
const TIMEOUTS_IN_A_ROW: u32 = 3;

/// A replica that has stepped back gets no calls to prove itself with, so it is given the benefit of
/// the doubt after this long, and after twice as long each time that was wrong.
const FIRST_PAUSE: Duration = Duration::from_secs(10);
const LONGEST_PAUSE: Duration = Duration::from_secs(300);

/// The timeouts since the last call that ended in time. Times are uptimes.
#[derive(Debug, Default)]
pub struct Hang {
    timeouts: u32,
    pauses: u32,
    until: Option<Duration>,
}

impl Hang {
    /// Notes how a call ended, and says whether that changes [`until`](Self::until).
    pub fn record(&mut self, timed_out: bool, now: Duration) -> bool {
        if !timed_out {
            return std::mem::take(self).until.is_some();
        }
        self.timeouts = self.timeouts.saturating_add(1);
        if self.timeouts < TIMEOUTS_IN_A_ROW {
            return false;
        }
        if self.until.is_none_or(|until| until <= now) {
            self.pauses = self.pauses.saturating_add(1);
        }
        self.until = Some(now + doubled(FIRST_PAUSE, self.pauses, LONGEST_PAUSE));
        true
    }

    /// Until when the path counts as hanging, if no call shows otherwise.
    pub fn until(&self) -> Option<Duration> {
        self.until
    }
}

#[test]
fn a_hang_takes_three_timeouts_in_a_row_and_lasts_longer_each_time() {
    let mut hang = Hang::default();
    let mut after = |timed_out, second| {
        hang.record(timed_out, Duration::from_secs(second));
        hang.until().map(|until| until.as_secs())
    };
    assert_eq!([true, true, false, true, true].map(|timed_out| after(timed_out, 0)), [None; 5]);
    assert_eq!([after(true, 1), after(true, 2), after(true, 30)], [Some(11), Some(12), Some(50)]);
    assert_eq!(after(false, 31), None);
}
