//! Turns away the calls that this replica could not answer in time, so that it still answers the
//! rest, and its probes.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

use crate::replica::Replica;

const BEAT: Duration = Duration::from_millis(50);

/// A new connection waits its turn about four times before its first reply, and so does a probe.
const LONGEST_WAIT: Duration = Duration::from_millis(250);

/// A late beat with fewer calls than this since the last is not the calls' doing.
const FEWEST_CALLS: u32 = 4;

/// Shows how long a task waits for a thread. Handlers that keep the threads busy are never many at
/// once, so no limit on their number would see the queue behind them.
pub(crate) struct Pulse(Mutex<(Instant, u32)>);

impl Pulse {
    pub fn new() -> Self {
        Self(Mutex::new((Instant::now(), 0)))
    }

    pub async fn keep(replica: Arc<Replica>) {
        loop {
            *replica.pulse.0.lock() = (Instant::now(), 0);
            sleep(BEAT).await;
        }
    }

    /// Whether there is time for one more call.
    pub fn admits(&self) -> bool {
        let (last_beat, calls) = &mut *self.0.lock();
        *calls = calls.saturating_add(1);
        *calls <= FEWEST_CALLS || last_beat.elapsed() < LONGEST_WAIT
    }
}
