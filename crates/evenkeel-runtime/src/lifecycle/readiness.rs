//! Keeps the readiness verdict current.

use std::sync::Arc;
use std::time::Duration;

use evenkeel_core::readiness::{
    CaFile, Conditions, Facts, Hanging, OlmTasks, Readiness, State, Verdict,
};
use evenkeel_core::trust::Reason;
use jiff::Timestamp;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until};

use crate::census::{POLL, Peers};
use crate::reporter::Reporter;
use crate::view::TrustView;

/// A census older than this says nothing about who can serve now.
const CENSUS_LIFE: Duration = Duration::from_secs(5);

/// A start that takes longer than this is worth an Event. A stalled rollout can last for days, and so
/// can a hang that all share, so the peers are also asked less often from then on.
const LONG_WAIT: Duration = Duration::from_secs(30);
const POLL_WHILE_OUT: Duration = Duration::from_secs(2);
const POLL_WHILE_READY: Duration = Duration::from_secs(15);

/// The task, and what it hears from the others.
pub struct Judge {
    pub trust: watch::Receiver<TrustView>,
    pub conditions: watch::Receiver<Conditions>,
    pub hanging: watch::Receiver<Hanging>,
    pub client_ca: Option<watch::Receiver<CaFile>>,
    pub olm: Option<watch::Receiver<OlmTasks>>,
    pub peers: Peers,
    pub reporter: Arc<Reporter>,
    pub started: Instant,
}

impl Judge {
    /// Never ends.
    pub async fn run(mut self, published: watch::Sender<Verdict>) {
        let (mut readiness, mut asked) = (Readiness::default(), None);
        let (mut waiting_since, mut is_starting) = (self.started, true);
        loop {
            let verdict = self.judge(&mut readiness);
            self.peers.compare_on(readiness.gaps().clone());
            let before = published.send_replace(verdict.clone());
            log_changes(&before, &verdict, is_starting);
            if is_starting && self.started.elapsed() >= LONG_WAIT {
                is_starting = false;
                let waived = verdict.checks.iter().filter(|check| check.state == State::Waived);
                waived.for_each(|check| tracing::warn!("{check}"));
            }
            let is_overdue = !verdict.was_ready && self.started.elapsed() > LONG_WAIT;
            if verdict.yields || is_overdue {
                self.reporter.record(&why_not_ready(&verdict), Timestamp::now());
            }
            if !before.wants_census || before.gaps != verdict.gaps {
                waiting_since = Instant::now();
            }
            let pause = match (waiting_since.elapsed() < LONG_WAIT, verdict.ready) {
                (true, _) => POLL,
                (false, false) => POLL_WHILE_OUT,
                (false, true) => POLL_WHILE_READY,
            };
            if verdict.wants_census && asked.is_none_or(|at: Instant| at.elapsed() >= pause) {
                asked = Some(Instant::now());
                self.peers.ask();
            }
            // A channel that has closed has no more news, which is no reason to stop.
            tokio::select! {
                Ok(()) = self.trust.changed() => {}
                Ok(()) = self.conditions.changed() => {}
                Ok(()) = self.hanging.changed() => {}
                Some(()) = async { self.client_ca.as_mut()?.changed().await.ok() } => {}
                Some(()) = async { self.olm.as_mut()?.changed().await.ok() } => {}
                Ok(()) = self.peers.census.changed() => {}
                () = sleep_until(self.started + LONG_WAIT), if is_starting => {}
                () = sleep(pause), if verdict.wants_census || !verdict.was_ready => {}
                else => std::future::pending().await,
            }
        }
    }

    fn judge(&mut self, readiness: &mut Readiness) -> Verdict {
        let (trust, census) =
            (self.trust.borrow_and_update(), self.peers.census.borrow_and_update());
        let uptime = self.started.elapsed();
        let client_ca = self.client_ca.as_mut().map(watch::Receiver::borrow_and_update);
        let olm = self.olm.as_mut().map(watch::Receiver::borrow_and_update);
        let facts = Facts {
            conditions: &self.conditions.borrow_and_update(),
            trust: &trust.status,
            problems: &trust.problems,
            client_ca: client_ca.as_deref(),
            olm: olm.as_deref(),
            registered: &trust.registered,
            hanging: &self.hanging.borrow_and_update(),
            census: census.as_ref().filter(|census| uptime < census.begun + CENSUS_LIFE),
        };
        readiness.judge(facts, uptime)
    }
}

fn why_not_ready(verdict: &Verdict) -> Reason {
    let blocking = verdict.checks.iter().filter(|check| check.state == State::Blocking);
    let causes = Vec::from_iter(blocking.map(|it| format!("{} failed: {}", it.name, it.detail)));
    Reason::NotReady(causes.join(", and "))
}

/// A first start has no peer to wait behind, so it waives what any start takes a moment to pass.
fn log_changes(before: &Verdict, now: &Verdict, is_starting: bool) {
    for check in now.checks.iter().filter(|check| !before.checks.contains(check)) {
        let was_failing = before.checks.iter().any(|old| old.name == check.name);
        match check.state {
            State::Waived if !is_starting => tracing::warn!("{check}"),
            State::Waived | State::Blocking => tracing::info!("{check}"),
            State::Passing if was_failing => tracing::info!("{check}"),
            State::Passing => {}
        }
    }
    if now.ready && !before.ready {
        tracing::info!("Ready");
    }
}
