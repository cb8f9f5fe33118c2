//! Keeps the readiness verdict current.

use std::time::Duration;

use evenkeel_core::readiness::{Conditions, Facts, Readiness, State, Verdict};
use tokio::sync::watch;
use tokio::time::{Instant, sleep};

use crate::census::{POLL, Peers};
use crate::view::TrustView;

/// A census older than this says nothing about who can serve now.
const CENSUS_LIFE: Duration = Duration::from_secs(5);

/// Never ends.
pub async fn judge(
    mut trust: watch::Receiver<TrustView>,
    mut conditions: watch::Receiver<Conditions>,
    mut peers: Peers,
    started: Instant,
    published: watch::Sender<Verdict>,
) {
    let mut readiness = Readiness::default();
    let mut asked = None;
    loop {
        let verdict = {
            let (trust, census) = (trust.borrow_and_update(), peers.census.borrow_and_update());
            let uptime = started.elapsed();
            let facts = Facts {
                conditions: &conditions.borrow_and_update(),
                trust: &trust.status,
                problems: &trust.problems,
                registered: &trust.registered,
                census: census.as_ref().filter(|census| uptime < census.begun + CENSUS_LIFE),
            };
            readiness.judge(facts, uptime)
        };
        let wants_census = verdict.wants_census;
        if wants_census && asked.is_none_or(|at: Instant| at.elapsed() >= POLL) {
            asked = Some(Instant::now());
            peers.ask();
        }
        let before = published.send_replace(verdict.clone());
        log_changes(&before, &verdict);
        // A channel that has closed has no more news, which is no reason to stop.
        tokio::select! {
            Ok(()) = trust.changed() => {}
            Ok(()) = conditions.changed() => {}
            Ok(()) = peers.census.changed() => {}
            () = sleep(POLL), if wants_census => {}
            else => std::future::pending().await,
        }
    }
}

fn log_changes(before: &Verdict, now: &Verdict) {
    for check in now.checks.iter().filter(|check| !before.checks.contains(check)) {
        let was_failing = before.checks.iter().any(|old| old.name == check.name);
        match check.state {
            State::Waived => tracing::warn!("{check}"),
            State::Blocking => tracing::info!("{check}"),
            State::Passing if was_failing => tracing::info!("{check}"),
            State::Passing => {}
        }
    }
    if now.ready && !before.ready {
        tracing::info!("Ready");
    }
}
