//! What the user adds to a replica's ports.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};

use bytes::Bytes;
use evenkeel_core::text::root_cause;
use futures::FutureExt;
use futures::future::BoxFuture;
use http::{Request, Response, StatusCode};
use http_body_util::{BodyExt, Either};
use hyper::body::{Body, Incoming};
use parking_lot::Mutex;
use tower::{BoxError, Service, ServiceExt};

use super::service::{Streamed, whole};
use crate::reply;
use crate::reply::Reply;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";
const PROMETHEUS_TEXT: &str = "text/plain; version=0.0.4; charset=utf-8";

/// A tower service with its types erased. It answers even if it fails or panics.
pub(crate) type Routes =
    Box<dyn Fn(Request<Incoming>) -> BoxFuture<'static, Streamed> + Send + Sync>;

/// Gives metrics as text.
pub(crate) type MetricsSource = Box<dyn Fn() -> String + Send + Sync>;

/// The user's routes and metrics.
#[derive(Default)]
pub struct Mounted {
    pub(crate) routes: Option<Routes>,
    pub(crate) health_routes: Option<Routes>,
    /// More metrics, for the replica's own page.
    pub metrics: Vec<MetricsSource>,
}

impl Mounted {
    /// Has `service` answer what the replica does not, on the port with TLS or on the other.
    pub fn route<S, B>(&mut self, over_tls: bool, service: S)
    where
        S: Service<Request<Incoming>, Response = Response<B>> + Clone + Send + 'static,
        S::Future: Send,
        S::Error: Into<BoxError>,
        B: Body<Data = Bytes> + Send + 'static,
        B::Error: Into<BoxError>,
    {
        // Many services are not `Sync`.
        let service = Mutex::new(service);
        let routes = move |request| {
            let answer = service.lock().clone().oneshot(request).map(streamed);
            let answer = AssertUnwindSafe(answer).catch_unwind();
            answer.map(|answer| answer.unwrap_or_else(|_| failure("it panicked"))).boxed()
        };
        let place = if over_tls { &mut self.routes } else { &mut self.health_routes };
        *place = Some(Box::new(routes));
    }
}

fn streamed<B, E>(answer: Result<Response<B>, E>) -> Streamed
where
    E: Into<BoxError>,
    B: Body<Data = Bytes> + Send + 'static,
    B::Error: Into<BoxError>,
{
    match answer {
        Ok(reply) => reply.map(|body| Either::Right(body.map_err(io::Error::other).boxed_unsync())),
        Err(error) => failure(&root_cause(&*error.into())),
    }
}

fn failure(cause: &str) -> Streamed {
    tracing::error!(cause, "a route failed");
    whole(reply::refusal(StatusCode::INTERNAL_SERVER_ERROR, "the route failed: see the log"))
}

/// The replica's `own` metrics, and then the user's.
pub(super) fn metrics_page(own: String, sources: &[MetricsSource]) -> Reply {
    let mut parts = vec![own];
    // One that panics has said so, and must not cost the others their scrape.
    parts.extend(sources.iter().filter_map(|source| catch_unwind(AssertUnwindSafe(source)).ok()));
    let (page, content_type) = join(&parts);
    reply::new(StatusCode::OK, content_type, page)
}

/// OpenMetrics ends in a marker, and allows less than Prometheus' own format. So one part with no
/// marker makes the whole page that format, in which a counter has `_total` in its name.
fn join(parts: &[String]) -> (String, &'static str) {
    const END: &str = "# EOF";
    let parts = Vec::from_iter(parts.iter().map(|it| it.trim()).filter(|it| !it.is_empty()));
    let is_open = parts.iter().all(|part| part.ends_with(END));
    let mut page = String::new();
    for part in parts {
        for line in part.lines().filter(|line| *line != END) {
            match line.strip_prefix("# TYPE ").and_then(|rest| rest.strip_suffix(" counter")) {
                Some(name) if !is_open && part.ends_with(END) => {
                    page += &format!("# TYPE {name}_total counter");
                }
                _ => page += line,
            }
            page.push('\n');
        }
    }
    match is_open {
        true => (page + END + "\n", OPEN_METRICS),
        false => (page, PROMETHEUS_TEXT),
    }
}

#[test]
fn a_page_is_in_the_format_that_all_its_parts_can_be_read_in() {
    let open = || "# TYPE a counter\na_total 1\n# EOF\n".to_owned();
    let both = "# TYPE a counter\na_total 1\nb 2\n# EOF\n";
    assert_eq!(join(&[open(), String::new(), "b 2\n# EOF".into()]), (both.into(), OPEN_METRICS));
    let mixed = "# TYPE a_total counter\na_total 1\n# TYPE b counter\nb 2\n";
    assert_eq!(join(&[open(), "# TYPE b counter\nb 2".into()]), (mixed.into(), PROMETHEUS_TEXT));
}
