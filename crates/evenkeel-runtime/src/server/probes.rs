//! What a replica says of itself: its probes, its report to its peers, and its metrics. None of
//! these changes anything.

use std::fmt::Write;
use std::sync::Arc;

use evenkeel_core::peers::Report;
use evenkeel_core::readiness::Verdict;
use evenkeel_core::registration::Capabilities;
use futures::future::BoxFuture;
use http::{Method, StatusCode, Uri};
use hyper::body::Incoming;
use tokio::sync::watch;

use super::service::Service;
use crate::backend::Backend;
use crate::census::{REPORT_PATH, REPORT_TYPE};
use crate::metrics::Metrics;
use crate::progress::DrainProgress;
use crate::reply::{Reply, TEXT};
use crate::view::TrustView;
use crate::{metrics, reply};

/// The endpoints that both ports have.
#[derive(Clone)]
pub struct Probes {
    pub capabilities: Arc<Capabilities>,
    pub follows_issuer: bool,
    pub instance: String,
    pub trust: watch::Receiver<TrustView>,
    pub verdict: watch::Receiver<Verdict>,
    pub drain: DrainProgress,
}

/// The port without TLS.
pub struct HealthPort {
    pub probes: Probes,
    pub metrics: Arc<Metrics>,
    pub backend: Arc<dyn Backend>,
}

impl Probes {
    /// The reply, if `uri` is one of theirs.
    pub fn answer(&self, uri: &Uri) -> Option<Reply> {
        match uri.path() {
            "/livez" => Some(reply::new(StatusCode::OK, TEXT, "ok\n")),
            "/readyz" => Some(self.readiness(uri)),
            REPORT_PATH => Some(self.report()),
            _ => None,
        }
    }

    pub fn readiness(&self, uri: &Uri) -> Reply {
        let verdict = self.verdict();
        let mut parameters = uri.query().unwrap_or_default().split('&');
        let verbose = parameters.any(|parameter| parameter.split('=').next() == Some("verbose"));
        let mut text = String::new();
        for check in verdict.checks.iter().filter(|_| verbose) {
            _ = writeln!(text, "{check}");
        }
        // Not among the checks, whose metric users alert on: every rollout would fail it.
        if verbose && self.drain.steps_back() {
            text += "[-]drain failed: another replica has taken over\n";
        }
        match verdict.ready {
            true => reply::new(StatusCode::OK, TEXT, text + "ok\n"),
            false => reply::new(StatusCode::SERVICE_UNAVAILABLE, TEXT, text + "not ready\n"),
        }
    }

    pub fn report(&self) -> Reply {
        let Verdict { ready, gaps, untried, .. } = self.verdict.borrow().clone();
        let trust = self.trust.borrow();
        let root = trust.status.root.as_ref().map(|root| root.id().to_string());
        let knows = match self.capabilities.takes_any_path {
            true => trust.registered.calls.clone(),
            false => self.capabilities.calls(),
        };
        let report = serde_json::json!(Report {
            root,
            ready,
            knows: knows.without(&gaps).without(&untried),
            registered: trust.registered.calls.clone(),
            gaps,
            checked: true,
            instance: Some(self.instance.clone()),
            follows_issuer: self.follows_issuer,
        });
        reply::new(StatusCode::OK, REPORT_TYPE, report.to_string())
    }

    /// What the probe and the metrics show: the verdict, unless the drain overrules it.
    fn verdict(&self) -> Verdict {
        let mut verdict = self.verdict.borrow().clone();
        verdict.ready &= !self.drain.steps_back();
        verdict
    }
}

impl HealthPort {
    fn metrics(&self) -> Reply {
        let status = self.probes.trust.borrow().status.clone();
        let text =
            self.metrics.render(&status, &self.probes.verdict(), self.probes.drain.has_begun());
        reply::new(StatusCode::OK, metrics::CONTENT_TYPE, text)
    }
}

impl Service for HealthPort {
    fn answer(&self, request: http::Request<Incoming>) -> BoxFuture<'_, Reply> {
        Box::pin(async move {
            let (head, _body) = request.into_parts();
            let reply = if let Some(reply) = self.probes.answer(&head.uri) {
                reply
            } else if head.uri.path() == "/metrics" {
                self.metrics()
            } else if let Some(route) = self.backend.health_route(&head) {
                route.await
            } else {
                let cause =
                    "this port serves /livez, /readyz and /metrics; webhooks are on the TLS port";
                return reply::refusal(StatusCode::NOT_FOUND, cause);
            };
            read_only(&head.method, reply)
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
