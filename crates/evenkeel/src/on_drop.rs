//! Async work that must be done if a future is dropped, as when one that it is joined with panics.

use std::sync::mpsc;
use std::time::Duration;

use futures::future::BoxFuture;
use tokio::runtime::{Handle, RuntimeFlavor};

/// How long a drop waits for the work, since the process may end right after it.
const PATIENCE: Duration = Duration::from_secs(10);

pub(crate) struct OnDrop {
    work: Option<BoxFuture<'static, ()>>,
    runtime: Handle,
}

impl OnDrop {
    pub fn new(work: impl Future<Output = ()> + Send + 'static) -> Self {
        Self { work: Some(Box::pin(work)), runtime: Handle::current() }
    }

    pub fn cancel(mut self) {
        self.work = None;
    }
}

impl Drop for OnDrop {
    fn drop(&mut self) {
        let Some(work) = self.work.take() else { return };
        let (runtime, (done, is_done)) = (self.runtime.clone(), mpsc::channel());
        _ = std::thread::Builder::new().spawn(move || {
            runtime.block_on(work);
            _ = done.send(());
        });
        // A runtime with one thread does no I/O while that waits.
        if self.runtime.runtime_flavor() != RuntimeFlavor::CurrentThread {
            _ = is_done.recv_timeout(PATIENCE);
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_work_is_done_by_the_end_of_a_drop_unless_it_was_cancelled() {
    let (done, all_done) = mpsc::channel();
    let guard = |name| {
        let done = done.clone();
        OnDrop::new(async move {
            tokio::time::sleep(Duration::from_millis(1)).await;
            done.send(name).unwrap();
        })
    };
    guard("cancelled").cancel();
    drop(guard("dropped"));
    assert_eq!(Vec::from_iter(all_done.try_iter()), ["dropped"]);
}
