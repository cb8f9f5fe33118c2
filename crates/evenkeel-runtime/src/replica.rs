//! Starts a replica's tasks, and hands each what it uses. None of them knows of this module.

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use evenkeel_core::install::container::{HEALTH_LISTEN, LISTEN};
use evenkeel_core::readiness::Verdict;
use evenkeel_core::registration::TargetId;
use evenkeel_core::spec::Spec;
use kube::{Api, Client};
use tokio::sync::watch;
use tokio::task::{JoinError, JoinSet};
use tokio::time::{Instant, timeout, timeout_at};
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::api;
use crate::backend::Backend;
use crate::census::{CensusTaker, Directory, Visitor};
use crate::error::Error;
use crate::handle::Handle;
use crate::lifecycle::drain::{Application, Draining};
use crate::lifecycle::readiness::Judge;
use crate::lifecycle::{forced, sole, successor};
use crate::metrics::Metrics;
use crate::olm;
use crate::progress::DrainProgress;
use crate::reporter::Reporter;
use crate::server::capacity::Capacity;
use crate::server::listener::Listener;
use crate::server::mounted::Mounted;
use crate::server::probes::{HealthPort, Probes};
use crate::server::router::Router;
use crate::server::service::Port;
use crate::server::shedding::Heartbeat;
use crate::settings::{Settings, Workload};
use crate::steering;
use crate::tls::callers::ClientCa;
use crate::tls::client::unverified_client;
use crate::tls::server::{Acceptor, Presented};
use crate::trust::findings::Findings;
use crate::trust::keeper::{Channels, Keeper};
use crate::trust::targets::Targets;
use crate::trust::{discovered, undeclared};
use crate::view::TrustView;

/// How long past the drain's deadline the last calls may take. This ends inside the grace period.
const LAST_CALLS: Duration = Duration::from_secs(4);

/// A replica whose ports are open. Nothing is served or written until it [runs](Self::run).
pub struct Replica {
    spec: Spec,
    settings: Settings,
    client: Client,
    webhook: Listener,
    health: Listener,
    client_ca: Option<Arc<ClientCa>>,
    handle: Handle,
    view: watch::Sender<TrustView>,
    judged: watch::Sender<Verdict>,
    targets: watch::Sender<BTreeSet<TargetId>>,
    /// What it serves beside its backend.
    pub mounted: Mounted,
    alive: [DropGuard; 2],
}

impl Replica {
    /// Opens the ports.
    pub fn bind(spec: Spec, mut settings: Settings, client: Client) -> Result<Self, Error> {
        settings.read_pod()?;
        settings.check()?;
        let (view, trust) = watch::channel(TrustView::default());
        let (judged, verdict) = watch::channel(Verdict::default());
        let (metrics, drain) = (Arc::new(Metrics::new()), DrainProgress::default());
        let client_ca = settings.client_ca.clone();
        Ok(Self {
            webhook: Listener::bind(settings.listen, LISTEN)?,
            health: Listener::bind(settings.health_listen, HEALTH_LISTEN)?,
            client_ca: client_ca
                .map(|path| ClientCa::new(path, settings.client_names.clone()).into()),
            alive: drain.guards(),
            handle: Handle { verdict, trust, metrics, drain, stop: CancellationToken::new() },
            view,
            judged,
            mounted: Mounted::default(),
            targets: watch::Sender::new(spec.targets().clone()),
            spec,
            settings,
            client,
        })
    }

    /// Where webhooks are served.
    pub fn address(&self) -> SocketAddr {
        self.webhook.address
    }

    /// Where probes and metrics are served.
    pub fn health_address(&self) -> SocketAddr {
        self.health.address
    }

    /// The namespace of its Service.
    pub fn namespace(&self) -> &str {
        self.settings.namespace_for(&self.client)
    }

    /// The name of its pod, which is empty if it has not been told one.
    pub fn pod_name(&self) -> &str {
        &self.settings.pod_name
    }

    /// Where a backend counts its calls.
    pub fn metrics(&self) -> &Arc<Metrics> {
        &self.handle.metrics
    }

    /// Its readiness, drain and metrics.
    pub fn handle(&self) -> &Handle {
        &self.handle
    }

    /// Fails unless the client CA, if there is one, can be read now. Without this call, the replica
    /// waits for that before it is Ready.
    pub fn load_client_ca(&self) -> Result<(), Error> {
        self.client_ca.as_ref().map_or(Ok(()), |ca| ca.load())
    }

    /// Its targets, which start as the spec's. A clone can change them while the replica runs.
    pub fn targets(&self) -> &watch::Sender<BTreeSet<TargetId>> {
        &self.targets
    }

