//! Turns away the calls that this replica could not answer in time, so that it still answers the
//! rest, and its probes.

use std::future::poll_fn;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::{Notify, Semaphore};
use tokio::time::{Instant, sleep};

use crate::reply;
use crate::reply::Reply;

const BEAT: Duration = Duration::from_millis(50);

/// A new connection waits its turn about four times before its first reply, and so does a probe.
const LONGEST_WAIT: Duration = Duration::from_millis(250);

/// A late beat with fewer calls than this since the last is not the calls' doing.
const FEWEST_CALLS: u32 = 4;

/// Nor is one while they take less than one part in so many of a thread's time. The runtime is the
/// user's, and turning calls away would do nothing for a controller that keeps it busy.
const LEAST_SHARE: u32 = 4;

/// A call that takes less does not count, since its retry would cost as much in a handshake.
const QUICK: Duration = Duration::from_micros(500);

/// A CPU limit halts the process for most of each 100 ms, and the call that is running then seems
/// to take this long or longer.
const SHORTEST_HALT: Duration = Duration::from_millis(50);

/// So much of such time is put down to halts for each quick call. It covers a limit of 100m.
const HALTS_PER_QUICK_CALL: Duration = Duration::from_millis(5);

/// While no beat comes, their share is taken over this long.
const WINDOW: Duration = Duration::from_secs(2);

/// Shows how long a task waits for a thread. Calls that keep the threads busy are never many at
/// once, so no limit on their number would see the queue behind them.
pub struct Heartbeat {
    /// There is none at rest, when beating would be most of what a replica does.
    beat: Mutex<Option<Beat>>,
    is_called: Notify,
}

struct Beat {
    at: Instant,
    calls_since: u32,
    window_begun: Instant,
    spent: Spent,
}

/// The time that calls have spent on a thread in the window.
#[derive(Default)]
struct Spent {
    in_work: Duration,
    in_work_or_halts: Duration,
    quick_calls: u32,
}

impl Spent {
    fn add(&mut self, at_a_stretch: Duration) {
        if at_a_stretch >= SHORTEST_HALT {
            self.in_work_or_halts += at_a_stretch;
        } else if at_a_stretch >= QUICK {
            self.in_work += at_a_stretch;
        }
    }

    fn end_call(&mut self, in_all: Duration) {
        self.quick_calls = self.quick_calls.saturating_add((in_all < QUICK).into());
    }

    /// What turning the calls away would have saved.
    fn avoidable(&self) -> Duration {
        self.in_work + self.in_work_or_halts.saturating_sub(HALTS_PER_QUICK_CALL * self.quick_calls)
    }
}

impl Beat {
    fn new(at: Instant) -> Self {
        Self { at, calls_since: 0, window_begun: at, spent: Spent::default() }
    }

    fn admits(&mut self, now: Instant) -> bool {
        self.calls_since = self.calls_since.saturating_add(1);
        let window = (now - self.window_begun).max(LONGEST_WAIT);
        let is_theirs =
            self.calls_since > FEWEST_CALLS && self.spent.avoidable() >= window / LEAST_SHARE;
        if window > WINDOW && !is_theirs {
            (self.window_begun, self.spent) = (now, Spent::default());
        }
        now < self.at + LONGEST_WAIT || !is_theirs
    }
}

impl Heartbeat {
    pub fn new() -> Self {
        Self { beat: Mutex::new(None), is_called: Notify::new() }
    }

    pub async fn keep(self: Arc<Self>) {
        loop {
            if self.beat.lock().is_none() {
                self.is_called.notified().await;
            }
            sleep(BEAT).await;
            backlog_clears().await;
            let mut beat = self.beat.lock();
            *beat = beat.take().filter(|it| it.calls_since > 0).map(|_| Beat::new(Instant::now()));
        }
    }

    /// Whether there is time for one more call.
    pub fn admits(&self) -> bool {
        let now = Instant::now();
        let wake = || {
            self.is_called.notify_one();
            Beat::new(now)
        };
        self.beat.lock().get_or_insert_with(wake).admits(now)
    }

    /// Runs a call, and counts the time that it spends on a thread.
    pub async fn timed<T>(&self, mut call: BoxFuture<'_, T>) -> T {
        let mut in_all = Duration::ZERO;
        let poll = |context: &mut std::task::Context<'_>| {
            let begun = Instant::now();
            let polled = call.poll_unpin(context);
            let took = begun.elapsed();
            in_all += took;
            if let Some(beat) = &mut *self.beat.lock() {
                beat.spent.add(took);
                if polled.is_ready() {
                    beat.spent.end_call(in_all);
                }
            }
            polled
        };
        poll_fn(poll).await
    }
}

/// Where the calls that are turned away wait for their retry reply.
pub(super) struct WaitingRoom(Semaphore);

impl WaitingRoom {
    pub fn new(seats: usize) -> Self {
        Self(Semaphore::new(seats))
    }

    pub async fn turn_away(&self, timeout: Duration, cause: &str) -> Reply {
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

    use super::*;

    /// How many of a call every 10 ms get in over 10 s with no beat, if they take these times in turn.
    fn admitted(milliseconds: &[u64]) -> usize {
        let mut costs = milliseconds.iter().copied().map(Duration::from_millis).cycle();
        let begun = Instant::now();
        let mut beat = Beat::new(begun);
        let gets_in = |call: &u32| {
            let admits = beat.admits(begun + Duration::from_millis(10) * *call);
            if admits {
                let cost = costs.next().unwrap();
                beat.spent.add(cost);
                beat.spent.end_call(cost);
            }
            admits
        };
        (0..1000).filter(gets_in).count()
    }

    #[test]
    fn a_late_beat_turns_calls_away_only_if_they_take_the_time() {
        assert_eq!(admitted(&[1]), 1000);
        assert!(admitted(&[20]) < 200);
    }

    #[test]
    fn quick_calls_account_for_the_halts_of_a_cpu_limit_and_not_for_slow_work() {
        let one_in =
            |count: usize, usual, slow| admitted(&[vec![usual; count - 1], vec![slow]].concat());
        assert_eq!(one_in(20, 0, 90), 1000);
        for (count, usual, slow) in [(5, 0, 20), (5, 0, 90), (20, 0, 1000), (20, 1, 90)] {
            assert!(one_in(count, usual, slow) < 700, "{slow} ms for one in {count}");
        }
    }

    #[tokio::test]
    async fn it_beats_from_a_call_until_none_has_come() {
        let heartbeat = Arc::new(Heartbeat::new());
        tokio::spawn(heartbeat.clone().keep());
        for _ in 0..2 {
            assert!(heartbeat.admits() && heartbeat.beat.lock().is_some());
            let rests = async {
                while heartbeat.beat.lock().is_some() {
                    sleep(BEAT).await;
                }
            };
            tokio::time::timeout(Duration::from_secs(30), rests).await.unwrap();
        }
    }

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
        let room = WaitingRoom::new(512);
        let call = || Box::pin(room.turn_away(Duration::from_secs(30), "full"));
        let mut held = Vec::from_iter((0..512).map(|_| call()));
        assert!(held.iter_mut().all(|call| call.now_or_never().is_none()));
        assert_eq!(call().now_or_never().unwrap().headers()["retry-after"], "0");
        held.pop();
        assert!(call().now_or_never().is_none());
    }
}
