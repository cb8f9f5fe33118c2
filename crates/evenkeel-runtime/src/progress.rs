//! How far the drain has come, for those that it waits on and those that wait on it.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::Instant;
use tokio_util::sync::{CancellationToken, DropGuard};

/// A handle on one replica's drain.
#[derive(Debug, Clone, Default)]
pub struct DrainProgress(Arc<Shared>);

#[derive(Debug, Default)]
struct Shared {
    begun: CancellationToken,
    released: CancellationToken,
    over: CancellationToken,
    steps_back: AtomicBool,
    sends_callers_on: watch::Sender<bool>,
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

    /// Waits until an application behind it may stop. That is no later than its last call.
    pub async fn released(&self) {
        self.0.over.run_until_cancelled(self.0.released.cancelled()).await;
    }

    pub(crate) fn release(&self) {
        self.0.released.cancel();
    }

    pub(crate) fn begin(&self) {
        self.0.begun.cancel();
    }

    pub(crate) fn end(&self) {
        self.0.over.cancel();
    }

    /// Whether the replica has been told to stop.
    pub fn has_begun(&self) -> bool {
        self.0.begun.is_cancelled()
    }

    pub(crate) fn is_over(&self) -> bool {
        self.0.over.is_cancelled()
    }

    /// Dropping these ends the drain, so that nobody is left waiting for it however a replica ends.
    pub(crate) fn guards(&self) -> [DropGuard; 2] {
        [&self.0.begun, &self.0.over].map(|token| token.clone().drop_guard())
    }

    /// Whether the readiness probe is to fail.
    pub(crate) fn steps_back(&self) -> bool {
        self.0.steps_back.load(Relaxed)
    }

    pub(crate) fn set_steps_back(&self, steps_back: bool) {
        self.0.steps_back.store(steps_back, Relaxed);
    }

    /// Whether no connection is to stay open after its reply, so that the next call goes elsewhere.
    pub(crate) fn sends_callers_on(&self) -> bool {
        *self.0.sends_callers_on.borrow()
    }

    /// Waits until callers begin to be sent on, at a time when a connection `is_pooled`.
    pub(crate) async fn sends_on(&self, is_pooled: &AtomicBool) {
        let mut sends_on = self.0.sends_callers_on.subscribe();
        _ = sends_on.wait_for(|sends_on| *sends_on && is_pooled.load(Relaxed)).await;
    }

    pub(crate) fn set_sends_callers_on(&self, sends_on: bool) {
        self.0
            .sends_callers_on
            .send_if_modified(|was| std::mem::replace(was, sends_on) != sends_on);
    }

    pub(crate) fn last_call(&self) -> Option<Instant> {
        *self.0.last_call.lock()
    }

    pub(crate) fn note_call(&self, at: Instant) {
        *self.0.last_call.lock() = Some(at);
    }
}
