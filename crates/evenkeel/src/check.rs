//! Runs the user's recurring health checks.

use std::fmt::Display;
use std::panic::AssertUnwindSafe;
use std::time::Duration;

use evenkeel_core::text::one_line;
use futures::FutureExt;
use futures::future::BoxFuture;
use tokio::time::{sleep, timeout};

use crate::gate::Gates;

const TIME_LIMIT: Duration = Duration::from_secs(10);
const SHORTEST_PAUSE: Duration = Duration::from_millis(100);

/// Gives why the check fails, if it does.
type Attempt = dyn Fn() -> BoxFuture<'static, Option<String>> + Send + Sync;

pub(crate) struct Check {
    pause: Duration,
    attempt: Box<Attempt>,
}

impl Check {
    pub fn new<F, E>(pause: Duration, check: impl Fn() -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<(), E>> + Send + 'static,
        E: Display,
    {
        // `anyhow` shows its causes in the alternate form.
        let why = |result: Result<(), E>| result.err().map(|it| one_line(&format!("{it:#}"), 300));
        Self {
            pause: pause.max(SHORTEST_PAUSE),
            attempt: Box::new(move || check().map(why).boxed()),
        }
    }

    /// Never ends. From this call until the first result, the check fails.
    pub fn run(self, name: String, conditions: Gates) -> impl Future<Output = ()> {
        let report = move |why: Option<String>| {
            conditions
                .send_if_modified(|all| all.checks.insert(name.clone(), why.clone()) != Some(why));
        };
        report(Some("it has yet to run".into()));
        async move {
            loop {
                let attempt = AssertUnwindSafe(async { (self.attempt)().await }).catch_unwind();
                report(match timeout(TIME_LIMIT, attempt).await {
                    Ok(Ok(why)) => why,
                    Ok(Err(_)) => Some("it panicked: see the log".into()),
                    Err(_) => Some(format!("it did not finish within {TIME_LIMIT:?}")),
                });
                sleep(self.pause).await;
            }
        }
    }
}
