//! What the API server's own calls show of the application, which outranks any canary.
//!
//! A review that got an unusable reply is kept, and repeated as a dry run. So a replica that has
//! stepped back, and gets no calls, still finds out when it is well again.

use std::collections::BTreeMap;
use std::time::Duration;

use evenkeel_core::backoff::doubled;
use evenkeel_core::canary::Canary;
use evenkeel_core::readiness::Gap;
use evenkeel_core::registration::{CallId, TargetKind};
use evenkeel_core::review::made_up::Review;
use evenkeel_runtime::Handle;
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep};

use super::application::Application;
use super::trial;
use super::trial::Trial;

/// The largest review that is kept, for each path.
const KEPT_BYTES: usize = 256 << 10;

const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

/// After this long, a review that no peer answers either is put down to its object.
const SUSPECT_FOR: Duration = Duration::from_secs(30);

/// Less than the API server takes over its ten tries of a call that is handed on.
const HAND_ON_TIME: Duration = Duration::from_millis(400);

/// With this many, a repeat that passes shows only that the application treats a dry run otherwise.
const FAILURES_IN_A_ROW: u32 = 3;

#[derive(Default)]
pub(super) struct RealCalls {
    /// By path. It is taken out when its repeats begin, and its path when they end.
    failed: Mutex<BTreeMap<String, Option<Review>>>,
    has_failed: Notify,
    /// By path, how many have failed since the last that did not.
    in_a_row: Mutex<BTreeMap<String, u32>>,
}

impl RealCalls {
    pub fn note_answer(&self, application: &Application, path: &str) {
        self.in_a_row.lock().remove(path);
        if !application.conditions.borrow().answered.paths.contains(path) {
            application.conditions.send_modify(|all| _ = all.answered.paths.insert(path.into()));
        }
    }

    /// Says whether a review of that path is now being looked into.
    pub fn note_failure(&self, path: &str, kind: TargetKind, review: &[u8]) -> bool {
        let one_more = |count: &mut u32| *count = count.saturating_add(1);
        self.in_a_row.lock().entry(path.into()).and_modify(one_more).or_insert(1);
        let mut failed = self.failed.lock();
        if !failed.contains_key(path)
            && review.len() <= KEPT_BYTES
            && let Ok(text) = str::from_utf8(review)
        {
            failed.insert(path.into(), Some(Review::again(kind, text)));
            self.has_failed.notify_one();
        }
        failed.contains_key(path)
    }

    /// Never ends.
    pub async fn keep_repeating(&self, application: &Application, replica: &Handle) {
        let mut repeats = FuturesUnordered::new();
        loop {
            tokio::select! {
                () = self.has_failed.notified() => {
                    let new = self.take_new().into_iter();
                    repeats.extend(new.map(|canary| self.repeat(application, replica, canary)));
                }
                Some(path) = repeats.next() => {
                    self.failed.lock().remove::<String>(&path);
                }
            }
        }
    }

    fn take_new(&self) -> Vec<Canary> {
        let mut failed = self.failed.lock();
        let new = failed.iter_mut().filter_map(|(path, review)| Some((path, review.take()?)));
        new.map(|(path, review)| Canary { path: path.clone(), review }).collect()
    }

    /// Keeps the gap for as long as it stands, and returns its path.
    async fn repeat(&self, application: &Application, replica: &Handle, canary: Canary) -> String {
        let call = CallId::Path(canary.path.clone());
        let publish = |gap| {
            application
                .conditions
                .send_modify(|all| _ = all.failed_calls.insert(call.clone(), gap));
        };
        let begun = Instant::now();
        for repeats in 1.. {
            let in_a_row = self.in_a_row.lock().get(&canary.path).copied().unwrap_or_default();
            match trial::run(application, &canary, trial::TIMEOUT).await {
                Trial::Flawed(flaw) => publish(Gap::RealCall(canary.clone(), flaw)),
                Trial::NotSent => {}
                Trial::Sound(_) if repeats == 1 && in_a_row >= FAILURES_IN_A_ROW => {
                    // Nothing can show that it is well again, so it gets the benefit of the doubt.
                    publish(Gap::Failures);
                    sleep(SUSPECT_FOR).await;
                    break;
                }
                Trial::Sound(_) | Trial::Fatal => break,
            }
            sleep(doubled(FIRST_PAUSE, repeats, LONGEST_PAUSE)).await;
            if begun.elapsed() > SUSPECT_FOR && !replica.verdict().yields {
                break;
            }
        }
        application.conditions.send_if_modified(|all| all.failed_calls.remove(&call).is_some());
        // An application that fails now and then is not sent each of those calls twice.
        sleep(HAND_ON_TIME).await;
        canary.path
    }
}
