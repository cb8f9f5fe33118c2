//! Holds a replica that has been told to stop for as long as it is needed.

use std::time::Duration;

use evenkeel_core::drain::{Departure, Drain, Successor, Timing};
use evenkeel_core::peers::{Peer, Unlisted};
use tokio::sync::watch;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use crate::census::{POLL, Peers};
use crate::handle::Handle;

/// The least time for which a drained replica waits for the kubelet's SIGTERM.
const AWAIT_SIGTERM: Duration = Duration::from_secs(60);

/// An application behind the replica, which is told to stop only when the replica releases it.
pub struct Application {
    /// The kubelet's signal to the replica, which comes when the application has stopped.
    pub sigterm: CancellationToken,
    /// How long the application had to stop before there was a replica in front of it, if that is known.
    pub grace: Option<Duration>,
    /// Whether it may hold a leader lease.
    pub may_lead: bool,
    /// When the kubelet will first probe it. The replica's own readiness probe does not pass until then.
    pub ready_from: Option<Instant>,
}

impl Application {
    /// How long a drained replica waits for SIGTERM, which a hook that sleeps can put off for all of the
    /// application's grace period. If none comes, the pod is not ending, and a restart puts it back to work.
    pub(crate) fn longest_stop(&self) -> Duration {
        AWAIT_SIGTERM.max(self.grace.unwrap_or_default())
    }
}

/// One replica's drain, and what it goes by.
pub struct Draining<'a> {
    pub timing: Timing,
    pub replica: &'a Handle,
    pub peers: &'a Peers,
    /// Whether it was the only replica when it last looked before the drain.
    pub was_sole: bool,
    /// Whether its Deployment has a pod that is not leaving.
    pub has_successor: watch::Receiver<bool>,
    /// Whether a rollout makes the next pod only when this one has gone.
    pub is_recreated: bool,
    /// When the replica started.
    pub started: Instant,
}

impl Draining<'_> {
    /// Returns when no call can be on its way here, or time is up. A replica that nobody has relieved
    /// then lets the application behind it stop, and serves for as long as that does.
    pub async fn run(self, application: Option<&Application>) {
        let progress = &self.replica.drain;
        progress.begin();
        if !self.replica.verdict.borrow().was_ready && progress.last_call().is_none() {
            return tracing::info!(
                "leaving at once: this replica was never Ready, and never called"
            );
        }
        tracing::info!("draining");
        let mut departure = self.departure(self.timing, self.is_recreated).await;
        let is_needed = matches!(departure, Departure::NoSuccessor | Departure::MakesWay)
            && !progress.steps_back();
        if let Some(application) = application.filter(|it| is_needed && !it.sigterm.is_cancelled())
        {
            tracing::warn!("{departure}: serving for as long as the application does");
            progress.release();
            // With nobody to come, an application that waits for its calls to stop would otherwise
            // stay for all of the longer grace period.
            let patience =
                application.grace.filter(|_| !self.is_recreated).unwrap_or(Duration::MAX);
            let overtime = Timing { patience, deadline: Duration::MAX, ..self.timing };
            let served_on = self.departure(overtime, false);
            let relieved = application.sigterm.run_until_cancelled(served_on).await;
            departure = relieved.unwrap_or(departure);
        }
        match departure {
            Departure::Relieved => tracing::info!("leaving: {departure}"),
            _ => tracing::warn!("leaving: {departure}"),
        }
    }

    async fn departure(&self, timing: Timing, makes_way: bool) -> Departure {
        let (progress, begun) = (&self.replica.drain, Instant::now());
        let (mut drain, mut others) = (Drain::new(timing), Vec::new());
        let mut has_listed = false;
        loop {
            self.peers.ask();
            let census = self.peers_since(begun);
            // A pod that is deleted by force can list nothing, since its token ends with it.
            let may_have_unseen_peer =
                matches!(census, Some(Err(_))) && !has_listed && !self.was_sole;
            let latest = census.and_then(Result::ok);
            has_listed |= latest.is_some();
            let unrelieved = self.successor_to_come(latest.as_deref(), makes_way);
            // A census that fails leaves the last answer standing.
            others = latest.unwrap_or(others);
            let is_relieved = others.iter().any(Peer::is_ready)
                || !self.replica.trust.borrow().registered.via_service;
            let successor = if is_relieved { Successor::Ready } else { unrelieved };
            let idle_for = progress.last_call().map_or(Duration::MAX, |at| at.elapsed());
            let departure = drain.check(begun.elapsed(), successor, idle_for);
            progress.set_steps_back(drain.steps_back(begun.elapsed(), &others));
            // While no other replica serves, an open connection may be a caller's last way in: it
            // outlasts the pod's endpoint, and aggregator routing before 1.37 leaves it alone.
            progress
                .set_sends_callers_on(is_relieved || may_have_unseen_peer || progress.steps_back());
            if let Some(departure) = departure {
                return departure;
            }
            sleep(POLL).await;
        }
    }

    fn peers_since(&self, begun: Instant) -> Option<Result<Vec<Peer>, Unlisted>> {
        let census = self.peers.census.borrow();
        Some(census.as_ref().filter(|census| self.started + census.begun >= begun)?.peers.clone())
    }

    /// `peers` is nothing if they could not be listed.
    fn successor_to_come(&self, peers: Option<&[Peer]>, makes_way: bool) -> Successor {
        let is_starting = |peer: &Peer| !peer.serving && !peer.terminating;
        let is_expected =
            peers.into_iter().flatten().any(is_starting) || *self.has_successor.borrow();
        // Waiting is no use to a replica that answers nothing, such as one whose application has exited.
        if is_expected && self.replica.verdict.borrow().ready {
            Successor::OnItsWay
        } else if makes_way && peers.is_some() {
            Successor::WaitsForUs
        } else {
            Successor::NotInSight
        }
    }
}

#[test]
fn a_drained_replica_stays_for_as_long_as_the_application_may_sleep() {
    for (grace, stay) in [(None, 60), (Some(30), 60), (Some(130), 130)] {
        let (sigterm, grace) = (CancellationToken::new(), grace.map(Duration::from_secs));
        let application = Application { sigterm, grace, may_lead: false, ready_from: None };
        assert_eq!(application.longest_stop().as_secs(), stay);
    }
}
