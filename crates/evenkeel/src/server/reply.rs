//! HTTP replies.

use std::fmt::Display;
use std::time::Duration;

use bytes::Bytes;
use evenkeel_core::text::one_line;
use http::StatusCode;
use http::header::{CONNECTION, CONTENT_TYPE, HeaderValue, RETRY_AFTER};
use http_body_util::Full;

pub(crate) type Reply = http::Response<Full<Bytes>>;

pub(crate) const TEXT: &str = "text/plain; charset=utf-8";

pub(crate) fn new(status: StatusCode, content_type: &'static str, body: impl Into<Bytes>) -> Reply {
    let mut reply = Reply::new(Full::new(body.into()));
    *reply.status_mut() = status;
    reply.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    reply
}

pub(crate) fn review(body: Vec<u8>) -> Reply {
    new(StatusCode::OK, "application/json", body)
}

/// Names the cause, and ends the connection, on which the request's body may be left unread.
pub(crate) fn refusal(status: StatusCode, cause: impl Display) -> Reply {
    let mut reply = new(status, TEXT, one_line(&cause.to_string(), 1000) + "\n");
    reply.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
    reply
}

/// The API server retries ten times with no pause of its own, so the reply is held back to spread
/// those over the `timeout`.
pub(crate) async fn paced_retry(timeout: Duration, cause: impl Display) -> Reply {
    tokio::time::sleep((timeout / 12).min(Duration::from_secs(1))).await;
    retry(cause)
}

/// Sends the API server to another connection, and so perhaps to another replica.
pub(super) fn retry(cause: impl Display) -> Reply {
    let mut reply = refusal(StatusCode::SERVICE_UNAVAILABLE, cause);
    reply.headers_mut().insert(RETRY_AFTER, HeaderValue::from_static("0"));
    reply
}
