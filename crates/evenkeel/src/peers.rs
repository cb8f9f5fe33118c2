//! Finds the other replicas in the Service's EndpointSlices, and asks each for its report.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use evenkeel_core::peers::{Answer, Census, Peer};
use evenkeel_core::pki::Certificate;
use evenkeel_core::text::one_line;
use futures::future::join_all;
use http_body_util::{BodyExt, Empty, Limited};
use hyper_util::rt::TokioIo;
use k8s_openapi::api::discovery::v1::{Endpoint, EndpointSlice};
use kube::Api;
use kube::api::ListParams;
use rustls::pki_types::ServerName;
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::TlsConnector;

use crate::Options;
use crate::replica::Replica;

/// Where a replica publishes its report, on the webhook's port.
pub(crate) const REPORT_PATH: &str = "/evenkeel/report";

/// The name of the webhook's port in the generated Service.
pub(crate) const PORT_NAME: &str = "webhook";

/// For the list, and again for the peers, who are asked all at once.
const STEP_TIMEOUT: Duration = Duration::from_millis(1200);
const REPORT_LIMIT: usize = 1 << 20;

type Failure = Box<dyn std::error::Error + Send + Sync>;

/// Takes a census whenever one is wanted.
pub(crate) async fn take_censuses(replica: Arc<Replica>, tls: TlsConnector) {
    loop {
        replica.census_wanted.notified().await;
        let begun = replica.uptime();
        let url_only = replica.trust.borrow().registration.is_url_only();
        let peers = if url_only { Ok(Vec::new()) } else { ask_all(&replica, &tls).await };
        replica.census.send_replace(Some(Census { begun, peers }));
    }
}

async fn ask_all(replica: &Replica, tls: &TlsConnector) -> Result<Vec<Peer>, String> {
    let (namespace, service) = (&replica.namespace, &replica.webhooks.service);
    let api = Api::<EndpointSlice>::namespaced(replica.client.clone(), namespace);
    let params = ListParams::default().labels(&format!("kubernetes.io/service-name={service}"));
    let listed = match timeout(STEP_TIMEOUT, api.list(&params)).await {
        Ok(listed) => listed.map_err(|error| crate::trust::describe(&error)),
        Err(_) => Err("the API server did not answer in time".to_owned()),
    };
    let slices = listed.map_err(|cause| {
        format!("cannot list endpointslices of service {namespace}/{service}: {cause}")
    })?;
    let mut endpoints = endpoints(&slices.items, &replica.options);
    endpoints.remove(&replica.options.pod_name);
    let asked = endpoints.into_values().map(|(mut peer, address)| async move {
        if let Some(address) = address {
            peer.answer = match timeout(STEP_TIMEOUT, ask(address, tls)).await {
                Ok(answer) => {
                    answer.unwrap_or_else(|e| Answer::Silent(one_line(&e.to_string(), 200)))
                }
                Err(_) => Answer::Silent(format!("{address} timed out")),
            };
        }
        peer
    });
    Ok(join_all(asked).await)
}

/// The pods in `slices` by name, since a dual-stack pod is listed twice.
fn endpoints(
    slices: &[EndpointSlice],
    options: &Options,
) -> BTreeMap<String, (Peer, Option<SocketAddr>)> {
    let own_port = Some(options.listen.port().into());
    // Other pods may serve the same port of the Service on another number.
    let is_us = |endpoint: &Endpoint| pod_of(endpoint) == Some(&options.pod_name);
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
            found.entry(peer.name.clone()).or_insert((peer, address));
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

/// Tells a report from the JSON of a server that answers on every path.
pub(crate) const REPORT_TYPE: &str = "application/vnd.evenkeel.report+json";
