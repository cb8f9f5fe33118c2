//! A watch that starts afresh after every error.

use std::fmt::Debug;
use std::pin::pin;
use std::time::Duration;

use evenkeel_core::backoff::{doubled, jittered};
use futures::StreamExt;
use kube::runtime::watcher;
use kube::runtime::watcher::{Error, Event};
use kube::{Api, Resource};
use serde::de::DeserializeOwned;
use tokio::time::{Instant, sleep};

use super::request::is_refusal;

/// A watch that has run for this long has not failed at its start.
const STEADY: Duration = Duration::from_secs(10);

/// Gives every event and error to `handle`, and never ends. kube's watcher says nothing when it
/// resumes, so after an error and a `pause` it is replaced by one that lists again. While it keeps
/// failing, the pause grows to 8 times its length, or to 32 times if it is refused.
pub async fn watch<K: Resource + Clone + DeserializeOwned + Debug + Send + 'static>(
    api: Api<K>,
    config: watcher::Config,
    pause: Duration,
    mut handle: impl FnMut(watcher::Result<Event<K>>),
) {
    let mut failures = 0_u32;
    loop {
        let (begun, mut longest) = (Instant::now(), pause * 8);
        let mut events = pin!(watcher::watcher(api.clone(), config.clone()));
        while let Some(event) = events.next().await {
            let has_failed = event.is_err();
            if event.as_ref().is_err_and(was_refused) {
                longest = pause * 32;
            }
            handle(event);
            if has_failed {
                break;
            }
        }
        failures = if begun.elapsed() < STEADY { failures.saturating_add(1) } else { 1 };
        sleep(jittered(doubled(pause, failures, longest), fastrand::f64())).await;
    }
}

fn was_refused(error: &Error) -> bool {
    match error {
        Error::InitialListFailed(cause) | Error::WatchStartFailed(cause) => is_refusal(cause),
        Error::WatchError(status) => status.code == 403,
        _ => false,
    }
}
