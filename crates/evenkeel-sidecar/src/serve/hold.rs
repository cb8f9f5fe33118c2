//! Keeps the application up until the sidecar has drained.
//!
//! The kubelet signals a native sidecar only after the application has exited. So the application's
//! `preStop` hook is a GET, which needs no shell, changes nothing, and is answered after the drain.

use std::time::Duration;

use evenkeel_runtime::DrainProgress;

/// How long a hold waits for the drain to begin. The kubelet also runs the application's hook
/// before it restarts that container alone, and then no drain comes.
const AWAIT_DRAIN: Duration = Duration::from_secs(10);

/// Returns when the application may stop.
pub(super) async fn hold(drain: &DrainProgress) {
    if tokio::time::timeout(AWAIT_DRAIN, drain.begun()).await.is_ok() {
        drain.over().await;
    }
}
