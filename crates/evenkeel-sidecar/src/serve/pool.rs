//! The connections to the application.
//!
//! A call drives its connection itself. hyper-util's pool gives each connection a task, and the way
//! there and back makes a forwarded call measurably slower.

use std::io;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use evenkeel_core::text::root_cause;
use evenkeel_runtime::tls::take_leave;
use futures::FutureExt;
use http::{Request, Response};
use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use hyper::client::conn::http1;
use hyper::client::conn::http1::SendRequest;
use hyper_util::rt::TokioIo;
use parking_lot::{Mutex, MutexGuard};
use rustls::ClientConfig;
use rustls::pki_types::ServerName;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::sync::Notify;
use tokio::task::unconstrained;
use tokio::time::{Instant, sleep};
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

use super::pod_address;

/// Below any server's own limit. A call that meets a connection as the application closes it may
/// have been delivered, and a webhook with side effects could not retry it.
const IDLE_TIMEOUT: Duration = Duration::from_secs(1);

pub(super) type Forwarded = Request<Full<Bytes>>;

pub(super) struct Pool {
    host: String,
    port: u16,
    tls: Option<TlsConnector>,
    /// Oldest first.
    idle: Mutex<Vec<Idle>>,
    has_idle: Notify,
}

struct Idle {
    connection: Connection,
    since: Instant,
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

struct Connection {
    /// Dropped first, which tells `io` to close.
    sender: SendRequest<Full<Bytes>>,
    io: Io,
}

/// Reads and writes while it is polled, and ends with the connection.
struct Io(Pin<Box<dyn Future<Output = ()> + Send>>);

enum Attempt {
    Sent(Result<Response<Bytes>, Failure>),
    /// The connection had closed, and no byte of this call was written.
    Unsent(Forwarded),
}

impl Pool {
    pub fn new(host: &str, port: u16, tls: Option<ClientConfig>) -> Self {
        let tls = tls.map(|config| Arc::new(config).into());
        Self { host: host.into(), port, tls, idle: Mutex::default(), has_idle: Notify::new() }
    }

    /// Sends `call` at most once, and reads the whole reply.
    pub async fn send(
        &self,
        mut call: Forwarded,
        limit: usize,
    ) -> Result<Response<Bytes>, Failure> {
        loop {
            let idle = self.unexpired().pop();
            let is_new = idle.is_none();
            let mut connection = match idle {
                Some(idle) => idle.connection,
                // In a box, or every call would carry the room for a handshake.
                None => Box::pin(self.connect())
                    .await
                    .map_err(|error| Failure::Undelivered(root_cause(&error)))?,
            };
            match connection.attempt(call, limit).await {
                Attempt::Sent(reply) => {
                    if reply.is_ok() && connection.sender.is_ready() {
                        self.idle.lock().push(Idle { connection, since: Instant::now() });
                        self.has_idle.notify_one();
                    }
                    return reply;
                }
                Attempt::Unsent(_) if is_new => {
                    return Err(Failure::Undelivered("it closed a new connection".into()));
                }
                Attempt::Unsent(unsent) => call = unsent,
            }
        }
    }

    /// Connects, shakes hands and leaves. A handler may not survive any request that is no review.
    pub async fn knock(&self) -> Result<(), String> {
        let knocked = async {
            match &self.tls {
                Some(tls) => take_leave(self.dial_over(tls).await?).await,
                None => self.dial().await.map(drop),
            }
        };
        knocked.await.map_err(|error| root_cause(&error))
    }

    /// Never ends.
    pub async fn close_idle(&self) {
        loop {
            if self.unexpired().is_empty() {
                self.has_idle.notified().await;
            }
            sleep(IDLE_TIMEOUT / 2).await;
        }
    }

    /// Closes the rest, since a server with one thread hears nobody else while one is open.
    fn unexpired(&self) -> MutexGuard<'_, Vec<Idle>> {
        let mut idle = self.idle.lock();
        let expired = idle.partition_point(|idle| idle.since.elapsed() >= IDLE_TIMEOUT);
        idle.drain(..expired);
        idle
    }

    async fn connect(&self) -> io::Result<Connection> {
        match &self.tls {
            Some(tls) => Connection::over(self.dial_over(tls).await?).await,
            None => Connection::over(self.dial().await?).await,
        }
    }

