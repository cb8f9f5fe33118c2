//! A client that does not keep asking for what it has been refused.

use std::sync::Arc;

use bytes::Bytes;
use evenkeel_core::backoff::Refusals;
use http::{Request, Response, StatusCode};
use kube::Client;
use kube::client::Body;
use parking_lot::Mutex;
use tokio::time::Instant;

#[derive(Clone)]
struct Answer {
    status: StatusCode,
    body: Bytes,
}

/// Wraps `client`. Until a refused request has its turn again, it gets the last answer from memory,
/// so no task needs a pace of its own.
pub fn patient(client: Client) -> Client {
    let namespace = client.default_namespace().to_owned();
    let (refusals, started) = (Arc::new(Mutex::new(Refusals::default())), Instant::now());
    let service = tower::service_fn(move |request: Request<Body>| {
        let (client, refusals) = (client.clone(), refusals.clone());
        async move { send(&client, request, &refusals, started).await }
    });
    Client::new(service, namespace)
}

async fn send(
    client: &Client,
    request: Request<Body>,
    refusals: &Mutex<Refusals<Answer>>,
    started: Instant,
) -> kube::Result<Response<Body>> {
    let asked = what_is_asked(&request);
    let remembered = refusals.lock().hold_back(&asked, started.elapsed(), fastrand::f64());
    if let Some(answer) = remembered {
        return Ok(answer.into_response());
    }
    let response = client.send(request).await?;
    let status = response.status();
    if status == StatusCode::UNAUTHORIZED || status == StatusCode::FORBIDDEN {
        let answer = Answer { status, body: response.into_body().collect_bytes().await? };
        refusals.lock().refused(asked, answer.clone());
        return Ok(answer.into_response());
    }
    if status.is_success() || status == StatusCode::NOT_FOUND {
        refusals.lock().allowed(&asked);
    }
    Ok(response)
}

/// As much of a request as RBAC goes by.
fn what_is_asked(request: &Request<Body>) -> String {
    let parameters = request.uri().query().unwrap_or_default().split('&');
    let counts = |it: &&str| it.starts_with("watch=") || it.starts_with("fieldSelector=");
    format!(
        "{} {} {:?}",
        request.method(),
        request.uri().path(),
        Vec::from_iter(parameters.filter(counts))
    )
}

impl Answer {
    fn into_response(self) -> Response<Body> {
        let mut response = Response::new(self.body.into());
        *response.status_mut() = self.status;
        response
    }
}
