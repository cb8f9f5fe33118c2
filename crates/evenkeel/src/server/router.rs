//! Takes a review to its handler.

use std::collections::HashMap;
use std::sync::Arc;

use evenkeel_core::review::conversion::Header;
use evenkeel_core::review::{NotAReview, conversion, decode};
use evenkeel_core::text::{is_service_path, one_line};
use http::{Method, StatusCode};
use http_body_util::Full;
use hyper::body::Incoming;
use tokio::sync::Semaphore;

use super::Allowance;
use super::body::Bodies;
use super::endpoints::{RESERVED, wrong_method};
use super::reply::{self, Reply};
use crate::error::require;
use crate::handlers::{Admission, Outcome, Refusal};
use crate::metrics::Meter;
use crate::replica::Replica;
use crate::{Conversion, Error};

/// Where handlers are served unless the user chooses a path.
const OWN_PREFIXES: [&str; 3] = ["/validate/", "/mutate/", "/convert/"];

pub(super) struct Router {
    replica: Arc<Replica>,
    admissions: HashMap<String, (Admission, Meter)>,
    conversions: HashMap<String, Vec<(Conversion, Meter)>>,
    bodies: Bodies,
    /// For the calls in hand, by path, so that a webhook that is stuck leaves the others be.
    places: HashMap<String, Semaphore>,
    other_places: Semaphore,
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
        let places = || Semaphore::new(replica.options.call_limit.min(Semaphore::MAX_PERMITS));
        Self {
            admissions: admissions.collect(),
            conversions,
            bodies,
            places: replica.knows.paths.iter().map(|path| (path.clone(), places())).collect(),
            other_places: places(),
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
        let places = self.places.get(path).unwrap_or(&self.other_places);
        let Some(_place) = places.try_acquire().ok().filter(|_| self.replica.pulse.admits()) else {
            drop(body);
            return Err(reply::paced_retry(time.timeout, "this replica is overloaded").await);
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
            Ok(self.convert(conversions, &request, time).await)
        } else {
            Err(reply::paced_retry(time.timeout, format!("this replica has no handler for {path}"))
                .await)
        }
    }

    /// In an upgrade the registration changes before the pods do. The API server may also hear of
    /// it before we do, or from a configuration that this release does not watch.
    fn may_be_a_later_release(&self, path: &str, time: Allowance) -> bool {
        self.replica.trust.borrow().registration.calls.paths.contains(path)
            || (time.stated && OWN_PREFIXES.iter().any(|prefix| path.starts_with(prefix)))
    }

    async fn convert(
        &self,
        conversions: &[(Conversion, Meter)],
        request: &conversion::Request,
        time: Allowance,
    ) -> Reply {
        let failure = |cause: &str| reply::review(request.reply(Err(&one_line(cause, 1000))));
        let headers: Vec<Header> =
            match request.objects.iter().map(|object| decode(object)).collect() {
                Ok(headers) => headers,
                Err(misfit) => {
                    return failure(&format!("an object does not say what it is: {misfit}"));
                }
            };
        let Some(first) = headers.first() else {
            return reply::review(request.reply(Ok(&[])));
        };
        let for_all =
            |(conversion, _): &&(Conversion, Meter)| headers.iter().all(|h| conversion.is_for(h));
        let Some((conversion, meter)) = conversions.iter().find(for_all) else {
            let cause =
                format!("this replica does not convert {} of {}", first.kind, first.api_version);
            return if time.stated {
                reply::paced_retry(time.timeout, cause).await
            } else {
                failure(&cause)
            };
        };
        let (reply, outcome) = match conversion.review(request, &headers, time.deadline()).await {
            Ok((reply, outcome)) => (reply::review(reply), outcome),
            Err(Refusal::Malformed(cause)) => (failure(&cause), Outcome::Failed),
            Err(Refusal::UnknownVersion(version)) => {
                let name = format!("{}/{version}", conversion.crd_name);
                let registered =
                    self.replica.trust.borrow().registration.calls.versions.contains(&name);
                let cause = format!("this replica cannot convert {name}");
                match registered || time.stated {
                    true => (reply::paced_retry(time.timeout, cause).await, Outcome::Retried),
                    false => (failure(&cause), Outcome::Failed),
                }
            }
        };
        meter.record(outcome, time.begun.elapsed());
        reply
    }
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

fn bad_request(error: NotAReview) -> Reply {
    reply::refusal(StatusCode::BAD_REQUEST, error)
}
