//! The running server.

mod allowance;
mod body;
mod connection;
mod conversion;
mod endpoints;
mod listener;
pub(crate) mod reply;
mod router;
mod shedding;
mod tls;

use std::fmt;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use evenkeel_core::text::one_line;
use kube::Client;
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout_at};
use tokio_util::sync::CancellationToken;

use self::endpoints::Endpoints;
use self::listener::Listener;
use crate::error::require;
use crate::options::{HEALTH_LISTEN, LISTEN};
use crate::replica::Replica;
use crate::sidecar::Application;
use crate::{Error, Gate, Options, Webhooks, lifecycle, peers, trust};

pub(crate) use allowance::Allowance;
pub(crate) use endpoints::check_path;
pub(crate) use shedding::Pulse;
pub(crate) use tls::{Presented, unverified_client};

/// How long past the drain's deadline the last calls may take. With the default deadline this ends
/// inside the default grace period.
const LAST_CALLS: Duration = Duration::from_secs(4);

/// A replica whose ports are open. Declare its [gates](Self::gate), then [run](Self::run) it.
#[must_use = "a server does nothing until it runs"]
pub struct Server {
    replica: Arc<Replica>,
    webhook: Listener,
    health: Listener,
}

impl Server {
    pub(crate) fn bind(
        webhooks: Webhooks,
        application: Option<Application>,
        client: Client,
        options: Options,
    ) -> Result<Self, Error> {
        options.check()?;
        let webhook = Listener::bind(options.listen, LISTEN)?;
        let health = Listener::bind(options.health_listen, HEALTH_LISTEN)?;
        let options = options.listen(webhook.address);
        let replica = Arc::new(Replica::new(webhooks, application, client, options));
        Ok(Self { replica, webhook, health })
    }

    /// The gate called `name`, which is closed until you open it. Running fails if a hook
    /// [needs](crate::Hook::needs) a gate that was never asked for here.
    pub fn gate(&self, name: impl AsRef<str>) -> Gate {
        Gate::new(one_line(name.as_ref(), 200), &self.replica.gates)
    }

    /// Where webhooks are served.
    pub fn address(&self) -> SocketAddr {
        self.webhook.address
    }

    /// Where probes and metrics are served.
    pub fn health_address(&self) -> SocketAddr {
        self.health.address
    }

    /// Serves until SIGTERM or Ctrl-C, then drains. A second Ctrl-C cuts the drain short. Keep
    /// whatever the handlers use alive until it returns.
    #[cfg(unix)]
    pub async fn run_until_signal(self) -> Result<(), Error> {
        let signals = crate::signals::Signals::listen()?;
        let stop = signals.stop();
        signals.attend(self.run(stop.cancelled())).await
    }

    /// Serves until `shutdown` completes, then drains. Returns after the last call is answered, so
    /// keep whatever the handlers use alive until then.
    pub async fn run(self, shutdown: impl Future<Output = ()>) -> Result<(), Error> {
        self.run_then(shutdown, async {}).await
    }

    /// As [`run`](Self::run), and keeps the health port open after the drain, until `linger` ends.
    pub(crate) async fn run_then(
        self,
        shutdown: impl Future<Output = ()>,
        linger: impl Future<Output = ()>,
    ) -> Result<(), Error> {
        self.check_gates()?;
        let Self { replica, webhook, health } = self;
        let presented = Arc::new(Presented::default());
        let (acceptor, connector) =
            tls::configure(presented.clone()).map_err(|e| Error::Start(e.to_string()))?;
        tracing::info!(webhooks = %webhook.address, health = %health.address, "listening");

        // Dropping the set ends these, also when the caller drops this future.
        let mut background = JoinSet::new();
        let probes = Arc::new(Endpoints::health(replica.clone()));
        background.spawn(health.serve(None, probes, CancellationToken::new()));
        background.spawn(trust::drive(replica.clone(), presented));
        background.spawn(peers::take_censuses(replica.clone(), connector));
        background.spawn(lifecycle::judge_readiness(replica.clone()));
        background.spawn(Pulse::keep(replica.clone()));
        background.spawn(Application::watch(replica.clone()));
        let closing = CancellationToken::new();
        let reviews = Arc::new(Endpoints::webhook(replica.clone()));
        let mut serving = JoinSet::new();
        serving.spawn(webhook.serve(Some(acceptor), reviews, closing.clone()));

        tokio::select! {
            () = shutdown => {}
            // These never end by themselves. A replica that has lost one must not look healthy.
            Some(Err(error)) = background.join_next() => {
                return Err(Error::Stopped(error.to_string()));
            }
        }
        let deadline = Instant::now() + replica.options.drain.deadline + LAST_CALLS;
        lifecycle::drain(&replica).await;
        closing.cancel();
        if timeout_at(deadline, serving.join_next()).await.is_err() {
            tracing::warn!("some connections were still busy at the deadline");
        }
        replica.drained.cancel();
        linger.await;
        Ok(())
    }

    fn check_gates(&self) -> Result<(), Error> {
        let gates = self.replica.gates.borrow();
        for hook in self.replica.webhooks.admissions.iter().map(|admission| &admission.hook) {
            for gate in &hook.gates {
                require(gates.contains_key(gate), || {
                    format!(
                        "{} needs the gate {gate:?}, which nothing can open: \
                         get it from Server::gate",
                        hook.name
                    )
                })?;
            }
        }
        Ok(())
    }
}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Server").field("address", &self.address()).finish_non_exhaustive()
    }
}
