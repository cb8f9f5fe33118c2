//! Takes a review to its handler.

use std::collections::HashMap;
use std::sync::Arc;

use evenkeel_core::review::{NotAReview, conversion};
use http::{Method, StatusCode};
use http_body_util::Full;
use hyper::body::Incoming;
use parking_lot::Mutex;
use tokio::sync::Semaphore;

use super::Allowance;
use super::body::Bodies;
use super::endpoints::wrong_method;
use super::reply::{self, Reply};
use super::shedding::WaitingRoom;
use crate::Conversion;
use crate::handlers::{Admission, Outcome};
use crate::metrics::Meter;
use crate::replica::Replica;

/// Where handlers are served unless the user chooses a path.
const OWN_PREFIXES: [&str; 3] = ["/validate/", "/mutate/", "/convert/"];

pub(super) struct Router {
    replica: Arc<Replica>,
    admissions: HashMap<String, (Admission, Meter)>,
    conversions: HashMap<String, Vec<(Conversion, Meter)>>,
    bodies: Bodies,
    /// For the calls in hand, by path, so that a webhook that is stuck leaves the others be.
    places: Mutex<HashMap<String, Arc<Semaphore>>>,
    waiting_room: WaitingRoom,
}

impl Router {
    pub fn new(replica: Arc<Replica>) -> Self {
        use Outcome::{Allowed, Converted, Denied, Failed, Retried};
        let (webhooks, metrics) = (&replica.webhooks, &replica.metrics);
        let admissions = webhooks.admissions.iter().map(|admission| {
            let kind = admission.kind.webhook_type();
            let meter = metrics.meter(&admission.hook.name, kind, &[Allowed, Denied, Failed]);
            (admission.path.clone(), (admission.clone(), meter))
        });
        let mut conversions: HashMap<_, Vec<_>> = HashMap::new();
        for conversion in &webhooks.conversions {
            let meter =
                metrics.meter(&conversion.crd_name, "conversion", &[Converted, Failed, Retried]);
            conversions
                .entry(conversion.path.clone())
                .or_default()
                .push((conversion.clone(), meter));
        }
        let bodies = Bodies::new(replica.options.body_limit);
        Self {
            admissions: admissions.collect(),
            conversions,
            bodies,
            places: Mutex::default(),
            waiting_room: WaitingRoom::new(),
            replica,
        }
    }

    pub async fn answer(&self, request: http::Request<Incoming>) -> Reply {
        self.route(request).await.unwrap_or_else(|refusal| {
            self.replica.metrics.count_unhandled(refusal.status());
            refusal
        })
    }

    async fn route(&self, request: http::Request<Incoming>) -> Result<Reply, Reply> {
        let (head, incoming) = request.into_parts();
        let (path, time) = (head.uri.path(), Allowance::starting_now(head.uri.query()));
        let known = self.replica.knows.paths.contains(path);
        let application = self.replica.application.as_ref().filter(|_| !known);
        if application.is_none() {
            if !known && !self.may_be_a_later_release(path, time) {
                let cause = format!("no webhook is served at {path}");
                return Err(reply::refusal(StatusCode::NOT_FOUND, cause));
            }
            if head.method != Method::POST {
                return Err(wrong_method(&head.method, "POST"));
            }
        }
        if head.method == Method::POST {
            *self.replica.last_call.lock() = Some(time.begun);
        }
        let mut body = self.bodies.read(incoming, time.timeout).await?;
        let places = self.places_of(path, known);
        let Some(_place) = places.try_acquire().ok().filter(|_| self.replica.pulse.admits()) else {
            drop(body);
            return Err(self.waiting_room.turn_away(time.timeout).await);
        };
        if let Some(application) = application {
            let request = http::Request::from_parts(head, Full::new(body.take().into()));
            return Ok(application.forward(&self.replica, request, time).await);
        }
        if let Some((admission, meter)) = self.admissions.get(path) {
            let Replica { client, gates, .. } = &*self.replica;
            let reviewed = admission.review(body.take_text()?, client, gates, time.deadline());
            let (reply, outcome) = reviewed.await.map_err(bad_request)?;
            meter.record(outcome, time.begun.elapsed());
            Ok(reply::review(reply))
        } else if let Some(conversions) = self.conversions.get(path) {
            let request = conversion::Request::parse(&body.take_text()?).map_err(bad_request)?;
            Ok(super::conversion::answer(&self.replica, conversions, &request, time).await)
        } else {
            Err(reply::paced_retry(time.timeout, format!("this replica has no handler for {path}"))
                .await)
        }
    }

    /// Paths that nothing registers share one limit, since anyone can make one up.
    fn places_of(&self, path: &str, known: bool) -> Arc<Semaphore> {
        let is_real = known || self.replica.trust.borrow().registration.routes.contains_key(path);
        let limit = self.replica.options.call_limit.min(Semaphore::MAX_PERMITS);
        let mut places = self.places.lock();
        let of_path = places.entry(if is_real { path } else { "" }.to_owned());
        of_path.or_insert_with(|| Arc::new(Semaphore::new(limit))).clone()
    }

    /// In an upgrade the registration changes before the pods do. The API server may also hear of
    /// it before we do, or from a configuration that this release does not watch.
    fn may_be_a_later_release(&self, path: &str, time: Allowance) -> bool {
        self.replica.trust.borrow().registration.calls.paths.contains(path)
            || (time.stated && OWN_PREFIXES.iter().any(|prefix| path.starts_with(prefix)))
    }
}

fn bad_request(error: NotAReview) -> Reply {
    reply::refusal(StatusCode::BAD_REQUEST, error)
}
