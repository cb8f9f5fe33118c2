//! Finds the other replicas in the Services' EndpointSlices, and asks each for its report.

mod compare;
mod directory;
pub(crate) mod endpoints;
mod visit;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use evenkeel_core::peers::{Answer, Census, Peer, Unlisted, is_same_release};
use evenkeel_core::readiness::Gaps;
use evenkeel_core::text::one_line;
use futures::future::join_all;
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout};

use self::compare::Comparison;
pub use self::directory::Directory;
use self::endpoints::Listed;
pub use self::visit::{REPORT_PATH, REPORT_TYPE, Visitor};
use crate::view::TrustView;

/// How often the peers are asked while an outcome turns on them.
pub const POLL: Duration = Duration::from_millis(500);

/// The peers are asked all at once.
const VISIT_TIMEOUT: Duration = Duration::from_millis(1200);

/// How a task asks for a census, and sees the latest.
#[derive(Clone)]
pub struct Peers {
    pub(crate) census: watch::Receiver<Option<Census>>,
    wanted: Arc<Notify>,
    /// The gaps whose reviews are put to the peers.
    gaps: Arc<Mutex<Gaps>>,
    started: Instant,
}

/// The task that takes them.
pub struct CensusTaker {
    pub directory: Directory,
    pub visitor: Visitor,
    /// As in our own report.
    pub instance: String,
    pub trust: watch::Receiver<TrustView>,
    pub started: Instant,
}

impl Peers {
    /// The peers as they are now. There are none if they cannot be listed.
    pub async fn fresh(&mut self) -> Vec<Peer> {
        self.listed().await.unwrap_or_default()
    }

    /// The peers as they are now, if they can be listed.
    pub async fn listed(&mut self) -> Option<Vec<Peer>> {
        let now = self.started.elapsed();
        self.ask();
        let census = self.census.wait_for(|it| it.as_ref().is_some_and(|it| it.begun >= now)).await;
        census.ok().and_then(|census| census.clone()?.peers.ok())
    }

    pub(crate) fn ask(&self) {
        self.wanted.notify_one();
    }

    /// From now on, a census also finds out whether the peers have these gaps too.
    pub(crate) fn compare_on(&self, gaps: Gaps) {
        *self.gaps.lock() = gaps;
    }
}

impl CensusTaker {
    /// From now on, takes a census whenever one is wanted.
    pub fn spawn(mut self, tasks: &mut JoinSet<()>) -> Peers {
        let (latest, census) = watch::channel(None);
        let peers =
            Peers { census, wanted: Arc::default(), gaps: Arc::default(), started: self.started };
        let Peers { wanted, gaps, .. } = peers.clone();
        tasks.spawn(async move {
            let mut comparison = Comparison::default();
            loop {
                wanted.notified().await;
                let begun = self.started.elapsed();
                let gaps = gaps.lock().clone();
                let peers = self.ask_all(&gaps, &mut comparison).await;
                latest.send_replace(Some(Census { begun, peers }));
            }
        });
        peers
    }

    async fn ask_all(
        &mut self,
        gaps: &Gaps,
        comparison: &mut Comparison,
    ) -> Result<Vec<Peer>, Unlisted> {
        let registered = self.trust.borrow().registered.clone();
        if registered.is_url_only() {
            return Ok(Vec::new());
        }
        let listed = self.directory.peers().await?;
        let this = &*self;
        let asked = listed.into_values().map(|mut listed| async move {
            if let Some(address) = listed.address {
                listed.peer.answer = this.ask(address).await;
                // Or two that are told to stop together would each step back for the other.
                listed.peer.terminating |= listed.peer.report().is_some_and(|it| it.draining);
            }
            listed
        });
        let mut listed = join_all(asked).await;
        // A pod's host name need not be its name.
        let is_us = |listed: &mut Listed| {
            listed.peer.report().is_some_and(|it| it.instance.as_ref() == Some(&self.instance))
        };
        if let Some(us) = listed.extract_if(.., is_us).last() {
            self.directory.own_name = us.peer.name;
            for Listed { peer, .. } in &mut listed {
                peer.is_sibling = is_same_release(&peer.name, &self.directory.own_name);
            }
        }
        let (mut peers, addresses): (Vec<_>, Vec<_>) =
            listed.into_iter().map(|listed| (listed.peer, listed.address)).unzip();
        comparison.complete(&mut peers, &addresses, gaps, &registered, &self.visitor).await;
        Ok(peers)
    }

    async fn ask(&self, address: SocketAddr) -> Answer {
        match timeout(VISIT_TIMEOUT, self.visitor.ask(address)).await {
            Ok(Ok(answer)) => answer,
            Ok(Err(error)) => Answer::Silent(one_line(&error.to_string(), 200)),
            Err(_) => Answer::Silent(format!("{address} timed out")),
        }
    }
}
