//! Takes a call to the application, and its reply back. Nothing is admitted in its place.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use evenkeel_core::guard;
use evenkeel_core::readiness::Conditions;
use evenkeel_core::registration::{Capabilities, Registered, RegisteredPath, Served, TargetKind};
use evenkeel_core::review::made_up::WENT_DOWN;
use evenkeel_runtime::metrics::{Meter, Metrics, Outcome};
use evenkeel_runtime::reply::{Reply, Unhandled};
use evenkeel_runtime::{Backend, Call, Handle, Peers, Replica, reply};
use futures::FutureExt;
use futures::future::{BoxFuture, OptionFuture};
use http::header::{HeaderMap, HeaderName};
use http::request::Parts;
use http::{Response, StatusCode, Uri, Version, header};
use http_body_util::Full;
use kube::Client;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::{sleep, timeout_at};
use tokio_util::sync::CancellationToken;

use super::application::Application;
use super::canaries::Canaries;
use super::failure_log::FailureLog;
use super::handling::{Handling, Incoming};
use super::hold::{Ending, Holds};
use super::pool::{Failure, Forwarded};
use super::real_calls::RealCalls;
use super::route::Route;
use super::trial::has_gone_down;
use crate::config::{Config, HOLD_PATH};

/// Before a call is handed on. It is short, since no peer may turn out to be better.
const HAND_ON_PAUSE: Duration = Duration::from_millis(100);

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

/// The sidecar's backend.
pub(super) struct Forwarder {
    application: Application,
    route: Option<Route>,
    client: Client,
    /// The one webhook that it answers itself.
    guard: Option<Guard>,
    replica: Handle,
    sigterm: CancellationToken,
    real_calls: RealCalls,
    holds: Holds,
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
        let ending = || Ending::of(head, self.after_hold.as_ref());
        (head.uri.path() == HOLD_PATH)
            .then(|| self.holds.hold(&self.replica.drain, ending()).boxed())
    }

    fn maintain(
        self: Arc<Self>,
        registered: watch::Receiver<Arc<Registered>>,
        peers: Peers,
    ) -> BoxFuture<'static, ()> {
        Box::pin(async move {
            let Self { application, client, replica, real_calls, route, .. } = &*self;
            tokio::join!(
                OptionFuture::from(route.as_ref().map(|it| it.prove(client, application, replica))),
                application.watch(),
                Canaries { application, client, replica, registered, peers }.keep_trying(),
                real_calls.keep_repeating(application, replica),
            );
        })
    }
}

impl Forwarder {
    pub fn new(
        application: Application,
        route: Option<Route>,
        config: &Config,
        replica: &Replica,
        client: Client,
        sigterm: CancellationToken,
    ) -> Self {
        let metrics = replica.metrics().clone();
        let served = config
            .guard()
            .map(|entry| Served::admission(&entry, TargetKind::Mutating, guard::PATH, false));
        let guard = served.map(|served| Guard { meter: metrics.meter_for(&served), served });
        Self {
            application,
            route,
            client,
            guard,
            replica: replica.handle().clone(),
            sigterm,
            real_calls: RealCalls::default(),
            holds: Holds::default(),
            after_hold: config.after_hold.clone(),
            failures: FailureLog::default(),
            metrics,
            meters: Mutex::default(),
        }
    }

    /// Waits until the application has been let go and has stopped, and nothing else is held.
    pub async fn application_has_stopped(&self) {
        self.replica.drain.released().await;
        self.application.stopped().await;
        self.holds.all_answered().await;
    }

