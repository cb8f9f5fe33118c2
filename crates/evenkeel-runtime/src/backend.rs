//! The seam between a replica and whatever gives the verdicts.

use std::collections::BTreeMap;
use std::sync::Arc;

use evenkeel_core::readiness::Conditions;
use evenkeel_core::registration::{Capabilities, Registered};
use futures::future::BoxFuture;
use tokio::sync::watch;

use crate::census::Peers;
use crate::reply;
use crate::reply::{Reply, Unhandled};
use crate::time_limit::TimeLimit;

/// What answers a replica's calls. The replica sees to TLS, limits, probes and the drain.
pub trait Backend: Send + Sync + 'static {
    /// What it can answer. It is asked once, at the start.
    fn capabilities(&self) -> Capabilities;

    /// Whether it is well, from now on.
    fn conditions(&self) -> watch::Receiver<Conditions>;

    /// By path, the fingerprint of the rules that it wants at run time, once it knows them.
    fn narrowing(&self) -> BTreeMap<String, Option<String>> {
        BTreeMap::new()
    }

    /// Answers a call at a path that it serves, that is registered, or that it
    /// [may come to serve](Self::may_come_to_serve).
    fn answer(&self, call: Call) -> BoxFuture<'_, Result<Reply, Unhandled>>;

    /// Whether a later release may serve `path`, so that the API server must not be told 404.
    fn may_come_to_serve(&self, _path: &str) -> bool {
        false
    }

    /// Its answer to a GET on the health port, if it has a route there.
    fn health_route(&self, _head: &http::request::Parts) -> Option<BoxFuture<'_, Reply>> {
        None
    }

    /// Its own background work, which never ends. It is told what the targets register.
    fn maintain(
        self: Arc<Self>,
        _registered: watch::Receiver<Arc<Registered>>,
        _peers: Peers,
    ) -> BoxFuture<'static, ()> {
        Box::pin(std::future::pending())
    }
}

/// A request on the webhook's port, read whole and within the limits.
#[derive(Debug)]
pub struct Call {
    /// Its method, path and headers.
    pub head: http::request::Parts,
    /// Its body.
    pub body: Vec<u8>,
    /// The time that it has.
    pub time: TimeLimit,
    /// What the targets registered when it arrived.
    pub registered: Arc<Registered>,
}

impl Call {
    /// Takes the body out. One check of the whole spares the parser one for each string.
    pub fn take_text(&mut self) -> Result<String, Unhandled> {
        String::from_utf8(std::mem::take(&mut self.body))
            .map_err(|_| reply::bad_request("the body is not UTF-8"))
    }
}
