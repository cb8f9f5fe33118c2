//! The application in the sidecar's pod: calls to it, and whether it answers.

use std::net::IpAddr;
use std::time::Duration;

use bytes::Bytes;
use evenkeel_core::pki::Chain;
use evenkeel_core::readiness::{ApplicationHealth, Conditions};
use evenkeel_runtime::Error;
use evenkeel_runtime::tls::unverified_client;
use http::header::{HOST, HeaderValue};
use http::uri::{Authority, Scheme};
use http::{Response, Uri};
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep, timeout};

use super::handshake;
use super::pool::{Failure, Forwarded, Pool};

/// How long the application may be silent before it is asked for a sign of life.
const SILENCE: Duration = Duration::from_secs(2);
const PROBE_TIMEOUT: Duration = Duration::from_secs(5);
const PROBE_PAUSE: Duration = Duration::from_millis(100);
const PROBE_LIMIT: usize = 1 << 20;

pub(super) struct Application {
    scheme: Scheme,
    authority: Authority,
    pool: Pool,
    /// The client certificate that it is called with.
    identity: Option<Chain>,
    body_limit: usize,
    /// Whether it answers.
    pub conditions: watch::Sender<Conditions>,
    last_reply: Mutex<Option<Instant>>,
    /// Each real call that it has in hand holds a receiver.
    in_hand: watch::Sender<()>,
    call_failed: Notify,
    /// Rung when a call has timed out, which a canary may explain.
    pub in_doubt: Notify,
}

impl Application {
    pub(super) fn new(
        upstream: &Uri,
        identity: Option<Chain>,
        body_limit: usize,
    ) -> Result<Self, Error> {
        let known = |scheme: &&Scheme| [Scheme::HTTP, Scheme::HTTPS].contains(scheme);
        let bare = upstream.path_and_query().is_none_or(|rest| rest == "/");
        let (Some(scheme), Some(authority), true) =
            (upstream.scheme().filter(known), upstream.authority(), bare)
        else {
            return Err(Error::Setting(
                "the upstream must be a URL with no path, such as https://127.0.0.1:9443".into(),
            ));
        };
        let host = loopback_host(authority)?;
        let tls = (*scheme == Scheme::HTTPS).then(|| unverified_client(identity.as_ref()));
        let tls = tls.transpose().map_err(|e| Error::Start(e.to_string()))?;
        let port = authority.port_u16().unwrap_or(if tls.is_some() { 443 } else { 80 });
        Ok(Self {
            scheme: scheme.clone(),
            authority: authority.clone(),
            pool: Pool::new(host, port, tls),
            identity,
            body_limit,
            conditions: watch::Sender::new(Conditions {
                application: Some(ApplicationHealth::Down("it has yet to be asked".into())),
                ..Conditions::default()
            }),
            last_reply: Mutex::default(),
            in_hand: watch::Sender::default(),
            call_failed: Notify::new(),
            in_doubt: Notify::new(),
        })
    }

    /// Keeps `conditions` current, and closes idle connections.
    pub async fn watch(&self) {
        tokio::join!(self.judge_health(), self.pool.close_idle());
    }

    /// Sends `call`, and reads the whole reply, so that one that breaks off can be retried.
    pub(super) async fn send(&self, call: Forwarded) -> Result<Response<Bytes>, Failure> {
        self.pool.send(self.addressed(call), self.body_limit).await
    }

    /// The reply over TLS, if we were told to use none and the port speaks it all the same.
    pub(super) async fn try_over_tls(&self, call: Forwarded) -> Option<Response<Bytes>> {
        let tls = (self.scheme == Scheme::HTTP).then(|| unverified_client(None))?;
        let port = self.authority.port_u16().unwrap_or(80);
        let pool = Pool::new(loopback_host(&self.authority).ok()?, port, Some(tls.ok()?));
        timeout(SILENCE, pool.send(self.addressed(call), PROBE_LIMIT)).await.ok()?.ok()
    }

    /// [Sends](Self::send) a real call, whose end says whether the application is up.
    pub(super) async fn call(&self, call: Forwarded) -> Result<Response<Bytes>, Failure> {
        let _in_hand = self.in_hand.subscribe();
        let reply = self.send(call).await;
        *self.last_reply.lock() = reply.is_ok().then(Instant::now);
        if reply.is_err() {
            self.call_failed.notify_one();
        }
        reply
    }

