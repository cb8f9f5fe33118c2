//! Holds a replica that has been told to stop for as long as it is needed.

use std::time::Duration;

use evenkeel_core::drain::{Departure, Drain, Timing};
use evenkeel_core::peers::Peer;
use evenkeel_core::readiness::Verdict;
use tokio::sync::watch;
use tokio::time::{Instant, sleep};

use crate::census::{POLL, Peers};
use crate::progress::DrainProgress;
use crate::view::TrustView;

/// Returns when no call can be on its way here, or at the deadline.
pub async fn drain(
    timing: Timing,
    progress: &DrainProgress,
    verdict: &watch::Receiver<Verdict>,
    trust: &watch::Receiver<TrustView>,
    peers: &Peers,
    started: Instant,
) {
    progress.begin();
    if !verdict.borrow().was_ready && progress.last_call().is_none() {
        return tracing::info!("leaving at once: this replica was never Ready, and never called");
    }
    tracing::info!("draining");
    let begun = Instant::now();
    let (mut drain, mut others) = (Drain::new(timing), Vec::new());
    let departure = loop {
        peers.ask();
        // A census that fails leaves the last answer standing.
        if let Some(census) = peers.census.borrow().as_ref()
            && started + census.begun >= begun
            && let Ok(listed) = &census.peers
        {
            others.clone_from(listed);
        }
        progress.set_steps_back(drain.steps_back(begun.elapsed(), &others));
        let relieved = others.iter().any(Peer::is_ready) || !trust.borrow().registered.via_service;
        let idle_for = progress.last_call().map_or(Duration::MAX, |at| at.elapsed());
        if let Some(departure) = drain.check(begun.elapsed(), relieved, idle_for) {
            break departure;
        }
        sleep(POLL).await;
    };
    match departure {
        Departure::Relieved => tracing::info!("leaving: {departure}"),
        _ => tracing::warn!("leaving: {departure}"),
    }
}
