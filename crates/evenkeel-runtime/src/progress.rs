//! How far the drain has come, for those that it waits on and those that wait on it.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

/// A handle on one replica's drain.
#[derive(Debug, Clone, Default)]
pub struct DrainProgress(Arc<Shared>);

#[derive(Debug, Default)]
struct Shared {
    begun: CancellationToken,
    over: CancellationToken,
    steps_back: AtomicBool,
    last_call: Mutex<Option<Instant>>,
}

impl DrainProgress {
    /// Waits until the replica has been told to stop.
    pub async fn begun(&self) {
        self.0.begun.cancelled().await;
    }

    /// Waits until it has answered its last call.
    pub async fn over(&self) {
        self.0.over.cancelled().await;
    }

    pub(crate) fn begin(&self) {
        self.0.begun.cancel();
    }

    pub(crate) fn end(&self) {
        self.0.over.cancel();
    }

    pub(crate) fn has_begun(&self) -> bool {
        self.0.begun.is_cancelled()
    }

    /// Whether the readiness probe is to fail.
    pub(crate) fn steps_back(&self) -> bool {
        self.0.steps_back.load(Relaxed)
    }

    pub(crate) fn set_steps_back(&self, steps_back: bool) {
        self.0.steps_back.store(steps_back, Relaxed);
    }

    pub(crate) fn last_call(&self) -> Option<Instant> {
        *self.0.last_call.lock()
    }

    pub(crate) fn note_call(&self, at: Instant) {
        *self.0.last_call.lock() = Some(at);
    }
}
