//! What a listener serves.

use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use hyper::body::Incoming;

use crate::progress::DrainProgress;
use crate::reply::Reply;
use crate::tls::Acceptor;

/// Answers every request on one port.
pub trait Service: Send + Sync {
    fn answer(&self, request: http::Request<Incoming>) -> BoxFuture<'_, Reply>;
}

/// A service, and how its connections are made and ended.
pub struct Port {
    pub service: Arc<dyn Service>,
    pub tls: Option<Acceptor>,
    pub connection_age: Duration,
    pub drain: DrainProgress,
}
