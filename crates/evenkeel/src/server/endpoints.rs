//! What each port answers.

use std::fmt::Write;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use evenkeel_core::text::is_service_path;
use http::header::{ALLOW, HeaderValue};
use http::{Method, StatusCode};
use hyper::body::Incoming;

use super::reply::{self, Reply, TEXT};
use super::router::Router;
use crate::error::require;
use crate::peers::{REPORT_PATH, REPORT_TYPE};
use crate::replica::Replica;
use crate::sidecar::{self, HOLD_PATH, READY_PATH};
use crate::{Error, metrics};

/// Paths that no webhook can have.
const RESERVED: [&str; 3] = ["/livez", "/readyz", REPORT_PATH];

/// The endpoints of one port. None of them changes anything.
pub(super) struct Endpoints {
    replica: Arc<Replica>,
    /// Only the webhook's port has one.
    router: Option<Router>,
}

impl Endpoints {
    pub fn webhook(replica: Arc<Replica>) -> Self {
        Self { router: Some(Router::new(replica.clone())), replica }
    }

    pub fn health(replica: Arc<Replica>) -> Self {
        Self { replica, router: None }
    }

    pub fn connection_age(&self) -> Duration {
        self.replica.options.connection_age
    }

    pub fn is_draining(&self) -> bool {
        self.replica.draining.is_cancelled()
    }

    pub async fn answer(&self, request: http::Request<Incoming>) -> Reply {
        let is_sidecar = self.replica.application.is_some();
        let reply = match (request.uri().path(), &self.router) {
            (READY_PATH, Some(_)) if is_sidecar => self.readiness(request.uri().query()),
            (path, Some(router)) if is_sidecar && path != REPORT_PATH => {
                return router.answer(request).await;
            }
            (HOLD_PATH, None) if is_sidecar => {
                sidecar::hold(&self.replica).await;
                reply::new(StatusCode::OK, TEXT, "the application may stop\n")
            }
            ("/livez", _) => reply::new(StatusCode::OK, TEXT, "ok\n"),
            ("/readyz", _) => self.readiness(request.uri().query()),
            (REPORT_PATH, _) => reply::new(
                StatusCode::OK,
                REPORT_TYPE,
                serde_json::json!(self.replica.report()).to_string(),
            ),
            ("/metrics", None) => self.metrics(),
            (_, None) => {
                let cause =
                    "this port serves /livez, /readyz and /metrics; webhooks are on the TLS port";
                return reply::refusal(StatusCode::NOT_FOUND, cause);
            }
            (_, Some(router)) => return router.answer(request).await,
        };
        match *request.method() {
            Method::GET | Method::HEAD => reply,
            _ => wrong_method(request.method(), "GET, HEAD"),
        }
    }

    fn readiness(&self, query: Option<&str>) -> Reply {
        let verdict = self.replica.readiness();
        let mut parameters = query.unwrap_or_default().split('&');
        let verbose = parameters.any(|parameter| parameter.split('=').next() == Some("verbose"));
        let mut text = String::new();
        for check in verdict.checks.iter().filter(|_| verbose) {
            _ = writeln!(text, "{check}");
        }
        // Not among the checks, whose metric users alert on: every rollout would fail it.
        if verbose && self.replica.steps_back.load(Relaxed) {
            text += "[-]drain failed: another replica has taken over\n";
        }
        match verdict.ready {
            true => reply::new(StatusCode::OK, TEXT, text + "ok\n"),
            false => reply::new(StatusCode::SERVICE_UNAVAILABLE, TEXT, text + "not ready\n"),
        }
    }

    fn metrics(&self) -> Reply {
        let status = self.replica.trust.borrow().status.clone();
        let verdict = self.replica.readiness();
        let text = self.replica.metrics.render(&status, &verdict, self.is_draining());
        reply::new(StatusCode::OK, metrics::CONTENT_TYPE, text)
    }
}

pub(super) fn wrong_method(method: &Method, allowed: &'static str) -> Reply {
    let cause = format!("the method {method} is not allowed here: use {allowed}");
    let mut reply = reply::refusal(StatusCode::METHOD_NOT_ALLOWED, cause);
    reply.headers_mut().insert(ALLOW, HeaderValue::from_static(allowed));
    reply
}

/// Refuses a path that a Service reference can't have, or that the server uses itself.
pub(crate) fn check_path(path: &str) -> Result<(), Error> {
    require(is_service_path(path), || {
        format!(
            "a webhook cannot have the path {path:?}: start with '/', and use lowercase letters, \
             digits, '-' and '.'"
        )
    })?;
    require(!RESERVED.contains(&path), || {
        format!("the server uses the path {path} itself: choose another")
    })
}