    async fn judge_health(&self) {
        loop {
            let mut health = self.probe().await;
            let was_well = self.conditions.borrow().application == Some(ApplicationHealth::Well);
            if health == ApplicationHealth::Well && !was_well && self.scheme == Scheme::HTTPS {
                health = self.examine_tls().await;
            }
            self.conditions.send_if_modified(|all| {
                all.application.replace(health.clone()).as_ref() != Some(&health)
            });
            sleep(PROBE_PAUSE).await;
            if health == ApplicationHealth::Well {
                _ = timeout(SILENCE, self.call_failed.notified()).await;
            }
        }
    }

    async fn examine_tls(&self) -> ApplicationHealth {
        match timeout(PROBE_TIMEOUT, handshake::examine(&self.pool, self.identity.as_ref())).await {
            Ok(Ok(handshake)) => {
                self.conditions.send_modify(|all| all.handshake = Some(handshake));
                ApplicationHealth::Well
            }
            Ok(Err(error)) => self.down(&error.to_string()),
            Err(_) => self.down("no handshake in time"),
        }
    }

    /// Whether its port is closed. One that is only slow is not.
    pub(super) async fn refuses_calls(&self) -> bool {
        matches!(timeout(SILENCE, self.pool.knock()).await, Ok(Err(_)))
    }

    /// Waits until its port is closed, and it has answered the calls that it had in hand by then.
    pub(super) async fn stopped(&self) {
        while !self.refuses_calls().await {
            sleep(PROBE_PAUSE).await;
        }
        self.in_hand.closed().await;
    }

    async fn probe(&self) -> ApplicationHealth {
        if self.last_reply.lock().is_some_and(|at| at.elapsed() < SILENCE) {
            return ApplicationHealth::Well;
        }
        match timeout(PROBE_TIMEOUT, self.pool.knock()).await {
            Ok(Ok(())) => ApplicationHealth::Well,
            Ok(Err(cause)) => self.down(&cause),
            Err(_) => self.down("no handshake in time"),
        }
    }

    fn down(&self, cause: &str) -> ApplicationHealth {
        let way_out = match cause.contains("CertificateRequired") {
            true => "; it wants a client certificate, so give evenkeel inject --client-auth",
            false => "",
        };
        ApplicationHealth::Down(format!(
            "{}://{} does not answer: {cause}{way_out}",
            self.scheme, self.authority
        ))
    }

    /// As a server expects it, and not a proxy: with only a path and query, and with a `Host`.
    fn addressed(&self, mut call: Forwarded) -> Forwarded {
        if call.uri().authority().is_some() {
            *call.uri_mut() =
                call.uri().path_and_query().cloned().map(Uri::from).unwrap_or_default();
        }
        if !call.headers().contains_key(HOST)
            && let Ok(host) = HeaderValue::from_str(self.authority.as_str())
        {
            call.headers_mut().insert(HOST, host);
        }
        call
    }
}

/// The application's certificate is not verified, which is sound only inside the pod.
fn loopback_host(authority: &Authority) -> Result<&str, Error> {
    let host = authority.host().trim_matches(['[', ']']);
    if host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback()) {
        return Ok(host);
    }
    Err(Error::Setting(format!(
        "the upstream {} is not on loopback: have the application listen on 127.0.0.1",
        authority.host()
    )))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_loopback_is_dialled_and_with_no_brackets() {
        let host =
            |authority| loopback_host(&Authority::from_static(authority)).map(str::to_owned).ok();
        assert_eq!(host("127.0.0.2:9443").unwrap(), "127.0.0.2");
        assert_eq!(host("[::1]:9443").unwrap(), "::1");
        assert_eq!(host("localhost").unwrap(), "localhost");
        for elsewhere in ["10.0.0.1", "[::]:9443", "localhost.example", "localhost@example.com"] {
            assert_eq!(host(elsewhere), None, "{elsewhere}");
        }
    }

    #[test]
    fn a_call_is_addressed_to_a_server_and_keeps_its_own_host() {
        let application =
            Application::new(&Uri::from_static("http://[::1]:8080"), None, 1).unwrap();
        for (target, sent) in [("/a?b=c", "/a?b=c"), ("https://x/a?b", "/a?b"), ("x:443", "/")] {
            let call = http::Request::post(target).body(Default::default()).unwrap();
            let call = application.addressed(call);
            assert_eq!(call.uri().to_string(), sent);
            assert_eq!(call.headers()[HOST], "[::1]:8080");
        }
        let named = http::Request::post("/").header(HOST, "hook.svc").body(Default::default());
        assert_eq!(application.addressed(named.unwrap()).headers()[HOST], "hook.svc");
    }
}
