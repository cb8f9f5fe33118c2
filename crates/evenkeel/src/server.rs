//! The running server.

use std::collections::BTreeMap;
use std::fmt;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use evenkeel_core::text::one_line;
use evenkeel_runtime::api::Address;
use evenkeel_runtime::{Replica, Settings};
use hyper::body::{Body, Bytes, Incoming};
use k8s_openapi::api::batch::v1::Job;
use kube::Client;
use kube::runtime::reflector::Store;
use parking_lot::Mutex;
use tokio::task::JoinSet;
use tower::{BoxError, Service};

use crate::caches::{Cached, Caches, Watch};
use crate::check::Check;
use crate::declaration::Operator;
use crate::error::Error;
use crate::gate::{Gate, Gates};
use crate::handle::Handle;
use crate::handlers::{Admission, Handlers, Shared};
use crate::laptop::Laptop;
use crate::release::role::Role;
use crate::release::{barriers, uninstall};
use crate::rules::{KeptHook, RuleKeeper};

/// A replica whose ports are open. Add your gates, checks, metrics and routes, then [run](Self::run) it.
#[must_use = "a server does nothing until it runs"]
pub struct Server {
    replica: Replica,
    handlers: Handlers,
    client: Client,
    checks: BTreeMap<String, Check>,
    /// The lock only keeps the server `Sync`.
    watches: Mutex<Vec<Watch>>,
    /// What a chart runs it for, if one does.
    role: Option<Role>,
    uninstall_job: Address,
    laptop: Option<Laptop>,
}

impl Server {
    pub(crate) fn bind(
        operator: Operator,
        client: Client,
        settings: Settings,
        laptop: Option<Laptop>,
    ) -> Result<Self, Error> {
        let Operator { spec, admissions, conversions, state, caches, .. } = operator;
        let job = uninstall::job_name(spec.name());
        let uninstall_job = Address::of::<Job>(settings.namespace_for(&client), &job);
        let configurations =
            spec.targets().iter().filter(|it| it.kind.is_admission()).cloned().collect();
        let replica = Replica::bind(spec, settings, client.clone()).map_err(Error::of_runtime)?;
        replica.load_client_ca().map_err(Error::of_runtime)?;
        let gates = Gates::default();
        let (caches, watches) = Caches::open(&caches, &client, &gates);
        let rules = RuleKeeper {
            hooks: admissions.iter().map(kept_hook).collect(),
            configurations,
            client: client.clone(),
            replica: replica.handle().clone(),
            caches: caches.clone(),
            gates: gates.clone(),
            wanted: Default::default(),
        };
        let namespace = replica.namespace().into();
        let shared = Shared { client: client.clone(), namespace, gates, state, caches };
        Ok(Self {
            handlers: Handlers::new(admissions, conversions, shared, rules, replica.metrics()),
            replica,
            client,
            checks: BTreeMap::new(),
            watches: Mutex::new(watches),
            role: Role::from_env()?,
            uninstall_job,
            laptop,
        })
    }

    /// The namespace that it runs in, and keeps its Secret in.
    pub fn namespace(&self) -> &str {
        self.replica.namespace()
    }

    /// The name of its pod, as for a lease. Outside a pod that is `HOSTNAME`, if it is set.
    pub fn pod_name(&self) -> Option<&str> {
        Some(self.replica.pod_name()).filter(|name| !name.is_empty())
    }

    /// The [cache](crate::Webhooks::cache) of `K`, for a controller. It is filled once the server runs.
    pub fn cache<K: Cached>(&self) -> Result<Store<K>, Error> {
        Ok(self.handlers.shared.caches.get().map_err(Error::Declaration)?.store.clone())
    }

    /// The gate called `name`, which is closed until you open it. Running fails if a hook
    /// [needs](crate::Hook::needs) a gate that was never asked for here.
    pub fn gate(&self, name: impl AsRef<str>) -> Gate {
        Gate::new(one_line(name.as_ref(), 200), &self.handlers.shared.gates)
    }

    /// A handle to its readiness, its drain and its metrics.
    pub fn handle(&self) -> Handle {
        Handle(self.replica.handle().clone())
    }

