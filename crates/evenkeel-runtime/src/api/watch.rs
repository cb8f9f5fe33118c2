//! A watch that starts afresh after every error.

use std::fmt::Debug;
use std::pin::pin;
use std::time::Duration;

use futures::StreamExt;
use kube::runtime::watcher;
use kube::runtime::watcher::Event;
use kube::{Api, Resource};
use serde::de::DeserializeOwned;

/// Gives every event and error to `handle`, and never ends. kube's watcher says nothing when it
/// resumes, so after an error and a `pause` it is replaced by one that lists again.
pub async fn watch<K: Resource + Clone + DeserializeOwned + Debug + Send + 'static>(
    api: Api<K>,
    config: watcher::Config,
    pause: Duration,
    mut handle: impl FnMut(watcher::Result<Event<K>>),
) {
    loop {
        let mut events = pin!(watcher::watcher(api.clone(), config.clone()));
        while let Some(event) = events.next().await {
            let has_failed = event.is_err();
            handle(event);
            if has_failed {
                break;
            }
        }
        tokio::time::sleep(pause).await;
    }
}