    /// A new connection, which is not pooled.
    pub async fn dial_over(&self, tls: &TlsConnector) -> io::Result<TlsStream<TcpStream>> {
        let name = ServerName::try_from(self.host.clone()).map_err(io::Error::other)?;
        tls.connect(name, self.dial().await?).await
    }

    async fn dial(&self) -> io::Result<TcpStream> {
        let stream = pod_address::connect(&self.host, self.port).await?;
        stream.set_nodelay(true).map(|()| stream)
    }
}

impl Connection {
    async fn over(
        stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    ) -> io::Result<Self> {
        let mut http = http1::Builder::new();
        // For a hand-written server that looks for `Content-Length` as Go spells it.
        let handshake = http.title_case_headers(true).handshake(TokioIo::new(stream));
        let (sender, driver) = handshake.await.map_err(io::Error::other)?;
        // hyper also gives a fault to the call that it hits.
        Ok(Self { sender, io: Io(Box::pin(driver.map(drop).fuse())) })
    }

    async fn attempt(&mut self, call: Forwarded, limit: usize) -> Attempt {
        let queued = self.sender.try_send_request(call);
        let mut attempt = pin!(async {
            match queued.await {
                Ok(reply) => Attempt::Sent(read(reply, limit).await),
                Err(mut failed) => match failed.take_message() {
                    Some(call) => Attempt::Unsent(call),
                    None => Attempt::Sent(Err(Failure::Unanswered(root_cause(failed.error())))),
                },
            }
        });
        std::future::poll_fn(|cx| {
            _ = self.io.0.poll_unpin(cx);
            attempt.poll_unpin(cx)
        })
        .await
    }
}

impl Drop for Io {
    /// Says TLS's goodbye, which some servers log the lack of.
    fn drop(&mut self) {
        unconstrained(&mut self.0).now_or_never();
    }
}