    async fn forward(&self, Call { head, body, time, registered }: Call) -> Reply {
        let uri = head.uri.clone();
        let route = registered.paths.get(uri.path());
        let incoming = Incoming::new(&head, body.into(), route, time.stated);
        let mut request = Forwarded::from_parts(head, Full::new(incoming.body.clone()));
        strip_hop_by_hop(request.headers_mut());
        // A compressed reply could not be checked.
        request.headers_mut().remove(header::ACCEPT_ENCODING);
        *request.version_mut() = Version::HTTP_11;
        let ended = timeout_at(time.deadline(), self.application.call(request)).await.ok();
        if ended.is_none() && route.is_some() {
            self.application.in_doubt.notify_one();
        }
        let log = |status: StatusCode, cause: &str| {
            self.failures.record(uri.path(), route.is_some(), status.as_u16(), cause);
        };
        let was_delivered = matches!(ended, Some(Ok(_) | Err(Failure::Unanswered(_))));
        let may_be_fatal = was_delivered && incoming.is_made_up;
        // Whoever sent it cannot see that behind our open port, and must not go on to the next replica.
        let handling = if may_be_fatal && has_gone_down(&self.application).await {
            Handling::Fail(StatusCode::BAD_GATEWAY, WENT_DOWN.into())
        } else {
            incoming.handling(ended)
        };
        let (reply, outcome) = match handling {
            Handling::Relay(reply, outcome) => {
                if incoming.is_real() && !matches!(outcome, Outcome::Failed | Outcome::Retried) {
                    self.real_calls.note_answer(&self.application, uri.path());
                }
                (relayed(reply), outcome)
            }
            Handling::Unusable(reply, cause) => {
                log(reply.status(), &cause);
                // The API server may take a 2xx that we do not, so that one must not cost it the call.
                let has_time =
                    !reply.status().is_success() || time.begun.elapsed() < time.timeout / 5;
                let may_hand_on = self.look_into(uri.path(), &incoming, &registered) && has_time;
                if incoming.lacks_a_handler(&reply) {
                    let cause = "the application has no handler at this path";
                    (reply::paced_retry(time.timeout, cause).await, Outcome::Retried)
                } else if may_hand_on {
                    sleep(HAND_ON_PAUSE.min(time.timeout / 12)).await;
                    (reply::retry(&cause), Outcome::Retried)
                } else {
                    (relayed(reply), Outcome::Failed)
                }
            }
            Handling::Retry(cause) => {
                log(StatusCode::SERVICE_UNAVAILABLE, &cause);
                (self.retry_later(time.timeout, &cause).await, Outcome::Retried)
            }
            Handling::Fail(status, cause) => {
                log(status, &cause);
                (reply::refusal(status, &cause), Outcome::Failed)
            }
        };
        self.count(route.cloned(), outcome, time.begun.elapsed());
        reply
    }

    /// The pause gives the application time to come back. Once it has stopped for good, that would only
    /// keep the pod, and a successor may be waiting for the pod to go.
    async fn retry_later(&self, timeout: Duration, cause: &str) -> Reply {
        let pod_ends = self.replica.drain.released().then(|()| self.sigterm.cancelled());
        tokio::select! {
            reply = reply::paced_retry(timeout, cause) => reply,
            () = pod_ends => reply::retry("the application has stopped"),
        }
    }

    /// Has a call that got an unusable reply repeated, and says whether a peer may answer it meanwhile.
    fn look_into(&self, path: &str, call: &Incoming<'_>, registered: &Registered) -> bool {
        let is_harmless = registered.harmless.iter().any(|entry| entry.path == path);
        let Some(route) = call.route.filter(|_| call.is_real() && is_harmless) else {
            return false;
        };
        self.real_calls.note_failure(path, route.kind, &call.body)
            && route.repeatable
            && !self.replica.verdict().shared_gaps.paths.contains(path)
    }

    fn count(&self, route: Option<RegisteredPath>, outcome: Outcome, time: Duration) {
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
        meter.record(outcome, time);
    }
}

fn relayed(reply: Response<Bytes>) -> Reply {
    let (mut head, body) = reply.into_parts();
    strip_hop_by_hop(&mut head.headers);
    head.version = Version::HTTP_11;
    Reply::from_parts(head, Full::new(body))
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