    /// Serves until `shutdown` completes, and drains. A replica in front of an `application` keeps its
    /// health port open until that has exited.
    pub async fn run(
        self,
        backend: Arc<dyn Backend>,
        shutdown: impl Future<Output = ()>,
        application: Option<Application>,
    ) -> Result<(), Error> {
        let Self { spec, settings, client, webhook, health, client_ca, handle, .. } = self;
        let Self { view, judged, targets, mounted, alive: _alive, .. } = self;
        let Handle { trust, metrics, drain: progress, stop, .. } = handle.clone();
        let client = api::patient(client);
        let (namespace, started) = (settings.namespace_for(&client).to_owned(), Instant::now());
        let (capabilities, presented) =
            (Arc::new(backend.capabilities()), Arc::<Presented>::default());
        let acceptor =
            Acceptor::new(presented.clone(), &settings, client_ca.clone(), backend.conditions())?;
        let connector = unverified_client(None).map_err(|error| Error::Start(error.to_string()))?;
        tracing::info!(webhooks = %webhook.address, health = %health.address, "listening");

        // Dropping the set ends these, also when the caller drops this future.
        let mut tasks = JoinSet::new();
        let follows_issuer = !spec.certificates().has_own_root();
        let instance = format!("{:032x}", fastrand::u128(..));
        let reporter = Arc::new(Reporter::new(&spec, &settings, client.clone(), metrics));
        let directory = Directory {
            client: client.clone(),
            namespace: namespace.clone(),
            services: spec.services().to_vec(),
            own_name: settings.pod_name.clone(),
            own_port: webhook.address.port(),
        };
        let (standing, has_successor) = (watch::Sender::default(), watch::Sender::default());
        tasks.spawn(sole::follow(directory.clone(), handle.clone(), standing.clone()));
        let census_taker = CensusTaker {
            directory: directory.clone(),
            visitor: Visitor::new(connector),
            instance: instance.clone(),
            trust: trust.clone(),
            started,
        };
        let peers = census_taker.spawn(&mut tasks);
        if let Some(Workload::Deployment(name)) = settings.workload.clone() {
            let deployments = Api::namespaced(client.clone(), &namespace);
            tasks.spawn(successor::follow(
                deployments,
                name,
                progress.clone(),
                has_successor.clone(),
            ));
        }
        steering::spawn(&mut tasks, &spec, &settings, &client, webhook.address.port(), &handle);
        let olm = olm::spawn(&mut tasks, &spec, &settings, &client, &handle);
        let known = Targets::new(&namespace, &spec, capabilities.clone());
        let is_searching = spec.may_lack_targets() || spec.discovers_targets();
        let (found, findings) = watch::channel(Findings { is_searching, ..Default::default() });
        if spec.discovers_targets() {
            tasks.spawn(discovered::follow(client.clone(), known.clone(), found));
        } else if is_searching {
            tasks.spawn(undeclared::follow(
                client.clone(),
                spec.targets().clone(),
                known.clone(),
                found,
            ));
        }
        let registered = watch::Sender::default();
        tasks.spawn(backend.clone().maintain(registered.subscribe(), peers.clone()));
        let channels = Channels {
            findings,
            conditions: backend.conditions(),
            registered,
            targets: targets.subscribe(),
            peers: peers.clone(),
            drain: progress.clone(),
            presented,
            view,
            reporter: reporter.clone(),
        };
        tasks.spawn(Keeper::new(spec, &settings, known, client, channels).run(started));
        let hanging = watch::Sender::default();
        let judge = Judge {
            trust: trust.clone(),
            conditions: backend.conditions(),
            hanging: hanging.subscribe(),
            client_ca: client_ca.as_ref().map(|ca| ca.state.subscribe()),
            olm,
            peers: peers.clone(),
            reporter,
            started,
        };
        tasks.spawn(judge.run(judged));
        if let Some(client_ca) = client_ca {
            tasks.spawn(client_ca.follow());
        }
        let heartbeat = Arc::new(Heartbeat::new());
        tasks.spawn(heartbeat.clone().keep());

        let ready_from = application.as_ref().and_then(|it| it.ready_from);
        let probes =
            Probes { capabilities, follows_issuer, instance, ready_from, replica: handle.clone() };
        let Mounted { routes, health_routes, metrics } = mounted;
        let router = Router::new(
            backend.clone(),
            probes.clone(),
            routes,
            heartbeat,
            hanging,
            &settings,
            started,
        );
        let port = |service, tls| Port {
            service,
            tls,
            capacity: Capacity::of(&settings),
            connection_age: settings.connection_age(),
            drain: progress.clone(),
        };
        let (closing, mut serving) = (CancellationToken::new(), JoinSet::new());
        let (has_routes, routes) = (health_routes.is_some(), health_routes);
        let health_port = port(Arc::new(HealthPort { probes, backend, routes, metrics }), None);
        // A probe that is cut off is no loss, but a request of the user's is seen to its end.
        match has_routes {
            true => serving.spawn(health.serve(health_port, closing.clone())),
            false => tasks.spawn(health.serve(health_port, CancellationToken::new())),
        };
        serving.spawn(webhook.serve(port(Arc::new(router), Some(acceptor)), closing.clone()));

        tokio::select! {
            () = shutdown => {}
            () = stop.cancelled() => {}
            // None ends by itself. A replica that has lost one must not look healthy.
            Some(ended) = tasks.join_next() => return Err(stopped(ended)),
            Some(ended) = serving.join_next() => return Err(stopped(ended)),
        }
        let standing = *standing.borrow();
        if standing.is_listed && application.as_ref().is_some_and(|it| it.may_lead) {
            tasks.spawn(forced::release_if_gone(directory, progress.clone()));
        }
        let draining = Draining {
            timing: settings.drain(),
            replica: &handle,
            peers: &peers,
            was_sole: standing.is_sole,
            has_successor: has_successor.subscribe(),
            is_recreated: settings.is_recreated,
            started,
        };
        let deadline = Instant::now() + draining.timing.deadline;
        draining.run(application.as_ref()).await;
        closing.cancel();
        let parted = async { while serving.join_next().await.is_some() {} };
        if timeout_at(deadline.max(Instant::now()) + LAST_CALLS, parted).await.is_err() {
            tracing::warn!("some connections were still busy at the deadline");
        }
        progress.end();
        if let Some(application) = application {
            _ = timeout(application.longest_stop(), application.sigterm.cancelled()).await;
        }
        Ok(())
    }
}

fn stopped(ended: Result<(), JoinError>) -> Error {
    Error::Stopped(ended.map_or_else(|error| error.to_string(), |()| "a task has ended".into()))
}
