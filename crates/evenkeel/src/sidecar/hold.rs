//! Keeps the application up until the sidecar has drained.
//!
//! The kubelet signals a native sidecar only after the application has exited. So the application's
//! `preStop` hook is a GET, which needs no shell, changes nothing, and is answered after the drain.

use std::time::Duration;

use crate::replica::Replica;

/// Where the health port holds the application's `preStop` hook.
pub const HOLD_PATH: &str = "/evenkeel/hold";

/// How long a hold waits for the drain to begin. The kubelet also runs the application's hook
/// before it restarts that container alone, and then no drain comes.
const AWAIT_DRAIN: Duration = Duration::from_secs(10);

/// Returns when the application may stop.
pub(crate) async fn hold(replica: &Replica) {
    if tokio::time::timeout(AWAIT_DRAIN, replica.draining.cancelled()).await.is_ok() {
        replica.drained.cancelled().await;
    }
}
