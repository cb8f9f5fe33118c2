//! Takes a call to the application, and its reply back. Nothing is admitted in its place.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use evenkeel_core::guard;
use evenkeel_core::readiness::Conditions;
use evenkeel_core::registration::{Capabilities, Registered, RegisteredPath, Served, TargetKind};
use evenkeel_runtime::metrics::{Meter, Metrics, Outcome};
use evenkeel_runtime::reply::{Reply, Unhandled};
use evenkeel_runtime::{Backend, Call, DrainProgress, Replica, reply};
use futures::FutureExt;
use futures::future::BoxFuture;
use http::header::{HeaderMap, HeaderName};
use http::request::Parts;
use http::{Response, StatusCode, Uri, Version, header};
use http_body_util::Full;
use kube::Client;
use parking_lot::Mutex;
use serde::Deserialize;
use tokio::sync::watch;
use tokio::time::timeout_at;

use super::application::Application;
use super::canaries;
use super::failure_log::FailureLog;
use super::hold::{Ending, hold};
use super::pool::{Failure, Forwarded};
use crate::config::{Config, HOLD_PATH};

/// These describe one connection, and not the message.
static HOP_BY_HOP: [HeaderName; 7] = [
    header::CONNECTION,
    header::EXPECT,
    header::TE,
    header::TRAILER,
    header::TRANSFER_ENCODING,
    header::UPGRADE,
    HeaderName::from_static("keep-alive"),
];

/// As much of either kind of review as tells how the call ended.
#[derive(Deserialize)]
struct Review {
    response: Verdict,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Verdict {
    allowed: bool,
    result: Option<Conversion>,
}

#[derive(Deserialize)]
struct Conversion {
    status: String,
}

/// The sidecar's backend.
pub(super) struct Forwarder {
    application: Application,
    client: Client,
    /// The one webhook that it answers itself.
    guard: Option<Guard>,
    drain: DrainProgress,
    after_hold: Option<Uri>,
    failures: FailureLog,
    metrics: Arc<Metrics>,
    /// The series that calls have needed so far.
    meters: Mutex<BTreeMap<Series, Meter>>,
}

struct Guard {
    served: Served,
    meter: Meter,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Series {
    /// Anyone can make up a path, so only a registered one is worth a series of its own.
    route: Option<RegisteredPath>,
    outcome: Outcome,
}

impl Backend for Forwarder {
    fn capabilities(&self) -> Capabilities {
        let webhooks = self.guard.iter().map(|guard| guard.served.clone()).collect();
        Capabilities { webhooks, takes_any_path: true }
    }

    fn conditions(&self) -> watch::Receiver<Conditions> {
        self.application.conditions.subscribe()
    }

    fn answer(&self, mut call: Call) -> BoxFuture<'_, Result<Reply, Unhandled>> {
        Box::pin(async move {
            let Some(Guard { meter, .. }) =
                self.guard.as_ref().filter(|_| call.head.uri.path() == guard::PATH)
            else {
                return Ok(self.forward(call).await);
            };
            let review = guard::review(&call.take_text()?).map_err(reply::bad_request)?;
            meter.record(Outcome::Allowed, call.time.begun.elapsed());
            Ok(reply::review(review))
        })
    }

    fn health_route(&self, head: &Parts) -> Option<BoxFuture<'_, Reply>> {
        (head.uri.path() == HOLD_PATH)
            .then(|| hold(&self.drain, Ending::of(head, self.after_hold.as_ref())).boxed())
    }

    fn maintain(
        self: Arc<Self>,
        registered: watch::Receiver<Arc<Registered>>,
    ) -> BoxFuture<'static, ()> {
        Box::pin(async move {
            let trying = canaries::keep_trying(&self.application, &self.client, registered);
            tokio::join!(self.application.watch(), trying);
        })
    }
}

impl Forwarder {
    pub fn new(
        application: Application,
        config: &Config,
        replica: &Replica,
        client: Client,
    ) -> Self {
        let metrics = replica.metrics().clone();
        let served = config
            .guard()
            .map(|entry| Served::admission(&entry, TargetKind::Mutating, guard::PATH, false));
        let guard = served.map(|served| Guard { meter: metrics.meter_for(&served), served });
        Self {
            application,
            client,
            guard,
            drain: replica.handle().drain.clone(),
            after_hold: config.after_hold.clone(),
            failures: FailureLog::default(),
            metrics,
            meters: Mutex::default(),
        }
    }

