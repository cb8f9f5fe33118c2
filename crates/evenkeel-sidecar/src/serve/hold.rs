//! Keeps the application up until the sidecar has drained.
//!
//! The kubelet signals the application when its `preStop` hook ends. So that hook is a GET, which needs
//! no shell, changes nothing, and is answered after the drain.

use std::io;
use std::net::Ipv4Addr;
use std::time::Duration;

use evenkeel_runtime::reply::Reply;
use evenkeel_runtime::{DrainProgress, reply};
use http::header::{HOST, HeaderValue, LOCATION};
use http::request::Parts;
use http::uri::Authority;
use http::{HeaderMap, StatusCode, Uri};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::watch;
use tokio::time::Instant;

use crate::config::{HOLD_AT_LEAST, HOLD_PATH};

/// How long a hold waits for the drain to begin. The kubelet also runs the application's hook
/// before it restarts that container alone, and then no drain comes.
const AWAIT_DRAIN: Duration = Duration::from_secs(10);

/// What a hold does once the drain is over.
#[derive(Debug, PartialEq)]
pub(super) enum Ending {
    /// Leads on to the application's own hook.
    Redirect(HeaderValue),
    /// Answers, but no sooner than this after the request.
    NotBefore(Duration),
}

impl Ending {
    /// A request that names its own time is not the application's hook, or stands for all of it.
    pub fn of(request: &Parts, after_hold: Option<&Uri>) -> Self {
        let asked = request.uri.query().and_then(|query| query.strip_prefix(HOLD_AT_LEAST));
        if let Some(seconds) = asked.and_then(|seconds| seconds.parse::<u16>().ok()) {
            return Self::NotBefore(Duration::from_secs(seconds.into()));
        }
        let next = after_hold.and_then(|url| on_same_host(url, &request.headers));
        next.map_or(Self::NotBefore(Duration::ZERO), Self::Redirect)
    }
}

/// The containers that are being held. Each has a receiver of this channel, on which nothing is sent.
#[derive(Default)]
pub(super) struct Holds(watch::Sender<()>);

impl Holds {
    /// Answers when the container that asks may stop.
    pub async fn hold(&self, drain: &DrainProgress, ending: Ending) -> Reply {
        let (asked_at, _held) = (Instant::now(), self.0.subscribe());
        if tokio::time::timeout(AWAIT_DRAIN, drain.begun()).await.is_ok() {
            drain.released().await;
        }
        let mut reply = reply::new(StatusCode::OK, reply::TEXT, "the application may stop\n");
        match ending {
            Ending::Redirect(next) => {
                *reply.status_mut() = StatusCode::TEMPORARY_REDIRECT;
                reply.headers_mut().insert(LOCATION, next);
            }
            Ending::NotBefore(time) => tokio::time::sleep_until(asked_at + time).await,
        }
        reply
    }

    /// Waits until no container is held.
    pub async fn all_answered(&self) {
        self.0.closed().await;
    }
}

/// `url` on the host that a request with these headers was sent to. The kubelet follows a redirect
/// only there, and then makes the application's own request just as it did without us.
fn on_same_host(url: &Uri, headers: &HeaderMap) -> Option<HeaderValue> {
    let asked = Authority::try_from(headers.get(HOST)?.as_bytes()).ok()?;
    let (scheme, host, port) = (url.scheme_str()?, asked.host(), url.port_u16()?);
    format!("{scheme}://{host}:{port}{}", url.path_and_query()?).try_into().ok()
}

/// Waits on the hold of the sidecar in this pod whose health port is `port`.
pub async fn await_hold(port: u16) -> io::Result<()> {
    let mut stream = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).await?;
    stream.write_all(format!("GET {HOLD_PATH} HTTP/1.0\r\n\r\n").as_bytes()).await?;
    stream.read_u8().await.map(drop)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hold_that_names_its_time_does_not_run_the_applications_hook() {
        let ending = |query: &str| {
            let request = http::Request::get(format!("{HOLD_PATH}{query}")).header(HOST, "pod");
            let (head, ()) = request.body(()).unwrap().into_parts();
            Ending::of(&head, Some(&Uri::from_static("http://localhost:80/quit")))
        };
        assert_eq!(ending("?at-least=120"), Ending::NotBefore(Duration::from_secs(120)));
        assert_eq!(ending(""), Ending::Redirect(HeaderValue::from_static("http://pod:80/quit")));
    }

    #[test]
    fn a_redirect_keeps_the_host_and_nothing_else() {
        let next = Uri::from_static("https://localhost:8080/quit?now");
        for (host, location) in [
            ("10.0.0.7:18081", "https://10.0.0.7:8080/quit?now"),
            ("[fd00::7]:18081", "https://[fd00::7]:8080/quit?now"),
        ] {
            let headers = HeaderMap::from_iter([(HOST, HeaderValue::from_static(host))]);
            assert_eq!(on_same_host(&next, &headers).unwrap(), location);
        }
    }
}
