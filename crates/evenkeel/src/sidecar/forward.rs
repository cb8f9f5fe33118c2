//! Takes a call to the application, and its reply back. Nothing is admitted in its place.

use bytes::Bytes;
use http::header::{self, HeaderMap, HeaderName};
use http::{Response, StatusCode, Version};
use http_body_util::Full;
use serde::Deserialize;
use tokio::time::timeout_at;

use super::application::Application;
use super::pool::{Call, Failure};
use crate::handlers::Outcome;
use crate::replica::Replica;
use crate::server::Allowance;
use crate::server::reply::{self, Reply};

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

impl Application {
    pub async fn forward(&self, replica: &Replica, mut request: Call, time: Allowance) -> Reply {
        let route = replica.trust.borrow().registration.routes.get(request.uri().path()).cloned();
        let repeatable = route.as_ref().is_some_and(|route| route.repeatable);
        strip_hop_by_hop(request.headers_mut());
        *request.version_mut() = Version::HTTP_11;
        let retry = async |cause: &(dyn std::fmt::Display + Sync)| {
            (reply::paced_retry(time.timeout, cause).await, Outcome::Retried)
        };
        let fail = |status, cause: &dyn std::fmt::Display| {
            tracing::error!(%cause, "a call failed");
            (reply::refusal(status, cause), Outcome::Failed)
        };
        let call = self.call(request, replica.options.body_limit);
        let (reply, outcome) = match timeout_at(time.deadline(), call).await {
            // In an upgrade the registration changes before the pods do.
            Ok(Ok(reply))
                if reply.status() == StatusCode::NOT_FOUND && repeatable && time.stated =>
            {
                retry(&"the application has no handler at this path").await
            }
            Ok(Ok(reply)) => relay(reply),
            Ok(Err(failure @ Failure::Undelivered(_))) => retry(&failure).await,
            Ok(Err(failure @ Failure::Unanswered(_))) if repeatable => retry(&failure).await,
            Ok(Err(failure)) => fail(StatusCode::BAD_GATEWAY, &failure),
            Err(_) => fail(
                StatusCode::GATEWAY_TIMEOUT,
                &"the application did not answer within the call's timeout",
            ),
        };
        let mut meters = self.meters.lock();
        let meter = meters.entry((route, outcome)).or_insert_with_key(|(route, _)| {
            // Anyone can make up a path, so only a registered one is worth a series.
            let (name, kind) = route
                .as_ref()
                .map_or(("", "unregistered"), |route| (&route.name, route.kind.webhook_type()));
            replica.metrics.meter(name, kind, &[outcome])
        });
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