    async fn forward(&self, Call { head, body, time, registered }: Call) -> Reply {
        let route = registered.paths.get(head.uri.path()).cloned();
        let uri = head.uri.clone();
        let log = |status: StatusCode, cause: &str| {
            self.failures.record(uri.path(), route.is_some(), status.as_u16(), cause);
        };
        let mut request = Forwarded::from_parts(head, Full::new(body.into()));
        let repeatable = route.as_ref().is_some_and(|route| route.repeatable);
        strip_hop_by_hop(request.headers_mut());
        *request.version_mut() = Version::HTTP_11;
        let retry = async |cause: &str| {
            log(StatusCode::SERVICE_UNAVAILABLE, cause);
            (reply::paced_retry(time.timeout, cause).await, Outcome::Retried)
        };
        let fail = |status, cause: &str| {
            log(status, cause);
            (reply::refusal(status, cause), Outcome::Failed)
        };
        let call = self.application.call(request);
        let (reply, outcome) = match timeout_at(time.deadline(), call).await {
            // In an upgrade the registration changes before the pods do.
            Ok(Ok(reply))
                if reply.status() == StatusCode::NOT_FOUND && repeatable && time.stated =>
            {
                retry("the application has no handler at this path").await
            }
            Ok(Ok(reply)) => {
                if reply.status().is_server_error() {
                    let body =
                        String::from_utf8_lossy(&reply.body()[..reply.body().len().min(300)]);
                    log(reply.status(), &format!("the application answered: {}", body.trim()));
                }
                relay(reply)
            }
            Ok(Err(failure @ Failure::Undelivered(_))) => retry(&failure.to_string()).await,
            Ok(Err(failure @ Failure::Unanswered(_))) if repeatable => {
                retry(&failure.to_string()).await
            }
            Ok(Err(failure)) => fail(StatusCode::BAD_GATEWAY, &failure.to_string()),
            Err(_) => fail(
                StatusCode::GATEWAY_TIMEOUT,
                "the application did not answer within the call's timeout",
            ),
        };
        if route.is_some() && matches!(outcome, Outcome::Failed | Outcome::Retried) {
            self.application.in_doubt.notify_one();
        }
        let mut meters = self.meters.lock();
        let meter = meters.entry(Series { route, outcome }).or_insert_with_key(
            |Series { route, .. }| {
                let (name, kind) = route.as_ref().map_or(("", "unregistered"), |route| {
                    (&route.name, route.kind.row().webhook_type)
                });
                // Prometheus sees no rise in a series that starts above 0.
                self.metrics.meter(name, kind, &[Outcome::Failed]);
                self.metrics.meter(name, kind, &[outcome])
            },
        );
        meter.record(outcome, time.begun.elapsed());
        reply
    }
}

fn relay(reply: Response<Bytes>) -> (Reply, Outcome) {
    let (mut head, body) = reply.into_parts();
    strip_hop_by_hop(&mut head.headers);
    head.version = Version::HTTP_11;
    let review = head.status.is_success().then(|| serde_json::from_slice::<Review>(&body).ok());
    let outcome = match review.flatten().map(|review| review.response) {
        Some(Verdict { allowed: true, .. }) => Outcome::Allowed,
        Some(Verdict { result: None, .. }) => Outcome::Denied,
        Some(Verdict { result: Some(result), .. }) if result.status == "Success" => {
            Outcome::Converted
        }
        _ if head.headers.contains_key(header::RETRY_AFTER) => Outcome::Retried,
        _ => Outcome::Failed,
    };
    (Reply::from_parts(head, Full::new(body)), outcome)
}

fn strip_hop_by_hop(headers: &mut HeaderMap) {
    // Most messages have none, and one pass is quicker than a look-up for each.
    if !headers.keys().any(|name| HOP_BY_HOP.contains(name)) {
        return;
    }
    // A length beside a transfer coding is not the body's.
    if headers.contains_key(header::TRANSFER_ENCODING) {
        headers.remove(header::CONTENT_LENGTH);
    }
    HOP_BY_HOP.iter().for_each(|name| _ = headers.remove(name));
}
