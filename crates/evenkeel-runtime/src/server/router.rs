//! The webhook's port: takes a call to the backend, within the limits.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use evenkeel_core::hang::Hang;
use evenkeel_core::install::container::PREFIXED_READY_PATH;
use evenkeel_core::readiness::Hanging;
use evenkeel_core::registration::TargetKind;
use futures::future::BoxFuture;
use http::header::{CONNECTION, HeaderValue};
use http::{Method, StatusCode, Uri};
use hyper::body::Incoming;
use parking_lot::Mutex;
use tokio::sync::{Semaphore, watch};
use tokio::time::Instant;

use super::body::Bodies;
use super::capacity::Capacity;
use super::mounted::Routes;
use super::probes::{Probes, read_only};
use super::service::{Service, Streamed, whole};
use super::shedding::{Heartbeat, WaitingRoom};
use crate::backend::{Backend, Call};
use crate::census::REPORT_PATH;
use crate::reply;
use crate::reply::{Reply, Unhandled};
use crate::settings::Settings;
use crate::time_limit::TimeLimit;
use crate::tls::callers::Caller;

/// A call that the backend had for less than this says nothing against it, since anyone can ask for
/// a short timeout, or send a body slowly.
const SHORTEST_HANG: Duration = Duration::from_millis(500);

pub struct Router {
    backend: Arc<dyn Backend>,
    /// The paths that the backend names.
    served: BTreeSet<String>,
    probes: Probes,
    routes: Option<Routes>,
    bodies: Bodies,
    call_limit: usize,
    /// By path, so that a webhook that is stuck leaves the others be.
    lanes: Mutex<HashMap<String, Arc<Lane>>>,
    hanging: watch::Sender<Hanging>,
    started: Instant,
    heartbeat: Arc<Heartbeat>,
    waiting_room: WaitingRoom,
}

/// The calls to one path.
struct Lane {
    /// For those in hand.
    places: Semaphore,
    hang: Mutex<Hang>,
}

impl Router {
    pub fn new(
        backend: Arc<dyn Backend>,
        probes: Probes,
        routes: Option<Routes>,
        heartbeat: Arc<Heartbeat>,
        hanging: watch::Sender<Hanging>,
        settings: &Settings,
        started: Instant,
    ) -> Self {
        let capacity = Capacity::of(settings);
        Self {
            backend,
            served: probes.capabilities.calls().paths,
            probes,
            routes,
            bodies: Bodies::new(settings.body_limit, capacity.bodies),
            call_limit: settings.call_limit.min(Semaphore::MAX_PERMITS),
            lanes: Mutex::default(),
            hanging,
            started,
            heartbeat,
            waiting_room: WaitingRoom::new(capacity.held_replies()),
        }
    }

    async fn probe(&self, uri: &Uri) -> Option<Reply> {
        if !self.probes.capabilities.takes_any_path {
            return self.probes.answer(uri, &*self.backend);
        }
        match uri.path() {
            PREFIXED_READY_PATH => Some(self.probes.delayed_readiness(uri).await),
            REPORT_PATH => Some(self.probes.report(&*self.backend)),
            _ => None,
        }
    }

    /// Whether a request is for the backend, and not for the user's routes.
    fn is_a_call(&self, uri: &Uri) -> bool {
        let path = uri.path();
        self.probes.capabilities.takes_any_path
            || self.served.contains(path)
            || self.probes.replica.trust.borrow().registered.paths.contains_key(path)
            // The API server may hear of it before we do, or from a target that we do not watch.
            || (self.backend.may_come_to_serve(path) && TimeLimit::starting_now(uri.query()).stated)
    }

    /// The API server has no way to present a client certificate in a conversion. Nor does a path that
    /// only a later release serves need one, since its reply is just "retry".
    fn is_open_to_all(&self, uri: &Uri) -> bool {
        let (path, capabilities) = (uri.path(), &self.probes.capabilities);
        if let Some(served) = capabilities.webhooks.iter().find(|served| served.path == path) {
            return served.kind == TargetKind::Crd;
        }
        match capabilities.takes_any_path {
            true => self.probes.replica.trust.borrow().registered.only_converts_at(path),
            false => self.is_a_call(uri),
        }
    }