    /// Runs `check` again and again, with a `pause` between two runs and at most 10 s for each. It
    /// shows as `check/NAME` in `/readyz?verbose` and in the metrics.
    ///
    /// While it fails, this replica gives way to any other in which it passes: a rollout is held, and
    /// a Ready replica steps back. If it fails in all of them, they all stay, since a webhook with no
    /// replica would refuse every write. A second check of one name replaces the first.
    pub fn check<F, E>(
        mut self,
        name: impl AsRef<str>,
        pause: Duration,
        check: impl Fn() -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<(), E>> + Send + 'static,
        E: fmt::Display,
    {
        self.checks.insert(one_line(name.as_ref(), 200), Check::new(pause, check));
        self
    }

    /// Adds what `render` returns to `/metrics`, at each scrape. That is the text of any metrics
    /// library, in Prometheus' format or in OpenMetrics. Call it once for each registry.
    pub fn metrics(mut self, render: impl Fn() -> String + Send + Sync + 'static) -> Self {
        self.replica.mounted.metrics.push(Box::new(render));
        self
    }

    /// Has a tower service, such as an axum `Router`, answer all on the TLS port that is no webhook's
    /// and no probe. Its connections drain as the webhooks' do, and its callers need the same
    /// [client certificate](crate::Options::client_ca). A second call replaces the first.
    ///
    /// The limits on bodies and calls do not apply to it, and a connection cannot be upgraded.
    pub fn routes<S, B>(mut self, service: S) -> Self
    where
        S: Service<http::Request<Incoming>, Response = http::Response<B>> + Clone + Send + 'static,
        S::Future: Send,
        S::Error: Into<BoxError>,
        B: Body<Data = Bytes> + Send + 'static,
        B::Error: Into<BoxError>,
    {
        self.replica.mounted.route(true, service);
        self
    }

    /// As [`routes`](Self::routes), on the port for probes and metrics, which has no TLS.
    pub fn health_routes<S, B>(mut self, service: S) -> Self
    where
        S: Service<http::Request<Incoming>, Response = http::Response<B>> + Clone + Send + 'static,
        S::Future: Send,
        S::Error: Into<BoxError>,
        B: Body<Data = Bytes> + Send + 'static,
        B::Error: Into<BoxError>,
    {
        self.replica.mounted.route(false, service);
        self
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
        let mut signals = evenkeel_runtime::Signals::listen().map_err(Error::of_runtime)?;
        if self.laptop.is_some() {
            signals = signals.and_hangup().map_err(Error::of_runtime)?;
        }
        let stop = signals.stop();
        signals.attend(self.run(stop.cancelled())).await
    }

    /// Serves until `shutdown` completes, then drains. Returns after the last call is answered, so
    /// keep whatever the handlers use alive until then.
    ///
    /// Let the program end when this returns. In the Job that a [`Chart`](crate::Chart) runs before
    /// an uninstall, it serves nothing, and returns once the CRDs need no webhook. It first makes
    /// sure that the cluster is running that Job, so no environment variable alone can uninstall.
    pub async fn run(mut self, shutdown: impl Future<Output = ()>) -> Result<(), Error> {
        self.handlers.check_gates()?;
        let (laptop, replica) = (self.laptop.take(), self.replica.handle().clone());
        // In boxes, or an unoptimised program that spawns this could overflow its stack.
        let serving = Box::pin(self.serve(shutdown));
        match laptop {
            Some(laptop) => Box::pin(laptop.during(replica, serving)).await,
            None => serving.await,
        }
    }

    async fn serve(self, shutdown: impl Future<Output = ()>) -> Result<(), Error> {
        let Self { replica, handlers, client, checks, watches, role, uninstall_job, .. } = self;
        let targets = Vec::from_iter(replica.targets().borrow().iter().cloned());
        // Dropping the set ends its tasks.
        let (mut tasks, conditions) = (JoinSet::new(), &handlers.shared.gates);
        match role {
            Some(Role::Uninstall) => {
                return uninstall::run(&client, &uninstall_job, &targets, shutdown).await;
            }
            Some(Role::Replica) => {
                tasks.spawn(barriers::lift(client, targets, conditions.clone()));
            }
            None => {}
        }
        for watch in watches.into_inner() {
            tasks.spawn(watch);
        }
        for (name, check) in checks {
            tasks.spawn(check.run(name, conditions.clone()));
        }
        replica.run(Arc::new(handlers), shutdown, None).await.map_err(Error::of_runtime)
    }
}

fn kept_hook(Admission { kind, hook, path, .. }: &Admission) -> KeptHook {
    KeptHook {
        kind: *kind,
        name: hook.entry.name.clone(),
        path: path.clone(),
        rules: hook.rules(),
        sources: hook.sources.clone(),
    }
}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Server").field("address", &self.address()).finish_non_exhaustive()
    }
}
