//! What a listener serves.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::future::BoxFuture;
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{Either, Full};
use hyper::body::Incoming;

use super::capacity::Capacity;
use crate::progress::DrainProgress;
use crate::reply::Reply;
use crate::tls::callers::Caller;
use crate::tls::server::Acceptor;

/// A reply of the replica's own, or of one of the user's routes.
pub type Streamed = http::Response<Either<Full<Bytes>, UnsyncBoxBody<Bytes, io::Error>>>;

pub fn whole(reply: Reply) -> Streamed {
    reply.map(Either::Left)
}

/// Answers every request on one port.
pub trait Service: Send + Sync {
    fn answer<'a>(
        &'a self,
        request: http::Request<Incoming>,
        caller: &'a Caller,
    ) -> BoxFuture<'a, Streamed>;
}

/// A service, and how its connections are made and ended.
pub struct Port {
    pub service: Arc<dyn Service>,
    pub tls: Option<Acceptor>,
    pub capacity: Capacity,
    pub connection_age: Duration,
    pub drain: DrainProgress,
}
