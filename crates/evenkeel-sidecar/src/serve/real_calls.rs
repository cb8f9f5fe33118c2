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

#[derive(Default)]
pub(super) struct RealCalls {
    /// By path. It is taken out when its repeats begin, and its path when they end.
    failed: Mutex<BTreeMap<String, Option<Review>>>,
    has_failed: Notify,
}

impl RealCalls {
    pub fn note_answer(application: &Application, path: &str) {
        if !application.conditions.borrow().answered.paths.contains(path) {
            application.conditions.send_modify(|all| _ = all.answered.paths.insert(path.into()));
        }
    }

    /// Says whether a review of that path is now being looked into.
    pub fn note_failure(&self, path: &str, kind: TargetKind, review: &[u8]) -> bool {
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
                    repeats.extend(new.map(|canary| repeat(application, replica, canary)));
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
}

/// Keeps the gap for as long as it stands, and returns its path.
async fn repeat(application: &Application, replica: &Handle, canary: Canary) -> String {
    let call = CallId::Path(canary.path.clone());
    let begun = Instant::now();
    for repeats in 1.. {
        match trial::run(application, &canary, trial::TIMEOUT).await {
            Trial::Flawed(flaw) => {
                let gap = Gap::RealCall(canary.clone(), flaw);
                application
                    .conditions
                    .send_modify(|all| _ = all.failed_calls.insert(call.clone(), gap));
            }
            Trial::NotSent => {}
            Trial::Sound(_) | Trial::Fatal => break,
        }
        sleep(doubled(FIRST_PAUSE, repeats, LONGEST_PAUSE)).await;
        if begun.elapsed() > SUSPECT_FOR && !replica.verdict().yields {
            break;
        }
    }
    application.conditions.send_if_modified(|all| all.failed_calls.remove(&call).is_some());
    // An application that fails now and then is not sent each of those calls twice.
    sleep(FIRST_PAUSE).await;
    canary.path
}
