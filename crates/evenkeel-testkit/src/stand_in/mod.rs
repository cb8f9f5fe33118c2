//! A stand-in for the kubelet, kube-proxy and the controllers, for one Service.
//!
//! The API server is real, and reaches the replicas as it would in production: through the
//! Service's cluster IP, over HTTP/1.1.

mod endpoints;
mod pod;
mod proxy;
mod volume;

use std::net::SocketAddr;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Context, Result};
use futures::future::try_join_all;
use parking_lot::Mutex;
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::task::JoinSet;

use self::endpoints::Endpoints;
pub(crate) use self::pod::get;
pub use self::pod::{Pod, Template};
pub use self::volume::SecretVolume;
use crate::cluster::Cluster;

/// Runs processes as the pods of one Service.
pub struct StandIn {
    pods: Mutex<Vec<Pod>>,
    started: AtomicUsize,
    /// The endpoints as they are, and as the proxy has learnt them.
    actual: watch::Sender<Endpoints>,
    routed: watch::Receiver<Endpoints>,
    namespace: String,
    _tasks: JoinSet<()>,
    cluster: Cluster,
}

impl StandIn {
    /// Takes on a Service that exists. Its first port must be one that needs no root.
    pub async fn new(cluster: &Cluster, namespace: &str, service: &str) -> Result<Self> {
        let object =
            cluster.get(&format!("/api/v1/namespaces/{namespace}/services/{service}")).await?;
        let ip = object["spec"]["clusterIP"].as_str().context("the Service has no cluster IP")?;
        let address: SocketAddr = format!("{ip}:{}", object["spec"]["ports"][0]["port"]).parse()?;
        let listener = TcpListener::bind(address)
            .await
            .with_context(|| format!("cannot listen on {address}"))?;
        let (actual, changes) = watch::channel(Endpoints::new());
        let (route, routed) = watch::channel(Endpoints::new());
        let mut tasks = JoinSet::new();
        tasks.spawn(endpoints::publish(
            cluster.client(),
            namespace.into(),
            service.into(),
            changes,
            route,
        ));
        tasks.spawn(proxy::serve(listener, routed.clone()));
        Ok(Self {
            pods: Mutex::default(),
            started: AtomicUsize::new(0),
            actual,
            routed,
            namespace: namespace.into(),
            _tasks: tasks,
            cluster: cluster.clone(),
        })
    }

    /// Starts `count` pods at once, and does not wait for them.
    pub async fn start(&self, template: &Template, count: usize) -> Result<Vec<Pod>> {
        let kubeconfig = self.cluster.kubeconfig_of(&self.namespace, &template.account).await?;
        let start = |_| {
            let name =
                format!("{}-{}", template.account, self.started.fetch_add(1, Ordering::Relaxed));
            let (actual, routed) = (self.actual.clone(), self.routed.clone());
            let pod =
                Pod::start(name, template, &kubeconfig, &self.cluster.sandbox, actual, routed)?;
            self.pods.lock().push(pod.clone());
            Ok(pod)
        };
        (0..count).map(start).collect()
    }

    /// Starts `count` pods, and waits until calls are routed to them all.
    pub async fn start_ready(&self, template: &Template, count: usize) -> Result<Vec<Pod>> {
        let pods = self.start(template, count).await?;
        try_join_all(pods.iter().map(Pod::ready)).await?;
        Ok(pods)
    }

    /// Replaces every pod as a Deployment with `maxSurge: 1` and `maxUnavailable: 0` would, and
    /// waits until the old ones are gone.
    pub async fn roll(&self, template: &Template) -> Result<Vec<Pod>> {
        let (old, mut new) = (self.pods(), Vec::new());
        for pod in &old {
            new.extend(self.start_ready(template, 1).await?);
            pod.terminate();
        }
        try_join_all(old.iter().map(Pod::gone)).await?;
        Ok(new)
    }

    /// Deletes every pod, and waits until they are gone.
    pub async fn stop(&self) -> Result<()> {
        let pods = self.pods();
        pods.iter().for_each(Pod::terminate);
        try_join_all(pods.iter().map(Pod::gone)).await.map(drop)
    }

    /// The pods that run.
    pub fn pods(&self) -> Vec<Pod> {
        self.pods.lock().iter().filter(|pod| pod.is_running()).cloned().collect()
    }
}
