//! Publishes the pods' state as an EndpointSlice, and then to the proxy.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::time::Duration;

use futures::StreamExt;
use k8s_openapi::api::core::v1::Service;
use k8s_openapi::api::discovery::v1::EndpointSlice;
use kube::api::{Patch, PatchParams};
use kube::runtime::WatchStreamExt;
use kube::runtime::watcher::watch_object;
use kube::{Api, Client};
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio::time::sleep;

pub(super) const WEBHOOK_PORT: u16 = 9443;

/// How far the proxy is behind the EndpointSlice. The real one's lag is what drops calls to a pod
/// that leaves at once, so the stand-in has some too.
const PROXY_LAG: Duration = Duration::from_millis(100);

/// By pod name.
pub(super) type Endpoints = BTreeMap<String, Endpoint>;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct Endpoint {
    pub ip: Ipv4Addr,
    pub serving: bool,
    pub terminating: bool,
}

impl Endpoint {
    pub fn is_ready(&self) -> bool {
        self.serving && !self.terminating
    }
}

pub(super) async fn publish(
    client: Client,
    namespace: String,
    service: String,
    mut actual: watch::Receiver<Endpoints>,
    routed: watch::Sender<Endpoints>,
) {
    let api = Api::<EndpointSlice>::namespaced(client.clone(), &namespace);
    let params = PatchParams::apply("stand-in").force();
    let mut services = watch_object(Api::<Service>::namespaced(client, &namespace), &service)
        .default_backoff()
        .boxed();
    let mut publishes_unready = false;
    loop {
        tokio::select! {
            _ = actual.changed() => {}
            seen = services.next() => {
                let Some(Ok(Some(service))) = seen else { continue };
                let spec = service.spec.unwrap_or_default();
                publishes_unready = spec.publish_not_ready_addresses == Some(true);
            }
        }
        let mut endpoints = actual.borrow_and_update().clone();
        endpoints.values_mut().for_each(|endpoint| endpoint.serving |= publishes_unready);
        if api.patch(&service, &params, &Patch::Apply(slice(&service, &endpoints))).await.is_ok() {
            sleep(PROXY_LAG).await;
            routed.send_replace(endpoints);
        } else {
            sleep(PROXY_LAG).await;
            actual.mark_changed();
        }
    }
}

fn slice(service: &str, endpoints: &Endpoints) -> Value {
    let entry = |(name, endpoint): (&String, &Endpoint)| {
        let Endpoint { ip, serving, terminating } = endpoint;
        json!({
            "addresses": [ip],
            "conditions": {
                "ready": endpoint.is_ready(),
                "serving": serving,
                "terminating": terminating,
            },
            "targetRef": {"kind": "Pod", "name": name},
        })
    };
    json!({
        "apiVersion": "discovery.k8s.io/v1",
        "kind": "EndpointSlice",
        "metadata": {"name": service, "labels": {"kubernetes.io/service-name": service}},
        // The API server refuses a loopback address as IPv4, but takes the same text as a name.
        "addressType": "FQDN",
        "ports": [{"name": "webhook", "port": WEBHOOK_PORT}],
        "endpoints": endpoints.iter().map(entry).collect::<Vec<_>>(),
    })
}
