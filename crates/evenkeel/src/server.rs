//! The running server.

use std::fmt;
use std::net::SocketAddr;
use std::sync::Arc;

use evenkeel_core::text::one_line;
use evenkeel_runtime::{Replica, Settings};
use kube::Client;
use tokio::task::JoinSet;

use crate::declaration::Operator;
use crate::error::Error;
use crate::gate::Gate;
use crate::handlers::Handlers;
use crate::release::role::Role;
use crate::release::{barriers, uninstall};

/// A replica whose ports are open. Declare its [gates](Self::gate), then [run](Self::run) it.
#[must_use = "a server does nothing until it runs"]
pub struct Server {
    replica: Replica,
    handlers: Handlers,
    client: Client,
    /// What a chart runs it for, if one does.
    role: Option<Role>,
}

impl Server {
    pub(crate) fn bind(
        operator: Operator,
        client: Client,
        settings: Settings,
    ) -> Result<Self, Error> {
        let Operator { spec, admissions, conversions } = operator;
        let replica = Replica::bind(spec, settings, client.clone()).map_err(Error::of_runtime)?;
        let handlers = Handlers::new(admissions, conversions, client.clone(), replica.metrics());
        Ok(Self { replica, handlers, client, role: Role::from_env()? })
    }

    /// The gate called `name`, which is closed until you open it. Running fails if a hook
    /// [needs](crate::Hook::needs) a gate that was never asked for here.
    pub fn gate(&self, name: impl AsRef<str>) -> Gate {
        Gate::new(one_line(name.as_ref(), 200), &self.handlers.gates)
    }

    /// Where webhooks are served.
    pub fn address(&self) -> SocketAddr {
        self.replica.address()
    }

    /// Where probes and metrics are served.
    pub fn health_address(&self) -> SocketAddr {
        self.replica.health_address()
    }

    /// Serves until SIGTERM or Ctrl-C, then drains. A second Ctrl-C cuts the drain short. Keep
    /// whatever the handlers use alive until it returns.
    #[cfg(unix)]
    pub async fn run_until_signal(self) -> Result<(), Error> {
        let signals = evenkeel_runtime::Signals::listen().map_err(Error::of_runtime)?;
        let stop = signals.stop();
        signals.attend(self.run(stop.cancelled())).await
    }

    /// Serves until `shutdown` completes, then drains. Returns after the last call is answered, so
    /// keep whatever the handlers use alive until then.
    ///
    /// Let the program end when this returns. In the Job that a [`Chart`](crate::Chart) runs before
    /// an uninstall, it serves nothing, and returns once the CRDs need no webhook.
    pub async fn run(self, shutdown: impl Future<Output = ()>) -> Result<(), Error> {
        let Self { replica, handlers, client, role } = self;
        handlers.check_gates()?;
        let targets = Vec::from_iter(replica.targets().borrow().iter().cloned());
        // Dropping the set ends its task.
        let mut lifting = JoinSet::new();
        match role {
            Some(Role::Uninstall) => return uninstall::run(&client, &targets, shutdown).await,
            Some(Role::Replica) => {
                lifting.spawn(barriers::lift(client, targets, handlers.gates.clone()));
            }
            None => {}
        }
        replica.run(Arc::new(handlers), shutdown, async {}).await.map_err(Error::of_runtime)
    }
}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Server").field("address", &self.address()).finish_non_exhaustive()
    }
}
