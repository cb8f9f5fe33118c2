//! Finds the other replicas in the Services' EndpointSlices, and asks each for its report.

mod endpoints;
mod visit;

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use evenkeel_core::peers::{Answer, Census, Peer, Unlisted};
use evenkeel_core::readiness::Gaps;
use evenkeel_core::registration::CallId;
use evenkeel_core::text::one_line;
use futures::future::{join_all, try_join_all};
use k8s_openapi::api::core::v1::Service;
use k8s_openapi::api::discovery::v1::EndpointSlice;
use kube::api::ListParams;
use kube::{Api, Client};
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout_at};
use tokio_rustls::TlsConnector;

use self::endpoints::{IP_FAMILIES, Listed, peers_in};
pub use self::visit::{REPORT_PATH, REPORT_TYPE};
use crate::api;
use crate::view::TrustView;

/// How often the peers are asked while an outcome turns on them.
pub const POLL: Duration = Duration::from_millis(500);

/// For the list, and again for the peers, who are asked all at once.
const STEP_TIMEOUT: Duration = Duration::from_millis(1200);

/// How a task asks for a census, and sees the latest.
#[derive(Clone)]
pub struct Peers {
    pub census: watch::Receiver<Option<Census>>,
    wanted: Arc<Notify>,
    /// The gaps whose canaries the next census is to send.
    gaps: Arc<Mutex<Gaps>>,
}

/// The task that takes them.
pub struct CensusTaker {
    pub client: Client,
    pub tls: TlsConnector,
    pub namespace: String,
    pub services: Vec<String>,
    pub own_name: String,
    pub own_port: u16,
    /// As in our own report.
    pub instance: String,
    pub trust: watch::Receiver<TrustView>,
    pub started: Instant,
}

/// What each peer has made of each canary, by the peer's name. None is sent twice.
type Canaries = BTreeMap<String, BTreeMap<CallId, bool>>;

impl Peers {
    pub fn ask(&self) {
        self.wanted.notify_one();
    }

    /// Also finds out whether the peers that cannot say so themselves have these gaps too.
    pub fn ask_about(&self, gaps: Gaps) {
        *self.gaps.lock() = gaps;
        self.ask();
    }
}

impl CensusTaker {
    /// From now on, takes a census whenever one is wanted.
    pub fn spawn(mut self, tasks: &mut JoinSet<()>) -> Peers {
        let (latest, census) = watch::channel(None);
        let peers = Peers { census, wanted: Arc::default(), gaps: Arc::default() };
        let Peers { wanted, gaps, .. } = peers.clone();
        tasks.spawn(async move {
            let mut canaries = Canaries::new();
            loop {
                wanted.notified().await;
                let (begun, gaps) = (self.started.elapsed(), std::mem::take(&mut *gaps.lock()));
                let url_only = self.trust.borrow().registered.is_url_only();
                let peers =
                    if url_only { Ok(Vec::new()) } else { self.ask_all(&gaps, &canaries).await };
                if let Ok(peers) = &peers {
                    canaries =
                        peers.iter().map(|it| (it.name.clone(), it.canaries.clone())).collect();
                }
                latest.send_replace(Some(Census { begun, peers }));
            }
        });
        peers
    }

    async fn ask_all(&mut self, gaps: &Gaps, known: &Canaries) -> Result<Vec<Peer>, Unlisted> {
        let listed = try_join_all(self.services.iter().map(|service| self.list(service))).await?;
        // A pod that is behind several of the Services is one peer.
        let mut listed = BTreeMap::from_iter(listed.into_iter().flatten());
        listed.remove(&self.own_name);
        let this = &*self;
        let asked = listed.into_values().map(|Listed { mut peer, address }| async move {
            peer.canaries = known.get(&peer.name).cloned().unwrap_or_default();
            if let Some(address) = address {
                this.ask(&mut peer, address, gaps).await;
            }
            peer
        });
        let mut peers = join_all(asked).await;
        // A pod's host name need not be its name.
        let is_us = |peer: &mut Peer| match &peer.answer {
            Answer::Replica(_, report) => report.instance.as_ref() == Some(&self.instance),
            _ => false,
        };
        if let Some(us) = peers.extract_if(.., is_us).last() {
            self.own_name = us.name;
        }
        Ok(peers)
    }

    async fn ask(&self, peer: &mut Peer, address: SocketAddr, gaps: &Gaps) {
        let deadline = Instant::now() + STEP_TIMEOUT;
        peer.answer = match timeout_at(deadline, visit::ask(address, &self.tls)).await {
            Ok(Ok(answer)) => answer,
            Ok(Err(error)) => Answer::Silent(one_line(&error.to_string(), 200)),
            Err(_) => Answer::Silent(format!("{address} timed out")),
        };
        let needs_canaries = match &peer.answer {
            Answer::Replica(_, report) => !report.checked,
            Answer::Stranger(_) => true,
            Answer::Silent(_) => false,
        };
        for (call, gap) in gaps.iter().filter(|_| needs_canaries && peer.serving) {
            let untried = gap.canary.as_ref().filter(|_| !peer.canaries.contains_key(call));
            let Some(canary) = untried else { continue };
            match timeout_at(deadline, visit::try_with(address, &self.tls, canary)).await {
                Ok(Ok(answers)) => _ = peer.canaries.insert(call.clone(), answers),
                Ok(Err(error)) => tracing::debug!(%error, peer.name, "a canary got no reply"),
                Err(_) => return,
            }
        }
    }

    async fn list(&self, service: &str) -> Result<BTreeMap<String, Listed>, Unlisted> {
        match api::within(STEP_TIMEOUT, self.slices_of(service)).await {
            Ok(slices) => Ok(peers_in(&slices, &self.own_name, self.own_port)),
            Err(error) => Err(Unlisted(format!(
                "cannot list endpointslices of service {}/{service}: {}",
                self.namespace,
                api::describe(&error)
            ))),
        }
    }

    /// Those in the Service's primary IP family, which is the one that the API server dials.
    async fn slices_of(&self, service: &str) -> kube::Result<Vec<EndpointSlice>> {
        let params = ListParams::default().labels(&format!("kubernetes.io/service-name={service}"));
        let api = Api::<EndpointSlice>::namespaced(self.client.clone(), &self.namespace);
        let mut slices = api.list(&params).await?.items;
        if IP_FAMILIES.iter().all(|family| slices.iter().any(|it| it.address_type == *family)) {
            let services = Api::<Service>::namespaced(self.client.clone(), &self.namespace);
            // The RBAC of an earlier release does not allow this, and then either family will do.
            let spec = services.get(service).await.ok().and_then(|service| service.spec);
            if let Some(primary) = spec.and_then(|spec| spec.ip_families?.into_iter().next()) {
                slices.retain(|slice| slice.address_type == primary);
            }
        }
        Ok(slices)
    }
}
