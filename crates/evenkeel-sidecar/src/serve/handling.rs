//! What becomes of a call, by how the application ended it.

use bytes::Bytes;
use evenkeel_core::canary::Flaw;
use evenkeel_core::registration::{RegisteredPath, TargetKind};
use evenkeel_core::review::reply::{Decision, check};
use evenkeel_core::review::{made_up, specimen};
use evenkeel_runtime::metrics::Outcome;
use http::header::{CONTENT_ENCODING, RETRY_AFTER, USER_AGENT};
use http::request::Parts;
use http::{Method, Response, StatusCode};

use super::pool::Failure;

/// A call on its way to the application.
pub(super) struct Incoming<'a> {
    pub body: Bytes,
    /// What is registered at its path.
    pub route: Option<&'a RegisteredPath>,
    is_a_review: bool,
    /// As the API server's calls do.
    states_a_timeout: bool,
    /// Whether a peer or a command is behind it, directly or through a dry run.
    pub is_made_up: bool,
}

pub(super) enum Handling {
    /// The reply is passed on.
    Relay(Response<Bytes>, Outcome),
    /// The API server would refuse the reply, for this reason.
    Unusable(Response<Bytes>, String),
    /// There is no reply, and another replica may safely be asked.
    Retry(String),
    /// There is no reply, and the call fails.
    Fail(StatusCode, String),
}

impl<'a> Incoming<'a> {
    pub fn new(
        head: &Parts,
        body: Bytes,
        route: Option<&'a RegisteredPath>,
        states_a_timeout: bool,
    ) -> Self {
        let is_ours = head.headers.get(USER_AGENT).is_some_and(|it| it == made_up::USER_AGENT);
        // The name of a dry run's object comes in its first few hundred bytes.
        let start = &body[..body.len().min(1024)];
        let name = format!(r#""name":"{}""#, specimen::NAME);
        let is_made_up = is_ours || memchr::memmem::find(start, name.as_bytes()).is_some();
        let is_a_review = head.method == Method::POST;
        Self { body, route, is_a_review, states_a_timeout, is_made_up }
    }

    /// Whether it says anything of how the application answers a registered call. The doctor's dry
    /// runs come through the API server, but are as made up as a canary.
    pub fn is_real(&self) -> bool {
        let is_from_api_server =
            self.is_a_review && self.states_a_timeout && self.body.starts_with(br#"{"kind":""#);
        self.route.is_some() && is_from_api_server && !self.is_made_up
    }

    /// In an upgrade the registration changes before the pods do.
    pub fn lacks_a_handler(&self, reply: &Response<Bytes>) -> bool {
        reply.status() == StatusCode::NOT_FOUND && self.is_repeatable() && self.states_a_timeout
    }

    /// `ended` is `None` if time ran out.
    pub fn handling(&self, ended: Option<Result<Response<Bytes>, Failure>>) -> Handling {
        match ended {
            Some(Ok(reply)) => self.handling_of(reply),
            Some(Err(failure @ Failure::Undelivered(_))) => Handling::Retry(failure.to_string()),
            Some(Err(failure @ Failure::Unanswered(_)))
                if self.is_repeatable() && !self.is_made_up =>
            {
                Handling::Retry(failure.to_string())
            }
            Some(Err(failure)) => Handling::Fail(StatusCode::BAD_GATEWAY, failure.to_string()),
            None => Handling::Fail(
                StatusCode::GATEWAY_TIMEOUT,
                "the application did not answer within the call's timeout".into(),
            ),
        }
    }

    fn handling_of(&self, reply: Response<Bytes>) -> Handling {
        let status = reply.status();
        if !status.is_success() && reply.headers().contains_key(RETRY_AFTER) {
            return Handling::Relay(reply, Outcome::Retried);
        }
        // The API server reads a compressed reply and follows a redirect, and we do neither.
        let is_opaque =
            reply.headers().contains_key(CONTENT_ENCODING) || matches!(status.as_u16(), 307 | 308);
        if is_opaque || (!self.is_a_review && !status.is_server_error()) {
            return Handling::Relay(reply, Outcome::Failed);
        }
        let kind = self.route.map_or(TargetKind::Mutating, |route| route.kind);
        match Flaw::find(status.as_u16(), reply.body(), |reply| check(kind, &self.body, reply)) {
            Ok(Decision::Allowed | Decision::Patched(_)) => {
                Handling::Relay(reply, Outcome::Allowed)
            }
            Ok(Decision::Denied) => Handling::Relay(reply, Outcome::Denied),
            Ok(Decision::Converted) => Handling::Relay(reply, Outcome::Converted),
            Err(flaw) => Handling::Unusable(reply, flaw.cause),
        }
    }

    fn is_repeatable(&self) -> bool {
        self.route.is_some_and(|route| route.repeatable)
    }
}
