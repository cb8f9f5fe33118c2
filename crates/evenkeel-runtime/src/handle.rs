//! What a replica shows to the program that it runs in.

use std::sync::Arc;

use evenkeel_core::readiness::Verdict;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::metrics::Metrics;
use crate::progress::DrainProgress;
use crate::view::TrustView;

/// A view of one replica, from its binding on.
#[derive(Clone)]
pub struct Handle {
    pub(crate) verdict: watch::Receiver<Verdict>,
    pub(crate) trust: watch::Receiver<TrustView>,
    pub(crate) metrics: Arc<Metrics>,
    /// Its drain. A replica that ends in any other way counts as drained too.
    pub drain: DrainProgress,
    /// Cancelling this starts the drain.
    pub stop: CancellationToken,
}

impl Handle {
    /// Whether its readiness probe passes.
    pub fn is_ready(&self) -> bool {
        self.verdict.borrow().ready && !self.drain.steps_back() && !self.drain.is_over()
    }

    /// Waits until it is Ready, or has begun to leave, and says which.
    pub async fn ready(&self) -> bool {
        let mut verdict = self.verdict.clone();
        tokio::select! {
            biased;
            () = self.drain.begun() => false,
            is_ready = async { verdict.wait_for(|it| it.ready).await.is_ok() } => is_ready,
        }
    }

    /// The latest verdict on its readiness, whatever the drain says.
    pub fn verdict(&self) -> Verdict {
        self.verdict.borrow().clone()
    }

    /// Its metrics, in the OpenMetrics format.
    pub fn metrics(&self) -> String {
        let status = self.trust.borrow().status.clone();
        self.metrics.render(&status, &self.shown_verdict(), self.drain.has_begun())
    }

    /// What the probe and the metrics show: the verdict, unless the drain overrules it.
    pub(crate) fn shown_verdict(&self) -> Verdict {
        Verdict { ready: self.is_ready(), ..self.verdict() }
    }
}
