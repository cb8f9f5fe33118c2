//! Finds out whether a replica is the only one. It does so ahead of the drain, since a pod that is
//! deleted by force can list nothing: its token ends with it.

use std::time::Duration;

use evenkeel_core::sole::Company;
use tokio::sync::watch;
use tokio::time::{Instant, sleep};

use crate::census::Directory;
use crate::handle::Handle;

/// A pod that has just become Ready is about to see others come or go, so the pauses start short.
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

/// What the last look has shown.
#[derive(Debug, Clone, Copy, Default)]
pub struct Standing {
    pub is_sole: bool,
    /// Whether its own pod was among the endpoints.
    pub is_listed: bool,
}

/// Keeps `standing` current. Never ends.
pub async fn follow(directory: Directory, mut replica: Handle, standing: watch::Sender<Standing>) {
    _ = replica.verdict.wait_for(|verdict| verdict.was_ready).await;
    let (mut company, mut pause, begun) = (Company::default(), FIRST_PAUSE, Instant::now());
    loop {
        let has_endpoints = !replica.trust.borrow().registered.is_url_only();
        if has_endpoints && let Ok(mut listed) = directory.everyone().await {
            let is_listed = listed.remove(&directory.own_name).is_some();
            let peers = Vec::from_iter(listed.into_values().map(|listed| listed.peer));
            let is_sole = company.is_sole(&peers, begun.elapsed());
            standing.send_replace(Standing { is_sole, is_listed });
            tracing::debug!(is_listed, "the only replica: {is_sole}");
        }
        sleep(pause).await;
        pause = LONGEST_PAUSE.min(pause * 2);
    }
}
