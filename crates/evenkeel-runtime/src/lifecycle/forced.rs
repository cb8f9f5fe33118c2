//! Lets a leader go at once when its pod is deleted by force.
//!
//! The pod's token ends with it, and the API server remembers that for at most 10 s. Each second that
//! the application is held makes it likelier that it can no longer give up its lease.

use std::time::Duration;

use tokio::time::{sleep, timeout};

use crate::census::Directory;
use crate::progress::DrainProgress;

/// The kubelet then stops waiting for the hooks of such a pod.
const HOOK_TIME: Duration = Duration::from_secs(1);
const PAUSE: Duration = Duration::from_millis(50);

/// For a pod that was listed, and has just been told to stop. Any other deletion leaves it among the
/// endpoints, as terminating.
pub async fn release_if_gone(directory: Directory, drain: DrainProgress) {
    let is_gone =
        async || directory.everyone().await.is_ok_and(|all| !all.contains_key(&directory.own_name));
    let goes = async {
        while !is_gone().await {
            sleep(PAUSE).await;
        }
    };
    if timeout(HOOK_TIME, goes).await.is_ok() {
        tracing::warn!("the pod was deleted by force: the application may stop at once");
        drain.release();
    }
}
