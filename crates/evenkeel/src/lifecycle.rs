//! Drives the decisions on when a replica is Ready, and when it may leave.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use evenkeel_core::drain::{Departure, Drain};
use evenkeel_core::peers::Peer;
use evenkeel_core::readiness::{Facts, Readiness, State, Verdict};
use tokio::sync::watch;
use tokio::time::{Instant, sleep};

use crate::replica::Replica;

/// How often the peers are asked while the outcome turns on them.
const POLL: Duration = Duration::from_millis(500);

/// A census older than this says nothing about who can serve now.
const CENSUS_LIFE: Duration = Duration::from_secs(5);

/// Keeps the readiness verdict current.
pub(crate) async fn judge_readiness(replica: Arc<Replica>) {
    let mut readiness = Readiness::default();
    let (mut trust, mut gates) = (replica.trust.subscribe(), replica.gates.subscribe());
    let mut census = replica.census.subscribe();
    let always_well = watch::Sender::new(Ok(()));
    let health = replica.application.as_ref().map(|application| &application.health);
    let mut application = health.unwrap_or(&always_well).subscribe();
    let mut asked = None;
    loop {
        let verdict = {
            let (trust, census) = (trust.borrow_and_update(), census.borrow_and_update());
            let uptime = replica.uptime();
            let application = application.borrow_and_update();
            let facts = Facts {
                application: health.map(|_| &*application),
                trust: &trust.status,
                problems: &trust.problems,
                mismatches: &trust.registration.mismatches,
                gates: &gates.borrow_and_update(),
                registered: &trust.registration.calls,
                url_only: trust.registration.is_url_only(),
                census: census.as_ref().filter(|census| uptime < census.begun + CENSUS_LIFE),
            };
            readiness.judge(facts, uptime)
        };
        let wants_census = verdict.wants_census;
        if wants_census && asked.is_none_or(|at: Instant| at.elapsed() >= POLL) {
            asked = Some(Instant::now());
            replica.census_wanted.notify_one();
        }
        let before = replica.verdict.send_replace(verdict.clone());
        log_changes(&before, &verdict);
        tokio::select! {
            _ = trust.changed() => {}
            _ = gates.changed() => {}
            _ = application.changed() => {}
            _ = census.changed() => {}
            () = sleep(POLL), if wants_census => {}
        }
    }
}

/// Serves on until no call can be on its way here, or until the deadline.
pub(crate) async fn drain(replica: &Replica) {
    replica.draining.cancel();
    if !replica.verdict.borrow().was_ready && replica.last_call.lock().is_none() {
        return tracing::info!("leaving at once: this replica was never Ready, and never called");
    }
    tracing::info!("draining");
    let (begun, start) = (replica.uptime(), Instant::now());
    let (mut drain, mut peers) = (Drain::new(replica.options.drain), Vec::new());
    let departure = loop {
        replica.census_wanted.notify_one();
        // A census that fails leaves the last answer standing.
        if let Some(census) =
            replica.census.borrow().as_ref().filter(|census| census.begun >= begun)
            && let Ok(listed) = &census.peers
        {
            peers.clone_from(listed);
        }
        replica.steps_back.store(drain.steps_back(start.elapsed(), &peers), Relaxed);
        let relieved =
            peers.iter().any(Peer::is_ready) || !replica.trust.borrow().registration.via_service;
        let idle_for = replica.last_call.lock().map_or(Duration::MAX, |at| at.elapsed());
        if let Some(departure) = drain.check(start.elapsed(), relieved, idle_for) {
            break departure;
        }
        sleep(POLL).await;
    };
    match departure {
        Departure::Relieved => tracing::info!("leaving: {departure}"),
        _ => tracing::warn!("leaving: {departure}"),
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
