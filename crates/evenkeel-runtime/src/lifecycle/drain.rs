//! Holds a replica that has been told to stop for as long as it is needed.

use std::time::Duration;

use evenkeel_core::drain::{Departure, Drain, Successor, Timing};
use evenkeel_core::peers::Peer;
use tokio::sync::watch;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use crate::census::{POLL, Peers};
use crate::handle::Handle;

/// One replica's drain, and what it goes by.
pub struct Draining<'a> {
    pub timing: Timing,
    pub replica: &'a Handle,
    pub peers: &'a Peers,
    /// Whether its Deployment has a pod that is not leaving.
    pub has_successor: watch::Receiver<bool>,
    /// When the replica started.
    pub started: Instant,
}

impl Draining<'_> {
    /// Returns when no call can be on its way here, or time is up. A replica that nobody has relieved
    /// then lets the application behind it stop, and serves until the `sigterm` that follows its exit.
    pub async fn run(self, sigterm: Option<&CancellationToken>) {
        let progress = &self.replica.drain;
        progress.begin();
        if !self.replica.verdict.borrow().was_ready && progress.last_call().is_none() {
            return tracing::info!(
                "leaving at once: this replica was never Ready, and never called"
            );
        }
        tracing::info!("draining");
        let mut departure = self.departure(self.timing).await;
        let is_needed = departure == Departure::NoSuccessor && !progress.steps_back();
        if let Some(sigterm) = sigterm.filter(|sigterm| is_needed && !sigterm.is_cancelled()) {
            tracing::warn!("{departure}: serving for as long as the application does");
            progress.release();
            let endless =
                Timing { patience: Duration::MAX, deadline: Duration::MAX, ..self.timing };
            let relieved = sigterm.run_until_cancelled(self.departure(endless)).await;
            departure = relieved.unwrap_or(departure);
        }
        match departure {
            Departure::Relieved => tracing::info!("leaving: {departure}"),
            _ => tracing::warn!("leaving: {departure}"),
        }
    }

    async fn departure(&self, timing: Timing) -> Departure {
        let (progress, begun) = (&self.replica.drain, Instant::now());
        let (mut drain, mut others) = (Drain::new(timing), Vec::new());
        loop {
            self.peers.ask();
            let latest = self.peers_since(begun);
            let is_starting = |peer: &Peer| !peer.serving && !peer.terminating;
            let sees_one_start = latest.iter().flatten().any(is_starting);
            // A census that fails leaves the last answer standing.
            others = latest.unwrap_or(others);
            let successor = self.successor(&others, sees_one_start);
            let idle_for = progress.last_call().map_or(Duration::MAX, |at| at.elapsed());
            let departure = drain.check(begun.elapsed(), successor, idle_for);
            progress.set_steps_back(drain.steps_back(begun.elapsed(), &others));
            if let Some(departure) = departure {
                return departure;
            }
            sleep(POLL).await;
        }
    }

    fn peers_since(&self, begun: Instant) -> Option<Vec<Peer>> {
        let census = self.peers.census.borrow();
        census.as_ref().filter(|census| self.started + census.begun >= begun)?.peers.clone().ok()
    }

    fn successor(&self, others: &[Peer], sees_one_start: bool) -> Successor {
        let is_expected = sees_one_start || *self.has_successor.borrow();
        // Waiting is no use to a replica that answers nothing, such as one whose application has exited.
        let can_serve = self.replica.verdict.borrow().ready;
        if others.iter().any(Peer::is_ready) || !self.replica.trust.borrow().registered.via_service
        {
            Successor::Ready
        } else if is_expected && can_serve {
            Successor::OnItsWay
        } else {
            Successor::NotInSight
        }
    }
}
