//! Finds the other replicas in the Services' EndpointSlices, and asks each for its report.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use evenkeel_core::install::container::PORT_NAME;
use evenkeel_core::peers::{Answer, Census, Peer, Unlisted};
use evenkeel_core::pki::Certificate;
use evenkeel_core::text::one_line;
use futures::future::{join_all, try_join_all};
use http_body_util::{BodyExt, Empty, Limited};
use hyper_util::rt::TokioIo;
use k8s_openapi::api::discovery::v1::{Endpoint, EndpointSlice};
use kube::api::ListParams;
use kube::{Api, Client};
use rustls::pki_types::ServerName;
use tokio::net::TcpStream;
use tokio::sync::{Notify, watch};
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout};
use tokio_rustls::TlsConnector;

use crate::api;
use crate::view::TrustView;

/// Where a replica publishes its report, on the webhook's port.
pub const REPORT_PATH: &str = "/evenkeel/report";

/// Tells a report from the JSON of a server that answers on every path.
pub const REPORT_TYPE: &str = "application/vnd.evenkeel.report+json";

/// How often the peers are asked while an outcome turns on them.
pub const POLL: Duration = Duration::from_millis(500);

/// For the list, and again for the peers, who are asked all at once.
const STEP_TIMEOUT: Duration = Duration::from_millis(1200);
const REPORT_LIMIT: usize = 1 << 20;

type Failure = Box<dyn std::error::Error + Send + Sync>;

/// How a task asks for a census, and sees the latest.
#[derive(Clone)]
pub struct Peers {
    pub census: watch::Receiver<Option<Census>>,
    wanted: Arc<Notify>,
}

/// The task that takes them.
pub struct CensusTaker {
    pub client: Client,
    pub tls: TlsConnector,
    pub namespace: String,
    pub services: Vec<String>,
    pub own_name: String,
    pub own_port: u16,
    pub trust: watch::Receiver<TrustView>,
    pub started: Instant,
}

/// A peer that has yet to be asked.
struct Listed {
    peer: Peer,
    address: Option<SocketAddr>,
}

impl Peers {
    pub fn ask(&self) {
        self.wanted.notify_one();
    }
}

impl CensusTaker {
    /// From now on, takes a census whenever one is wanted.
    pub fn spawn(self, tasks: &mut JoinSet<()>) -> Peers {
        let (latest, census) = watch::channel(None);
        let peers = Peers { census, wanted: Arc::default() };
        let wanted = peers.wanted.clone();
        tasks.spawn(async move {
            loop {
                wanted.notified().await;
                let begun = self.started.elapsed();
                let url_only = self.trust.borrow().registered.is_url_only();
                let peers = if url_only { Ok(Vec::new()) } else { self.ask_all().await };
                latest.send_replace(Some(Census { begun, peers }));
            }
        });
        peers
    }

    async fn ask_all(&self) -> Result<Vec<Peer>, Unlisted> {
        let listed = try_join_all(self.services.iter().map(|service| self.list(service))).await?;
        // A pod that is behind several of the Services is one peer.
        let mut listed = BTreeMap::from_iter(listed.into_iter().flatten());
        listed.remove(&self.own_name);
        let asked = listed.into_values().map(|Listed { mut peer, address }| async move {
            if let Some(address) = address {
                peer.answer = match timeout(STEP_TIMEOUT, ask(address, &self.tls)).await {
                    Ok(Ok(answer)) => answer,
                    Ok(Err(error)) => Answer::Silent(one_line(&error.to_string(), 200)),
                    Err(_) => Answer::Silent(format!("{address} timed out")),
                };
            }
            peer
        });
        Ok(join_all(asked).await)
    }

