//! Sends requests through the API server, never retries one, and checks that the webhooks ran.

mod expectation;
mod sample;
mod tally;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

pub(crate) use expectation::Refused;
pub use expectation::{Expectation, Fault, Wanted};
use kube::{Client, Config};
pub use sample::Sample;
pub use tally::{Cause, Faults, Second, Tally};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

/// How hard to press, and the bounds that end a load that nobody stops.
#[derive(Debug, Clone, Copy)]
pub struct Pace {
    /// Requests in flight at once, for each API server.
    pub workers: usize,
    /// The pause after each request.
    pub pause: Duration,
    /// How often each worker sends at most. Unlike a pause, it gives one rate for quick replies and slow ones.
    pub period: Duration,
    /// Send in bursts, and not all the time.
    pub bursts: Option<Bursts>,
    /// The most requests to send.
    pub max_calls: u64,
    /// The longest to run.
    pub max_time: Duration,
}

/// One cycle of a load that comes and goes.
#[derive(Debug, Clone, Copy)]
pub struct Bursts {
    /// How long to send.
    pub on: Duration,
    /// How long to rest.
    pub off: Duration,
}

/// A running load. Dropping it stops it.
pub struct Load {
    tally: watch::Sender<Tally>,
    stop: CancellationToken,
    workers: JoinSet<bool>,
}

impl Pace {
    /// `workers` that never pause, for at most ten minutes and a million requests.
    pub fn flat_out(workers: usize) -> Self {
        Self {
            workers,
            pause: Duration::ZERO,
            period: Duration::ZERO,
            bursts: None,
            max_calls: 1_000_000,
            max_time: Duration::from_secs(600),
        }
    }

    /// How much later than the first a `worker` starts. Workers in step would send in volleys, and a short
    /// outage would cost a whole volley or pass unseen.
    fn delay_of(&self, worker: usize) -> Duration {
        self.pause.max(self.period).mul_f64(worker as f64 / self.workers as f64)
    }

    /// When a worker's next request is due, if its last was `due` then and has `ended`. It skips the
    /// turns that it missed, so that workers whose calls hung together are still spread out.
    fn next_due(&self, due: Duration, ended: Duration) -> Duration {
        if self.period.is_zero() {
            return ended;
        }
        let missed = ended.saturating_sub(due).div_duration_f64(self.period) as u32;
        due + self.period * missed.saturating_add(1)
    }

    /// How long to wait before a request that would go out `elapsed` into the load.
    fn rest(&self, elapsed: Duration) -> Duration {
        let Some(Bursts { on, off }) = self.bursts.filter(|it| !it.off.is_zero()) else {
            return self.pause;
        };
        let into_cycle = Duration::from_secs_f64(elapsed.as_secs_f64() % (on + off).as_secs_f64());
        if into_cycle < on { self.pause } else { (on + off).saturating_sub(into_cycle) }
    }
}

impl Load {
    /// Starts sending `samples`, in turn, to each of the API `servers`.
    pub fn start(servers: &[Config], samples: Vec<Sample>, pace: Pace) -> kube::Result<Self> {
        let samples: Arc<[Sample]> = samples.into();
        let begun = Instant::now();
        let mut load = Self {
            tally: watch::Sender::default(),
            stop: CancellationToken::new(),
            workers: JoinSet::new(),
        };
        for mut config in servers.iter().cloned() {
            config.default_retry = false;
            let client = Client::try_from(config)?;
            let turn = Arc::new(AtomicUsize::new(0));
            for worker in 0..pace.workers {
                let client = client.clone();
                let samples = samples.clone();
                let turn = turn.clone();
                let tally = load.tally.clone();
                let stop = load.stop.clone();
                load.workers.spawn(async move {
                    let next = || {
                        samples
                            .get(turn.fetch_add(1, Ordering::Relaxed).checked_rem(samples.len())?)
                    };
                    let mut due = pace.delay_of(worker);
                    while let Some(sample) = next() {
                        let elapsed = begun.elapsed();
                        let rest = due.saturating_sub(elapsed) + pace.rest(elapsed);
                        if !rest.is_zero() {
                            stop.run_until_cancelled(sleep(rest)).await;
                        }
                        if stop.is_cancelled() {
                            return true;
                        }
                        if tally.borrow().sent >= pace.max_calls || begun.elapsed() >= pace.max_time
                        {
                            break;
                        }
                        let sent = begun.elapsed();
                        let result = sample.send(&client).await;
                        tally.send_modify(|tally| tally.record(result, sent, begun.elapsed()));
                        due = pace.next_due(due, begun.elapsed());
                    }
                    false
                });
            }
        }
        Ok(load)
    }

    /// The tally so far, and its changes.
    pub fn progress(&self) -> watch::Receiver<Tally> {
        self.tally.subscribe()
    }

    /// Lets the requests in flight finish, and returns the tally.
    pub async fn stop(mut self) -> Tally {
        self.stop.cancel();
        let mut lasted = true;
        while let Some(stopped) = self.workers.join_next().await {
            lasted &= stopped.unwrap_or(false);
        }
        let mut tally = self.tally.borrow().clone();
        tally.ended_early = !lasted;
        tally
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_workers_are_spread_over_one_pause() {
        let pace = Pace { pause: Duration::from_secs(4), ..Pace::flat_out(4) };
        assert_eq!([0, 1, 2, 3].map(|worker| pace.delay_of(worker).as_secs()), [0, 1, 2, 3]);
    }

    #[test]
    fn a_worker_keeps_to_its_turns_however_long_a_reply_takes() {
        let seconds = Duration::from_secs;
        let pace = Pace { period: seconds(4), ..Pace::flat_out(1) };
        let due = [10, 13, 27].map(|ended| pace.next_due(seconds(10), seconds(ended)).as_secs());
        assert_eq!(due, [14, 14, 30]);
    }

    #[test]
    fn a_burst_is_followed_by_the_rest_of_its_cycle() {
        let seconds = Duration::from_secs;
        let pace =
            Pace { bursts: Some(Bursts { on: seconds(1), off: seconds(3) }), ..Pace::flat_out(1) };
        let rests = [0, 1, 3, 4, 6].map(|elapsed| pace.rest(seconds(elapsed)).as_secs());
        assert_eq!(rests, [0, 3, 1, 0, 2]);
    }
}
