//! Turns away the calls that this replica could not answer in time, so that it still answers the
//! rest, and its probes.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep};

use crate::reply;
use crate::reply::Reply;

const BEAT: Duration = Duration::from_millis(50);

/// A new connection waits its turn about four times before its first reply, and so does a probe.
const LONGEST_WAIT: Duration = Duration::from_millis(250);

/// A late beat with fewer calls than this since the last is not the calls' doing.
const FEWEST_CALLS: u32 = 4;

/// A reply that is held back keeps its connection open. With no limit, a flood would reach the
/// limit on those, past which the oldest are cut off with no reply.
const MOST_HELD: usize = 512;

/// Shows how long a task waits for a thread. Calls that keep the threads busy are never many at
/// once, so no limit on their number would see the queue behind them.
pub struct Heartbeat(Mutex<Beat>);

struct Beat {
    at: Instant,
    calls_since: u32,
}

impl Heartbeat {
    pub fn new() -> Self {
        Self(Mutex::new(Beat { at: Instant::now(), calls_since: 0 }))
    }

    pub async fn keep(self: Arc<Self>) {
        loop {
            *self.0.lock() = Beat { at: Instant::now(), calls_since: 0 };
            sleep(BEAT).await;
            backlog_clears().await;
        }
    }

    /// Whether there is time for one more call.
    pub fn admits(&self) -> bool {
        let mut beat = self.0.lock();
        beat.calls_since = beat.calls_since.saturating_add(1);
        beat.calls_since <= FEWEST_CALLS || beat.at.elapsed() < LONGEST_WAIT
    }
}

/// Where the calls that are turned away wait for their retry reply.
pub(super) struct WaitingRoom(Semaphore);

impl WaitingRoom {
    pub fn new() -> Self {
        Self(Semaphore::new(MOST_HELD))
    }

    pub async fn turn_away(&self, timeout: Duration) -> Reply {
        let cause = "this replica is overloaded";
        match self.0.try_acquire() {
            Ok(_seat) => reply::paced_retry(timeout, cause).await,
            Err(_) => reply::retry(cause),
        }
    }
}

/// A task that a timer wakes joins one thread's queue, ahead of all that has overflowed into the
/// shared one. Its own wait would not show that backlog.
async fn backlog_clears() {
    while Handle::current().metrics().global_queue_depth() > 0 {
        tokio::task::yield_now().await;
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::AtomicUsize;
    use std::sync::atomic::Ordering::Relaxed;

    use futures::FutureExt;

    use super::*;

    #[tokio::test(flavor = "multi_thread", worker_threads = 1)]
    async fn a_beat_waits_for_the_tasks_in_the_shared_queue() {
        static DONE: AtomicUsize = AtomicUsize::new(0);
        let (queued, all_queued) = std::sync::mpsc::channel();
        let beat = tokio::spawn(async move {
            all_queued.recv().unwrap();
            backlog_clears().await;
            DONE.load(Relaxed)
        });
        (0..5000).for_each(|_| drop(tokio::spawn(async { DONE.fetch_add(1, Relaxed) })));
        queued.send(()).unwrap();
        // The thread's own queue holds the rest.
        assert!(beat.await.unwrap() >= 5000 - 256);
    }

    #[tokio::test]
    async fn when_the_room_is_full_the_retry_reply_is_not_held_back() {
        let room = WaitingRoom::new();
        let call = || Box::pin(room.turn_away(Duration::from_secs(30)));
        let mut held = Vec::from_iter((0..MOST_HELD).map(|_| call()));
        assert!(held.iter_mut().all(|call| call.now_or_never().is_none()));
        assert_eq!(call().now_or_never().unwrap().headers()["retry-after"], "0");
        held.pop();
        assert!(call().now_or_never().is_none());
    }
}
