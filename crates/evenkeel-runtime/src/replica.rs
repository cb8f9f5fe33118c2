//! Starts a replica's tasks, and hands each what it uses. None of them knows of this module.

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use evenkeel_core::install::container::{HEALTH_LISTEN, LISTEN};
use evenkeel_core::registration::TargetId;
use evenkeel_core::spec::Spec;
use kube::Client;
use tokio::sync::watch;
use tokio::task::{JoinError, JoinSet};
use tokio::time::{Instant, timeout_at};
use tokio_util::sync::CancellationToken;

use crate::backend::Backend;
use crate::census::CensusTaker;
use crate::error::Error;
use crate::lifecycle::drain;
use crate::lifecycle::readiness::Judge;
use crate::metrics::Metrics;
use crate::progress::DrainProgress;
use crate::reporter::Reporter;
use crate::server::listener::Listener;
use crate::server::probes::{HealthPort, Probes};
use crate::server::router::Router;
use crate::server::service::Port;
use crate::server::shedding::Heartbeat;
use crate::settings::Settings;
use crate::tls::{Acceptor, Presented};
use crate::trust::findings::Findings;
use crate::trust::keeper::{Channels, Keeper};
use crate::trust::targets::Targets;
use crate::trust::{discovered, undeclared};
use crate::{api, tls};

/// How long past the drain's deadline the last calls may take. With the default deadline this ends
/// inside the default grace period.
const LAST_CALLS: Duration = Duration::from_secs(4);

/// A replica whose ports are open. Nothing is served or written until it [runs](Self::run).
pub struct Replica {
    spec: Spec,
    settings: Settings,
    client: Client,
    webhook: Listener,
    health: Listener,
    metrics: Arc<Metrics>,
    drain: DrainProgress,
    targets: watch::Sender<BTreeSet<TargetId>>,
}

impl Replica {
    /// Opens the ports.
    pub fn bind(spec: Spec, mut settings: Settings, client: Client) -> Result<Self, Error> {
        settings.check()?;
        if settings.pod_name.is_empty() {
            settings.read_pod_name()?;
        }
        Ok(Self {
            webhook: Listener::bind(settings.listen, LISTEN)?,
            health: Listener::bind(settings.health_listen, HEALTH_LISTEN)?,
            metrics: Arc::new(Metrics::new()),
            drain: DrainProgress::default(),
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

    /// Where a backend counts its calls.
    pub fn metrics(&self) -> &Arc<Metrics> {
        &self.metrics
    }

    /// Its drain, for a backend that must wait on that.
    pub fn drain(&self) -> &DrainProgress {
        &self.drain
    }

    /// Its targets, which start as the spec's. A clone can change them while the replica runs.
    pub fn targets(&self) -> &watch::Sender<BTreeSet<TargetId>> {
        &self.targets
    }

    /// Serves until `shutdown` completes, and drains. The health port then stays open until `linger`
    /// completes.
    pub async fn run(
        self,
        backend: Arc<dyn Backend>,
        shutdown: impl Future<Output = ()>,
        linger: impl Future<Output = ()>,
    ) -> Result<(), Error> {
        let Self { spec, settings, client, webhook, health, metrics, drain: progress, targets } =
            self;
        let client = api::patient(client);
        let (namespace, started) = (settings.namespace_for(&client).to_owned(), Instant::now());
        let (capabilities, presented) =
            (Arc::new(backend.capabilities()), Arc::<Presented>::default());
        let cannot_start = |error: rustls::Error| Error::Start(error.to_string());
        let acceptor =
            Acceptor::new(presented.clone(), settings.is_tls13_only, backend.conditions());
        let acceptor = acceptor.map_err(cannot_start)?;
        let connector = Arc::new(tls::unverified_client().map_err(cannot_start)?).into();
        tracing::info!(webhooks = %webhook.address, health = %health.address, "listening");

        // Dropping the set ends these, also when the caller drops this future.
        let mut tasks = JoinSet::new();
        let follows_issuer = !spec.certificates().has_own_root();
        let (view, trust) = watch::channel(Default::default());
        let instance = format!("{:032x}", fastrand::u128(..));
        let reporter = Arc::new(Reporter::new(&spec, &settings, client.clone(), metrics.clone()));
        let census_taker = CensusTaker {
            client: client.clone(),
            tls: connector,
            namespace: namespace.clone(),
            services: spec.services().to_vec(),
            own_name: settings.pod_name.clone(),
            own_port: webhook.address.port(),
            instance: instance.clone(),
            trust: trust.clone(),
            started,
        };
        let peers = census_taker.spawn(&mut tasks);
        let known = Targets::new(&namespace, &spec, capabilities.clone());
        let is_searching = spec.may_lack_targets() || spec.follows_application();
        let (found, findings) = watch::channel(Findings { is_searching, ..Default::default() });
        if spec.follows_application() {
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
        tasks.spawn(backend.clone().maintain(registered.subscribe()));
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
        let (judged, verdict) = watch::channel(Default::default());
        let hanging = watch::Sender::default();
        let judge = Judge {
            trust: trust.clone(),
            conditions: backend.conditions(),
            hanging: hanging.subscribe(),
            peers: peers.clone(),
            reporter,
            started,
        };
        tasks.spawn(judge.run(judged));
        let heartbeat = Arc::new(Heartbeat::new());
        tasks.spawn(heartbeat.clone().keep());

        let probes = Probes {
            capabilities,
            follows_issuer,
            instance,
            trust: trust.clone(),
            verdict: verdict.clone(),
            drain: progress.clone(),
        };
        let router = Router::new(
            backend.clone(),
            probes.clone(),
            metrics.clone(),
            heartbeat,
            hanging,
            &settings,
            started,
        );
        let port = |service, tls| Port {
            service,
            tls,
            connection_age: settings.connection_age,
            drain: progress.clone(),
        };
        let health_port = port(Arc::new(HealthPort { probes, metrics, backend }), None);
        tasks.spawn(health.serve(health_port, CancellationToken::new()));
        let (closing, mut serving) = (CancellationToken::new(), JoinSet::new());
        serving.spawn(webhook.serve(port(Arc::new(router), Some(acceptor)), closing.clone()));

        tokio::select! {
            () = shutdown => {}
            // None ends by itself. A replica that has lost one must not look healthy.
            Some(ended) = tasks.join_next() => return Err(stopped(ended)),
            Some(ended) = serving.join_next() => return Err(stopped(ended)),
        }
        let deadline = Instant::now() + settings.drain.deadline + LAST_CALLS;
        drain::drain(settings.drain, &progress, &verdict, &trust, &peers, started).await;
        closing.cancel();
        if timeout_at(deadline, serving.join_next()).await.is_err() {
            tracing::warn!("some connections were still busy at the deadline");
        }
        progress.end();
        linger.await;
        Ok(())
    }
}

fn stopped(ended: Result<(), JoinError>) -> Error {
    Error::Stopped(ended.map_or_else(|error| error.to_string(), |()| "a task has ended".into()))
}
