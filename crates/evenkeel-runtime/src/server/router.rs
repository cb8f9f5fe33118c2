//! The webhook's port: takes a call to the backend, within the limits.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use evenkeel_core::install::container::PREFIXED_READY_PATH;
use futures::future::BoxFuture;
use http::{Method, StatusCode, Uri};
use hyper::body::Incoming;
use parking_lot::Mutex;
use tokio::sync::Semaphore;

use super::body::Bodies;
use super::probes::{Probes, read_only};
use super::service::Service;
use super::shedding::{Heartbeat, WaitingRoom};
use crate::backend::{Backend, Call};
use crate::census::REPORT_PATH;
use crate::metrics::Metrics;
use crate::reply;
use crate::reply::{Reply, Unhandled};
use crate::settings::Settings;
use crate::time_limit::TimeLimit;

pub struct Router {
    backend: Arc<dyn Backend>,
    /// The paths that the backend names.
    served: BTreeSet<String>,
    probes: Probes,
    metrics: Arc<Metrics>,
    bodies: Bodies,
    call_limit: usize,
    /// For the calls in hand, by path, so that a webhook that is stuck leaves the others be.
    places: Mutex<HashMap<String, Arc<Semaphore>>>,
    heartbeat: Arc<Heartbeat>,
    waiting_room: WaitingRoom,
}

impl Router {
    pub fn new(
        backend: Arc<dyn Backend>,
        probes: Probes,
        metrics: Arc<Metrics>,
        heartbeat: Arc<Heartbeat>,
        settings: &Settings,
    ) -> Self {
        Self {
            backend,
            served: probes.capabilities.calls().paths,
            probes,
            metrics,
            bodies: Bodies::new(settings.body_limit),
            call_limit: settings.call_limit.min(Semaphore::MAX_PERMITS),
            places: Mutex::default(),
            heartbeat,
            waiting_room: WaitingRoom::new(),
        }
    }

    fn probe(&self, uri: &Uri) -> Option<Reply> {
        if !self.probes.capabilities.takes_any_path {
            return self.probes.answer(uri);
        }
        match uri.path() {
            PREFIXED_READY_PATH => Some(self.probes.readiness(uri)),
            REPORT_PATH => Some(self.probes.report()),
            _ => None,
        }
    }

    async fn route(&self, request: http::Request<Incoming>) -> Result<Reply, Unhandled> {
        let (head, incoming) = request.into_parts();
        let (path, time) = (head.uri.path(), TimeLimit::starting_now(head.uri.query()));
        let registered = self.probes.trust.borrow().registered.clone();
        let is_served = self.served.contains(path);
        // In an upgrade the registration changes before the pods do.
        let is_real = is_served || registered.paths.contains_key(path);
        if is_served || !self.probes.capabilities.takes_any_path {
            // The API server may hear of it before we do, or from a target that we do not watch.
            if !(is_real || (time.stated && self.backend.may_come_to_serve(path))) {
                let cause = format!("no webhook is served at {path}");
                return Err(reply::refusal(StatusCode::NOT_FOUND, cause));
            }
            if head.method != Method::POST {
                return Err(reply::wrong_method(&head.method, "POST"));
            }
        }
        if head.method == Method::POST {
            self.probes.drain.note_call(time.begun);
        }
        let mut body = self.bodies.read(incoming, time.timeout).await?;
        // Paths that nothing registers share one limit, since anyone can make one up.
        let places = self.places_of(if is_real { path } else { "" });
        let Some(_place) = places.try_acquire().ok().filter(|_| self.heartbeat.admits()) else {
            drop(body);
            return Err(self.waiting_room.turn_away(time.timeout).await);
        };
        self.backend.answer(Call { head, body: body.take(), time, registered }).await
    }

    fn places_of(&self, path: &str) -> Arc<Semaphore> {
        let mut places = self.places.lock();
        let of_path = places.entry(path.to_owned());
        of_path.or_insert_with(|| Arc::new(Semaphore::new(self.call_limit))).clone()
    }
}

impl Service for Router {
    fn answer(&self, request: http::Request<Incoming>) -> BoxFuture<'_, Reply> {
        Box::pin(async move {
            if let Some(reply) = self.probe(request.uri()) {
                return read_only(request.method(), reply);
            }
            self.route(request).await.unwrap_or_else(|unhandled| {
                self.metrics.count_unhandled(unhandled.status());
                unhandled
            })
        })
    }
}
