//! The application in the sidecar's pod: calls to it, and whether it answers.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use evenkeel_core::text::one_line;
use http::uri::{Authority, PathAndQuery, Scheme};
use http::{Method, Request, Response, Uri};
use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use hyper_rustls::HttpsConnector;
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep, timeout};

use crate::Error;
use crate::replica::Replica;

/// Below any server's own limit. A call that meets a connection as the application closes it may
/// have been delivered, and a webhook with side effects could not retry it.
const IDLE_TIMEOUT: Duration = Duration::from_secs(1);

/// How long the application may be silent before it is asked for a sign of life.
const SILENCE: Duration = Duration::from_secs(2);
const PROBE_TIMEOUT: Duration = Duration::from_secs(5);
const PROBE_PAUSE: Duration = Duration::from_millis(100);
const PROBE_LIMIT: usize = 1 << 20;

pub(crate) struct Application {
    scheme: Scheme,
    authority: Authority,
    client: Client<HttpsConnector<HttpConnector>, Full<Bytes>>,
    /// Whether it answers, or why not.
    pub health: watch::Sender<Result<(), String>>,
    last_reply: Mutex<Option<Instant>>,
    call_failed: Notify,
}

/// Why a call got no reply.
#[derive(Debug, thiserror::Error)]
pub(super) enum Failure {
    #[error("the application takes no calls: {0}")]
    Undelivered(String),
    #[error("the application broke off the call: {0}")]
    Unanswered(String),
    #[error("the application's reply is over the limit of {0} bytes: raise EVENKEEL_BODY_LIMIT")]
    TooLarge(usize),
}

impl Application {
    pub(super) fn new(upstream: &Uri) -> Result<Self, Error> {
        let known = |scheme: &&Scheme| [Scheme::HTTP, Scheme::HTTPS].contains(scheme);
        let bare = upstream.path_and_query().is_none_or(|rest| rest == "/");
        let (Some(scheme), Some(authority), true) =
            (upstream.scheme().filter(known), upstream.authority(), bare)
        else {
            return Err(Error::Setting(
                "the upstream must be a URL with no path, such as https://127.0.0.1:9443".into(),
            ));
        };
        // The application's certificate is not verified, which is sound only inside the pod.
        let address = authority.host().trim_matches(['[', ']']).parse::<std::net::IpAddr>();
        if !address.is_ok_and(|address| address.is_loopback()) && authority.host() != "localhost" {
            return Err(Error::Setting(format!(
                "the upstream {} is not on loopback: have the application listen on 127.0.0.1",
                authority.host()
            )));
        }
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        let tls = crate::server::unverified_client().map_err(|e| Error::Start(e.to_string()))?;
        let client = Client::builder(TokioExecutor::new())
            .pool_timer(TokioTimer::new())
            .pool_idle_timeout(IDLE_TIMEOUT)
            // For a hand-written server that looks for `Content-Length` as Go spells it.
            .http1_title_case_headers(true)
            .build(HttpsConnector::from((tcp, tls)));
        Ok(Self {
            scheme: scheme.clone(),
            authority: authority.clone(),
            client,
            health: watch::Sender::new(Err("it has yet to be asked".into())),
            last_reply: Mutex::default(),
            call_failed: Notify::new(),
        })
    }

    /// Keeps `health` current.
    pub async fn watch(replica: Arc<Replica>) {
        let Some(this) = &replica.application else { return std::future::pending().await };
        loop {
            let health = this.probe().await;
            if health != *this.health.borrow() {
                this.health.send_modify(|old| old.clone_from(&health));
            }
            sleep(PROBE_PAUSE).await;
            if health.is_ok() {
                _ = timeout(SILENCE, this.call_failed.notified()).await;
            }
        }
    }

    /// Sends `request`, and reads the whole reply, so that one that breaks off can be retried.
    pub(super) async fn call(
        &self,
        request: Request<Full<Bytes>>,
        limit: usize,
    ) -> Result<Response<Bytes>, Failure> {
        let reply = self.exchange(request, limit).await;
        *self.last_reply.lock() = reply.is_ok().then(Instant::now);
        if reply.is_err() {
            self.call_failed.notify_one();
        }
        reply
    }

    /// Any status is a sign of life. `OPTIONS *` is about the server, and reaches no handler.
    async fn probe(&self) -> Result<(), String> {
        if self.last_reply.lock().is_some_and(|at| at.elapsed() < SILENCE) {
            return Ok(());
        }
        let mut request = Request::new(Full::default());
        (*request.method_mut(), *request.uri_mut()) = (Method::OPTIONS, Uri::from_static("*"));
        let cause = match timeout(PROBE_TIMEOUT, self.exchange(request, PROBE_LIMIT)).await {
            Ok(Ok(_) | Err(Failure::TooLarge(_))) => return Ok(()),
            Ok(Err(Failure::Undelivered(cause) | Failure::Unanswered(cause))) => cause,
            Err(_) => "no reply in time".into(),
        };
        Err(format!("{}://{} does not answer: {cause}", self.scheme, self.authority))
    }

    async fn exchange(
        &self,
        mut request: Request<Full<Bytes>>,
        limit: usize,
    ) -> Result<Response<Bytes>, Failure> {
        let target = request.uri().path_and_query().cloned();
        let uri = Uri::builder().scheme(self.scheme.clone()).authority(self.authority.clone());
        let uri = uri.path_and_query(target.unwrap_or(PathAndQuery::from_static("/"))).build();
        *request.uri_mut() = uri.map_err(|error| Failure::Undelivered(error.to_string()))?;
        let reply =
            self.client.request(request).await.map_err(|error| match error.is_connect() {
                true => Failure::Undelivered(root_cause(&error)),
                false => Failure::Unanswered(root_cause(&error)),
            })?;
        let (head, body) = reply.into_parts();
        match Limited::new(body, limit).collect().await {
            Ok(body) => Ok(Response::from_parts(head, body.to_bytes())),
            Err(error) if error.is::<LengthLimitError>() => Err(Failure::TooLarge(limit)),
            Err(error) => Err(Failure::Unanswered(root_cause(&*error))),
        }
    }
}

fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    let causes = std::iter::successors(Some(error), |error| error.source());
    one_line(&causes.last().unwrap_or(error).to_string(), 300)
}
