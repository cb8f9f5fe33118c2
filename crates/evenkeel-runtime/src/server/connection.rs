//! One connection, from its handshake to a parting that loses no call.
//!
//! The API server does not retry a POST that meets a closed connection, and closing an idle one
//! races with its next POST. So a connection ends in one of two ways: after a reply that says
//! `Connection: close`, or with an unasked-for "retry at once" that answers any POST on its way.

use std::convert::Infallible;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures::FutureExt;
use http::Method;
use http::header::{CONNECTION, HeaderValue};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::service::Port;
use crate::time_limit::TimeLimit;
use crate::tls::callers::Caller;

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);

/// Above the API server's 90 s, so that it is the one to close an idle connection.
const IDLE_TIMEOUT: Duration = Duration::from_secs(120);

/// How long a new connection is given to make its first request when we want to part. Go retries
/// on a connection that closes under it only if it took that one from its pool.
const FIRST_REQUEST: Duration = Duration::from_secs(1);

/// How long a call in flight is given to finish: the longest timeout that a webhook can have.
const LAST_REQUEST: Duration = Duration::from_secs(30);

/// How long the peer is given to close. Closing with unread data would reset the connection, and
/// the reset can overtake our reply.
const LINGER: Duration = Duration::from_secs(2);

const MAX_HEAD: usize = 32 << 10;

const FAREWELL: &[u8] = b"HTTP/1.1 503 Service Unavailable\r\nRetry-After: 0\r\n\
    Connection: close\r\nContent-Length: 0\r\n\r\n";

/// Serves `stream` until the peer leaves, or `part` is cancelled.
pub(super) async fn serve(stream: TcpStream, port: Arc<Port>, part: CancellationToken) {
    _ = stream.set_nodelay(true);
    let Some(tls) = &port.tls else {
        return converse(stream, Caller::Accepted, port, part).await;
    };
    let handshake = tokio::select! {
        handshake = timeout(HANDSHAKE_TIMEOUT, tls.accept(stream)) => handshake,
        () = part.cancelled().then(|()| sleep(FIRST_REQUEST)) => return,
    };
    match handshake {
        Ok(Ok((stream, caller))) => converse(stream, caller, port, part).await,
        Ok(Err(error)) => tracing::debug!(%error, "a TLS handshake failed"),
        Err(_) => tracing::debug!("a TLS handshake timed out"),
    }
}

async fn converse(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    caller: Caller,
    port: Arc<Port>,
    part: CancellationToken,
) {
    let (opened, max_age) = (Instant::now(), port.connection_age);
    let (said_close, is_api_servers) = (AtomicBool::new(false), AtomicBool::new(false));
    let service = service_fn(|request| {
        Box::pin(async {
            let is_webhook_call = is_webhook_call(&request);
            let mut reply = port.service.answer(request, &caller).await;
            is_api_servers.store(is_webhook_call, Relaxed);
            if port.drain.sends_callers_on() || part.is_cancelled() || opened.elapsed() > max_age {
                reply.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
            }
            said_close
                .store(reply.headers().get(CONNECTION).is_some_and(|it| it == "close"), Relaxed);
            Ok::<_, Infallible>(reply)
        })
    });
    let mut connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(IDLE_TIMEOUT)
        .max_buf_size(MAX_HEAD)
        .serve_connection(TokioIo::new(stream), service);

    let time_to_part = async {
        tokio::select! {
            // The age limit ends a connection whose peer has stopped reading.
            _ = timeout(max_age.saturating_add(IDLE_TIMEOUT), part.cancelled()) => {}
            // In a forced deletion SIGKILL is near, and would cut off the next call. Only the API
            // server is sure to take the farewell as a reason to retry.
            () = port.drain.sends_on(&is_api_servers) => {}
        }
        tokio::time::sleep_until(opened + FIRST_REQUEST).await;
    };
    let ended = tokio::select! {
        // A reply that is ready goes out before the timers are looked at.
        biased;
        ended = poll_fn(|cx| connection.poll_without_shutdown(cx)) => Some(ended),
        () = time_to_part => None,
    };
    let our_choice = match ended {
        Some(ended) => ended.is_err_and(|error| error.is_timeout()),
        None => {
            Pin::new(&mut connection).graceful_shutdown();
            let finished =
                timeout(LAST_REQUEST, poll_fn(|cx| connection.poll_without_shutdown(cx)));
            matches!(finished.await, Ok(Ok(())))
        }
    };

    let mut stream = connection.into_parts().io.into_inner();
    let parting = async {
        if our_choice && !said_close.load(Relaxed) {
            stream.write_all(FAREWELL).await?;
            stream.flush().await?;
        } else {
            stream.shutdown().await?;
        }
        tokio::io::copy(&mut stream, &mut tokio::io::sink()).await
    };
    _ = timeout(LINGER, parting).await;
}

/// The API server states a timeout in each of its calls.
fn is_webhook_call(request: &http::Request<Incoming>) -> bool {
    request.method() == Method::POST && TimeLimit::starting_now(request.uri().query()).stated
}
