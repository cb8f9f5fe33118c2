//! What the parts of one running replica share.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use evenkeel_core::peers::{Census, Repertoire, Report};
use evenkeel_core::readiness::Verdict;
use evenkeel_core::trust::Status;
use kube::Client;
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::gate::Gates;
use crate::metrics::Metrics;
use crate::server::Pulse;
use crate::sidecar::Application;
use crate::trust::Registration;
use crate::{Options, Webhooks};

/// One running replica. Each `watch` has one writer, named beside it.
pub(crate) struct Replica {
    pub webhooks: Webhooks,
    pub knows: Repertoire,
    /// Where a sidecar forwards the calls that it has no handler for.
    pub application: Option<Application>,
    pub options: Options,
    pub namespace: String,
    pub client: Client,
    pub metrics: Metrics,
    /// Written by the trust driver.
    pub trust: watch::Sender<TrustView>,
    /// Written by the census taker, whenever `census_wanted` is notified.
    pub census: watch::Sender<Option<Census>>,
    pub census_wanted: Notify,
    /// Written by the user.
    pub gates: Gates,
    /// Written by the readiness loop.
    pub verdict: watch::Sender<Verdict>,
    pub draining: CancellationToken,
    /// Set by the drain while the readiness probe is to fail.
    pub steps_back: AtomicBool,
    pub drained: CancellationToken,
    pub last_call: Mutex<Option<Instant>>,
    pub pulse: Pulse,
    started: Instant,
}

/// What the trust driver knows of the cluster.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct TrustView {
    pub status: Status,
    pub problems: Vec<String>,
    pub registration: Registration,
}

impl Replica {
    pub fn new(
        webhooks: Webhooks,
        application: Option<Application>,
        client: Client,
        options: Options,
    ) -> Self {
        Self {
            knows: webhooks.repertoire(),
            namespace: (options.namespace.clone())
                .unwrap_or_else(|| client.default_namespace().into()),
            webhooks,
            application,
            options,
            client,
            metrics: Metrics::new(),
            trust: watch::Sender::default(),
            census: watch::Sender::default(),
            census_wanted: Notify::new(),
            gates: Gates::default(),
            verdict: watch::Sender::default(),
            draining: CancellationToken::new(),
            steps_back: AtomicBool::new(false),
            drained: CancellationToken::new(),
            last_call: Mutex::default(),
            pulse: Pulse::new(),
            started: Instant::now(),
        }
    }

    pub fn uptime(&self) -> Duration {
        self.started.elapsed()
    }

    /// What the probe and the metrics show: the verdict, unless the drain overrules it.
    pub fn readiness(&self) -> Verdict {
        let mut verdict = self.verdict.borrow().clone();
        verdict.ready &= !self.steps_back.load(Relaxed);
        verdict
    }

    /// What peers are told.
    pub fn report(&self) -> Report {
        let ready = self.verdict.borrow().ready;
        let trust = self.trust.borrow();
        let root = trust.status.root.as_ref().map(|root| root.id().to_string());
        // A sidecar cannot tell what its application knows, and forwards everything.
        let knows =
            if self.application.is_some() { &trust.registration.calls } else { &self.knows };
        Report { root, ready, knows: knows.clone() }
    }
}