    async fn list(&self, service: &str) -> Result<BTreeMap<String, Listed>, Unlisted> {
        let slices = Api::<EndpointSlice>::namespaced(self.client.clone(), &self.namespace);
        let params = ListParams::default().labels(&format!("kubernetes.io/service-name={service}"));
        match api::within(STEP_TIMEOUT, slices.list(&params)).await {
            Ok(slices) => Ok(endpoints(&slices.items, &self.own_name, self.own_port)),
            Err(error) => Err(Unlisted(format!(
                "cannot list endpointslices of service {}/{service}: {}",
                self.namespace,
                api::describe(&error)
            ))),
        }
    }
}

/// The pods in `slices` by name, since a dual-stack pod is listed twice.
fn endpoints(slices: &[EndpointSlice], own_name: &str, own_port: u16) -> BTreeMap<String, Listed> {
    let own_port = Some(own_port.into());
    // Other pods may serve the same port of the Service on another number.
    let is_us = |endpoint: &Endpoint| pod_of(endpoint).is_some_and(|name| name == own_name);
    let ours = slices.iter().filter(|slice| listed(slice).iter().any(is_us));
    let ours = ours.flat_map(|slice| slice.ports.iter().flatten()).find(|p| p.port == own_port);
    let name = ours.map_or(Some(PORT_NAME), |port| port.name.as_deref());
    let mut found = BTreeMap::new();
    for slice in slices {
        let ports = slice.ports.iter().flatten();
        let port = ports
            .min_by_key(|port| (port.name.as_deref() != name, port.port != own_port))
            .and_then(|port| u16::try_from(port.port?).ok());
        for endpoint in listed(slice) {
            let Some(ip) = endpoint.addresses.first() else { continue };
            let conditions = endpoint.conditions.clone().unwrap_or_default();
            let peer = Peer {
                name: one_line(pod_of(&endpoint).unwrap_or(ip), 253),
                serving: conditions.serving.or(conditions.ready).unwrap_or(true),
                terminating: conditions.terminating.unwrap_or(false),
                answer: Answer::Silent("it has no IP address and port".into()),
            };
            let address = ip.parse().ok().zip(port).map(|(ip, port)| SocketAddr::new(ip, port));
            found.entry(peer.name.clone()).or_insert(Listed { peer, address });
        }
    }
    found
}

/// The field is optional or not, depending on the user's Kubernetes version feature.
fn listed(slice: &EndpointSlice) -> Vec<Endpoint> {
    let listed: Option<Vec<Endpoint>> = slice.endpoints.clone().into();
    listed.unwrap_or_default()
}

fn pod_of(endpoint: &Endpoint) -> Option<&String> {
    endpoint.target_ref.as_ref()?.name.as_ref()
}

async fn ask(address: SocketAddr, tls: &TlsConnector) -> Result<Answer, Failure> {
    let tcp = TcpStream::connect(address).await?;
    tcp.set_nodelay(true)?;
    let stream = tls.connect(ServerName::from(address.ip()), tcp).await?;
    let presented = stream.get_ref().1.peer_certificates().unwrap_or_default().iter();
    let chain = presented.map(|der| Certificate::from_der(der)).collect::<Result<_, _>>()?;
    let (mut sender, connection) =
        hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
    let request = http::Request::get(REPORT_PATH).header("host", address.to_string());
    let request = request.body(Empty::<Bytes>::new())?;
    let exchange = async move {
        let (head, body) = sender.send_request(request).await?.into_parts();
        let body = Limited::new(body, REPORT_LIMIT).collect().await?.to_bytes();
        Ok::<_, Failure>((head, body))
    };
    let (head, body) = tokio::join!(exchange, connection).0?;
    // A replica that is parting from this connection says "try again", which a stranger doesn't.
    if head.headers.contains_key(http::header::RETRY_AFTER) {
        return Err("it is closing its connections".into());
    }
    let is_report = head.headers.get(http::header::CONTENT_TYPE).is_some_and(|t| t == REPORT_TYPE);
    match serde_json::from_slice(&body) {
        Ok(report) if is_report => Ok(Answer::Replica(chain, report)),
        _ => Ok(Answer::Stranger(chain)),
    }
}
