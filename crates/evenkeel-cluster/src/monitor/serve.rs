//! Serves the monitor's metrics and probes.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use http::StatusCode;
use http::header::{CONTENT_TYPE, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::net::TcpListener;
use tokio::time::{sleep, timeout};

use super::board::Board;

/// Each connection takes one request and lasts at most this long, so stalled ones don't pile up.
const CONNECTION_LIFE: Duration = Duration::from_secs(10);

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// Never returns.
pub(super) async fn serve(listener: TcpListener, board: Arc<Mutex<Board>>) {
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            sleep(Duration::from_millis(100)).await;
            continue;
        };
        let board = board.clone();
        let service = service_fn(move |request| {
            std::future::ready(Ok::<_, Infallible>(answer(request.uri().path(), &board.lock())))
        });
        let serving =
            http1::Builder::new().keep_alive(false).serve_connection(TokioIo::new(stream), service);
        tokio::spawn(timeout(CONNECTION_LIFE, serving));
    }
}

fn answer(path: &str, board: &Board) -> http::Response<String> {
    let (status, body) = match path {
        "/metrics" => (StatusCode::OK, board.render()),
        "/readyz" if !board.has_probed() => {
            (StatusCode::SERVICE_UNAVAILABLE, "no round has ended yet\n".into())
        }
        "/readyz" | "/livez" => (StatusCode::OK, "ok\n".into()),
        _ => (StatusCode::NOT_FOUND, "try /metrics, /livez or /readyz\n".into()),
    };
    let media = if path == "/metrics" { OPEN_METRICS } else { "text/plain" };
    let mut response = http::Response::new(body);
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(media));
    response
}
