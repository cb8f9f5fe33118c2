//! The running server, as the rest of the program sees it.

use std::fmt;

/// A handle to a [`Server`](crate::Server), which is cheap to clone and outlives it.
///
/// ```no_run
/// # async fn controller() {}
/// # fn example(server: evenkeel::Server) {
/// let handle = server.handle();
/// tokio::spawn(async move {
///     if handle.ready().await {
///         tokio::select! {
///             () = controller() => handle.shut_down(),
///             () = handle.draining() => {}
///         }
///     }
/// });
/// # }
/// ```
#[derive(Clone)]
pub struct Handle(pub(crate) evenkeel_runtime::Handle);

impl Handle {
    /// Whether the readiness probe passes.
    pub fn is_ready(&self) -> bool {
        self.0.is_ready()
    }

    /// Waits until the server is Ready. Returns `false` if it has begun to drain or has ended.
    pub async fn ready(&self) -> bool {
        self.0.ready().await
    }

    /// Whether the server has begun to drain, or has ended.
    pub fn is_draining(&self) -> bool {
        self.0.drain.has_begun()
    }

    /// Waits until the server has begun to drain, or has ended. Calls go on arriving for a while, so
    /// this is the time to give up a lease, and not to drop what the handlers use.
    pub async fn draining(&self) {
        self.0.drain.begun().await;
    }

    /// Waits until the server has answered its last call, or has ended in any other way.
    pub async fn stopped(&self) {
        self.0.drain.over().await;
    }

    /// Starts the drain, as SIGTERM does.
    pub fn shut_down(&self) {
        self.0.stop.cancel();
    }

    /// evenkeel's own metrics in the OpenMetrics format, for a program that serves them elsewhere.
    pub fn metrics(&self) -> String {
        self.0.metrics()
    }
}

impl fmt::Debug for Handle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_struct("Handle").field("is_ready", &self.is_ready()))
            .field("is_draining", &self.is_draining())
            .finish()
    }
}
