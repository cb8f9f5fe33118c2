//! Sends the application one canary.

use std::time::Duration;

use bytes::Bytes;
use evenkeel_core::canary::{Canary, Flaw, Scope, TIME_TO_EXIT};
use evenkeel_core::review::made_up;
use evenkeel_core::review::reply::Decision;
use http::header::{ACCEPT, CONNECTION, CONTENT_TYPE, USER_AGENT};
use http::{Response, StatusCode};
use tokio::time::{sleep, timeout};

use super::application::Application;
use super::pool::{Failure, Forwarded};

/// The API server's default.
pub(super) const TIMEOUT: Duration = Duration::from_secs(10);

/// How a canary ended.
pub(super) enum Trial {
    Sound(Decision),
    Flawed(Flaw),
    /// The application was down before it.
    NotSent,
    /// The application broke it off, and is down.
    Fatal,
}

pub(super) async fn run(application: &Application, canary: &Canary, patience: Duration) -> Trial {
    let Some(request) = request_for(canary) else { return Trial::NotSent };
    let reply = match timeout(patience, application.send(request)).await {
        Ok(Ok(reply)) => reply,
        Ok(Err(Failure::Undelivered(_))) => return Trial::NotSent,
        Ok(Err(_)) if has_gone_down(application).await => return Trial::Fatal,
        Ok(Err(_)) => return Trial::Flawed(Flaw::dropped()),
        Err(_) => return Trial::Flawed(Flaw::hang()),
    };
    match canary.judge(reply.status().as_u16(), reply.body()) {
        Ok(decision) => Trial::Sound(decision),
        Err(flaw) if wants_tls(application, canary, &reply).await => Trial::Flawed(Flaw {
            cause: "the application wants TLS, so leave out --plain-http".into(),
            scope: Scope::EveryObject,
            ..flaw
        }),
        Err(flaw) => Trial::Flawed(flaw),
    }
}

pub(super) async fn has_gone_down(application: &Application) -> bool {
    sleep(TIME_TO_EXIT).await;
    application.refuses_calls().await
}

/// Go and nginx answer plain HTTP on a TLS port with a 400, which looks like a dislike of the object.
async fn wants_tls(application: &Application, canary: &Canary, plain: &Response<Bytes>) -> bool {
    let request = request_for(canary).filter(|_| plain.status() == StatusCode::BAD_REQUEST);
    let Some(request) = request else { return false };
    application.try_over_tls(request).await.is_some_and(|other| other.body() != plain.body())
}

fn request_for(canary: &Canary) -> Option<Forwarded> {
    http::Request::post(format!("{}?timeout={}s", canary.path, TIMEOUT.as_secs()))
        .header(CONTENT_TYPE, "application/json")
        .header(ACCEPT, "application/json, */*")
        .header(USER_AGENT, made_up::USER_AGENT)
        .header(CONNECTION, "close")
        .body(canary.review.text.to_string().into())
        .ok()
}