async fn read(
    reply: Response<hyper::body::Incoming>,
    limit: usize,
) -> Result<Response<Bytes>, Failure> {
    let (head, body) = reply.into_parts();
    match Limited::new(body, limit).collect().await {
        Ok(body) => Ok(Response::from_parts(head, body.to_bytes())),
        Err(error) if error.is::<LengthLimitError>() => Err(Failure::TooLarge(limit)),
        Err(error) => Err(Failure::Unanswered(root_cause(&*error))),
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    use tokio::net::TcpListener;

    use super::*;

    const KEPT: &str = "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok";
    const CHUNKED: &str =
        "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\no\r\n1\r\nk\r\n0\r\n\r\n";

    async fn listening() -> (Pool, TcpListener) {
        let server = TcpListener::bind("127.0.0.1:0").await.unwrap();
        (Pool::new("127.0.0.1", server.local_addr().unwrap().port(), None), server)
    }

    async fn in_time<T>(step: impl Future<Output = T>) -> T {
        tokio::time::timeout(Duration::from_secs(30), step).await.expect("it hangs")
    }

    async fn call(pool: &Pool) -> Result<Bytes, Failure> {
        in_time(pool.send(Forwarded::default(), 10)).await.map(Response::into_body)
    }

    async fn answer(stream: &mut TcpStream, reply: &str) {
        let mut head = Vec::new();
        while !head.ends_with(b"\r\n\r\n") {
            head.push(in_time(stream.read_u8()).await.unwrap());
        }
        stream.write_all(reply.as_bytes()).await.unwrap();
    }

    async fn closed(stream: &mut (impl AsyncRead + Unpin)) {
        assert_eq!(in_time(stream.read(&mut [0])).await.unwrap(), 0);
    }

    async fn accept_and_answer(server: &TcpListener, reply: &str) -> TcpStream {
        let (mut stream, _) = in_time(server.accept()).await.unwrap();
        answer(&mut stream, reply).await;
        stream
    }

    async fn answered_on_a_new_connection(pool: &Pool, server: &TcpListener) -> TcpStream {
        let (reply, stream) = tokio::join!(call(pool), accept_and_answer(server, KEPT));
        assert_eq!(reply.unwrap(), "ok");
        stream
    }

    /// The runtime hears of sockets in the order of their events, so it has heard of earlier ones.
    async fn all_is_heard() {
        let (pool, server) = listening().await;
        answered_on_a_new_connection(&pool, &server).await;
    }

    #[tokio::test]
    async fn calls_share_a_connection() {
        let (pool, server) = listening().await;
        let mut stream = answered_on_a_new_connection(&pool, &server).await;
        drop(server);
        for reply in [CHUNKED, KEPT, CHUNKED] {
            pool.idle.lock()[0].since += Duration::from_secs(60);
            assert_eq!(tokio::join!(call(&pool), answer(&mut stream, reply)).0.unwrap(), "ok");
        }
    }

    #[tokio::test]
    async fn a_connection_that_ended_while_idle_costs_no_call() {
        for last_words in ["", "HTTP/1.1 408 Request Timeout\r\nContent-Length: 0\r\n\r\n"] {
            let (pool, server) = listening().await;
            let mut stream = answered_on_a_new_connection(&pool, &server).await;
            stream.write_all(last_words.as_bytes()).await.unwrap();
            drop(stream);
            all_is_heard().await;
            drop((answered_on_a_new_connection(&pool, &server).await, server));
            all_is_heard().await;
            assert!(matches!(call(&pool).await, Err(Failure::Undelivered(_))));
        }
    }

    #[tokio::test]
    async fn a_call_that_was_written_is_not_sent_again() {
        for part in ["", "HTTP/1.1 2", &KEPT[..KEPT.len() - 1], "not HTTP\r\n\r\n"] {
            let (pool, server) = listening().await;
            let mut stream = answered_on_a_new_connection(&pool, &server).await;
            drop(server);
            pool.idle.lock()[0].since += Duration::from_secs(60);
            let breaks_off = async move { answer(&mut stream, part).await };
            let (reply, ()) = tokio::join!(call(&pool), breaks_off);
            assert!(matches!(reply, Err(Failure::Unanswered(_))), "{part}: {reply:?}");
        }
    }

    #[tokio::test]
    async fn a_reply_may_end_with_its_connection_and_has_a_limit() {
        for (reply, fits) in [("0123456789", true), ("0123456789x", false)] {
            let ((pool, server), sent) =
                (listening().await, format!("HTTP/1.0 200 OK\r\n\r\n{reply}"));
            match tokio::join!(call(&pool), accept_and_answer(&server, &sent).map(drop)).0 {
                Ok(body) => assert!(fits && body == reply),
                Err(failure) => assert!(!fits && matches!(failure, Failure::TooLarge(10))),
            }
            assert!(pool.idle.lock().is_empty());
        }
    }

    #[tokio::test]
    async fn a_call_that_is_given_up_takes_its_connection_with_it() {
        let (pool, server) = listening().await;
        let mut stream = tokio::select! {
            reply = call(&pool) => panic!("{reply:?}"),
            stream = accept_and_answer(&server, "") => stream,
        };
        closed(&mut stream).await;
        answered_on_a_new_connection(&pool, &server).await;
    }

    #[tokio::test]
    async fn an_expired_connection_is_closed_by_the_next_call_or_in_time() {
        let (pool, server) = listening().await;
        let mut old = answered_on_a_new_connection(&pool, &server).await;
        pool.idle.lock()[0].since -= IDLE_TIMEOUT;
        let one_at_a_time = closed(&mut old).then(|()| accept_and_answer(&server, KEPT));
        let (reply, mut new) = tokio::join!(call(&pool), one_at_a_time);
        assert_eq!(reply.unwrap(), "ok");
        tokio::select! {
            () = pool.close_idle() => unreachable!(),
            () = closed(&mut new) => {}
        }
    }

    #[tokio::test]
    async fn however_many_are_dropped_at_once_each_is_shut_down() {
        let (mut connections, mut others) = (Vec::new(), Vec::new());
        for _ in 0..300 {
            // With a half kept, only a shutdown ends the stream, and a drop does not.
            let (ours, theirs) = tokio::io::duplex(1);
            let ((kept, writer), (reader, silent)) = (tokio::io::split(ours), tokio::io::duplex(1));
            connections.push(Connection::over(tokio::io::join(reader, writer)).await.unwrap());
            others.push((theirs, kept, silent));
        }
        drop(connections);
        for (theirs, ..) in &mut others {
            closed(theirs).await;
        }
    }
}
