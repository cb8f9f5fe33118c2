//! HTTP replies.

use std::fmt::Display;
use std::time::Duration;

use bytes::Bytes;
use evenkeel_core::text::one_line;
use http::header::{ALLOW, CONNECTION, CONTENT_TYPE, HeaderValue, RETRY_AFTER};
use http::{Method, StatusCode};
use http_body_util::Full;

/// A whole reply.
pub type Reply = http::Response<Full<Bytes>>;

/// The reply to a request that reached no webhook. It is counted by its status.
pub type Unhandled = Reply;

/// The type of a reply that is for people.
pub const TEXT: &str = "text/plain; charset=utf-8";

/// A reply with this status and body.
pub fn new(status: StatusCode, content_type: &'static str, body: impl Into<Bytes>) -> Reply {
    let mut reply = Reply::new(Full::new(body.into()));
    *reply.status_mut() = status;
    reply.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    reply
}

/// A review that holds a verdict.
pub fn review(body: Vec<u8>) -> Reply {
    new(StatusCode::OK, "application/json", body)
}

/// Names the cause, and ends the connection, on which the request's body may be left unread.
pub fn refusal(status: StatusCode, cause: impl Display) -> Reply {
    let mut reply = new(status, TEXT, one_line(&cause.to_string(), 1000) + "\n");
    reply.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
    reply
}

/// Refuses a body that is not what was expected.
pub fn bad_request(cause: impl Display) -> Unhandled {
    refusal(StatusCode::BAD_REQUEST, cause)
}

/// The API server retries ten times with no pause of its own, so the reply is held back to spread
/// those over the `timeout`.
pub async fn paced_retry(timeout: Duration, cause: impl Display) -> Reply {
    tokio::time::sleep((timeout / 12).min(Duration::from_secs(1))).await;
    retry(cause)
}

/// Sends the API server to another connection, and so perhaps to another replica.
pub fn retry(cause: impl Display) -> Reply {
    let mut reply = refusal(StatusCode::SERVICE_UNAVAILABLE, cause);
    reply.headers_mut().insert(RETRY_AFTER, HeaderValue::from_static("0"));
    reply
}

pub(crate) fn wrong_method(method: &Method, allowed: &'static str) -> Reply {
    let cause = format!("the method {method} is not allowed here: use {allowed}");
    let mut reply = refusal(StatusCode::METHOD_NOT_ALLOWED, cause);
    reply.headers_mut().insert(ALLOW, HeaderValue::from_static(allowed));
    reply
}
