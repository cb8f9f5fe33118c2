//! What a replica says of itself: its probes, its report to its peers, and its metrics. None of
//! these changes anything.

use std::fmt::Write;
use std::sync::Arc;
use std::time::Duration;

use evenkeel_core::install::container::READY_TIMEOUT_SECONDS;
use evenkeel_core::peers::Report;
use evenkeel_core::readiness::Verdict;
use evenkeel_core::registration::Capabilities;
use futures::future::BoxFuture;
use http::{Method, StatusCode, Uri};
use hyper::body::Incoming;
use tokio::time::{Instant, sleep_until, timeout};

use super::mounted::{MetricsSource, Routes, metrics_page};
use super::service::{Service, Streamed, whole};
use crate::backend::Backend;
use crate::census::{REPORT_PATH, REPORT_TYPE};
use crate::handle::Handle;
use crate::reply;
use crate::reply::{Reply, TEXT};
use crate::tls::callers::Caller;

/// It leaves the probe a second for its handshake and the reply.
const LONGEST_HOLD: Duration = Duration::from_secs(READY_TIMEOUT_SECONDS - 1);

/// The endpoints that both ports have.
#[derive(Clone)]
pub struct Probes {
    pub capabilities: Arc<Capabilities>,
    pub follows_issuer: bool,
    pub instance: String,
    /// The kubelet's readiness probe does not pass until then, whatever the verdict.
    pub ready_from: Option<Instant>,
    pub replica: Handle,
}

/// The port without TLS.
pub struct HealthPort {
    pub probes: Probes,
    pub backend: Arc<dyn Backend>,
    pub routes: Option<Routes>,
    pub metrics: Vec<MetricsSource>,
}

impl Probes {
    /// The reply, if `uri` is one of theirs.
    pub fn answer(&self, uri: &Uri, backend: &dyn Backend) -> Option<Reply> {
        match uri.path() {
            "/livez" => Some(reply::new(StatusCode::OK, TEXT, "ok\n")),
            "/readyz" => Some(self.readiness(uri)),
            REPORT_PATH => Some(self.report(backend)),
            _ => None,
        }
    }

    fn readiness(&self, uri: &Uri) -> Reply {
        let verdict = self.replica.shown_verdict();
        let mut parameters = uri.query().unwrap_or_default().split('&');
        let verbose = parameters.any(|parameter| parameter.split('=').next() == Some("verbose"));
        let mut text = String::new();
        for check in verdict.checks.iter().filter(|_| verbose) {
            _ = writeln!(text, "{check}");
        }
        // Not among the checks, whose metric users alert on: every rollout would fail it.
        if verbose && self.replica.drain.steps_back() {
            text += "[-]drain failed: another replica has taken over\n";
        }
        match verdict.ready {
            true => reply::new(StatusCode::OK, TEXT, text + "ok\n"),
            false => reply::new(StatusCode::SERVICE_UNAVAILABLE, TEXT, text + "not ready\n"),
        }
    }

    /// Waits for the delay to end first, which spares the pod a warning Event for each second of it.
    pub async fn delayed_readiness(&self, uri: &Uri) -> Reply {
        if let Some(end) = self.ready_from.filter(|end| Instant::now() < *end)
            && timeout(LONGEST_HOLD, sleep_until(end)).await.is_err()
        {
            let cause = "not ready: the application's own readiness probe has yet to begin\n";
            return reply::new(StatusCode::SERVICE_UNAVAILABLE, TEXT, cause);
        }
        self.readiness(uri)
    }

    pub fn report(&self, backend: &dyn Backend) -> Reply {
        let Verdict { ready, gaps, untried, passed, fatal, outdone, failing, .. } =
            self.replica.verdict();
        let trust = self.replica.trust.borrow();
        let root = trust.status.root.as_ref().map(|root| root.id().to_string());
        let knows = match self.capabilities.takes_any_path {
            true => trust.registered.calls.clone(),
            false => self.capabilities.calls(),
        };
        let report = serde_json::json!(Report {
            root,
            ready,
            draining: self.replica.drain.has_begun(),
            knows: knows.without(&gaps).without(&untried),
            registered: trust.registered.calls.clone(),
            gaps,
            passed,
            fatal,
            outdone,
            failing,
            checked: true,
            instance: Some(self.instance.clone()),
            follows_issuer: self.follows_issuer,
            version: Some(env!("CARGO_PKG_VERSION").into()),
            narrowing: backend.narrowing(),
        });
        reply::new(StatusCode::OK, REPORT_TYPE, report.to_string())
    }
}

impl Service for HealthPort {
    fn answer<'a>(
        &'a self,
        request: http::Request<Incoming>,
        _: &'a Caller,
    ) -> BoxFuture<'a, Streamed> {
        Box::pin(async move {
            let (head, body) = request.into_parts();
            let reply = if let Some(reply) = self.probes.answer(&head.uri, &*self.backend) {
                reply
            } else if head.uri.path() == "/metrics" {
                metrics_page(self.probes.replica.metrics(), &self.metrics)
            } else if let Some(route) = self.backend.health_route(&head) {
                route.await
            } else if let Some(routes) = &self.routes {
                return routes(http::Request::from_parts(head, body)).await;
            } else {
                let cause =
                    "this port serves /livez, /readyz and /metrics; webhooks are on the TLS port";
                return whole(reply::refusal(StatusCode::NOT_FOUND, cause));
            };
            whole(read_only(&head.method, reply))
        })
    }
}

/// `reply`, unless the method is not one that only reads.
pub(super) fn read_only(method: &Method, reply: Reply) -> Reply {
    match *method {
        Method::GET | Method::HEAD => reply,
        _ => reply::wrong_method(method, "GET, HEAD"),
    }
}