    /// A drain waits for these to stop coming. A GET may be a probe, which never would.
    fn note_call(&self, method: &Method) {
        if method == Method::POST {
            self.probes.replica.drain.note_call(Instant::now());
        }
    }

    async fn dispatch(
        &self,
        request: http::Request<Incoming>,
        caller: &Caller,
    ) -> Result<Streamed, Unhandled> {
        if let Caller::Refused(cause) = caller
            && !self.is_open_to_all(request.uri())
        {
            return Err(reply::refusal(StatusCode::FORBIDDEN, cause));
        }
        if self.is_a_call(request.uri()) {
            return self.route(request).await.map(whole);
        }
        let Some(routes) = &self.routes else {
            let cause = format!("no webhook is served at {}", request.uri().path());
            return Err(reply::refusal(StatusCode::NOT_FOUND, cause));
        };
        self.note_call(request.method());
        Ok(routes(request).await)
    }

    async fn route(&self, request: http::Request<Incoming>) -> Result<Reply, Unhandled> {
        let (head, incoming) = request.into_parts();
        let (path, time) = (head.uri.path(), TimeLimit::starting_now(head.uri.query()));
        let registered = self.probes.replica.trust.borrow().registered.clone();
        let is_served = self.served.contains(path);
        // In an upgrade the registration changes before the pods do.
        let is_real = is_served || registered.paths.contains_key(path);
        if head.method != Method::POST && (is_served || !self.probes.capabilities.takes_any_path) {
            return Err(reply::wrong_method(&head.method, "POST"));
        }
        self.note_call(&head.method);
        let mut body = self.bodies.read(incoming, time.timeout).await?;
        if self.has_stepped_back_from(path) {
            drop(body);
            let cause = "calls fail in this replica, and another is well";
            return Err(self.waiting_room.turn_away(time.timeout, cause).await);
        }
        // Paths that nothing registers share one limit, since anyone can make one up.
        let name = if is_real { path } else { "" }.to_owned();
        let lane = self.lane(&name);
        let Some(_place) = lane.places.try_acquire().ok().filter(|_| self.heartbeat.admits())
        else {
            drop(body);
            return Err(self
                .waiting_room
                .turn_away(time.timeout, "this replica is overloaded")
                .await);
        };
        let taken = Instant::now();
        let answer = self.backend.answer(Call { head, body: body.take(), time, registered });
        let reply = self.heartbeat.timed(answer).await;
        let now = Instant::now();
        let timed_out = now >= time.deadline();
        if is_real && (!timed_out || now >= taken + SHORTEST_HANG) {
            self.note_end(name, &lane, timed_out);
        }
        reply
    }

    /// Failing the probe does not stop the calls on pooled connections.
    fn has_stepped_back_from(&self, path: &str) -> bool {
        let verdict = self.probes.replica.verdict.borrow();
        verdict.was_ready && verdict.yields && verdict.gaps.paths.contains(path)
    }

    fn note_end(&self, path: String, lane: &Lane, timed_out: bool) {
        let mut hang = lane.hang.lock();
        if hang.record(timed_out, self.started.elapsed()) {
            self.hanging.send_modify(|hanging| match hang.until() {
                Some(until) => _ = hanging.insert(path, until),
                None => _ = hanging.remove(&path),
            });
        }
    }

    fn lane(&self, path: &str) -> Arc<Lane> {
        let mut lanes = self.lanes.lock();
        if let Some(lane) = lanes.get(path) {
            return lane.clone();
        }
        let lane =
            Arc::new(Lane { places: Semaphore::new(self.call_limit), hang: Mutex::default() });
        lanes.insert(path.to_owned(), lane.clone());
        lane
    }
}

impl Service for Router {
    fn answer<'a>(
        &'a self,
        request: http::Request<Incoming>,
        caller: &'a Caller,
    ) -> BoxFuture<'a, Streamed> {
        Box::pin(async move {
            if let Some(reply) = self.probe(request.uri()).await {
                return whole(read_only(request.method(), reply));
            }
            let replica = &self.probes.replica;
            let mut reply = self.dispatch(request, caller).await.unwrap_or_else(|unhandled| {
                replica.metrics.count_unhandled(unhandled.status());
                whole(unhandled)
            });
            // The next connection can then go to the peer that is better.
            if replica.verdict.borrow().yields {
                reply.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
            }
            reply
        })
    }
}
