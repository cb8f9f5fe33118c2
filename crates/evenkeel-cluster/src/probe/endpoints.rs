//! Where to call a webhook: its URL, or each pod behind its Service.

use std::collections::BTreeSet;
use std::net::IpAddr;

use evenkeel_core::registration::ServiceRef;
use evenkeel_diagnose::{Broken, Layer, Probed, Route};
use evenkeel_objects::{Inventory, Object, Webhook};
use serde_json::Value;
use url::Url;

use super::dial::Way;

/// One place to call.
pub(super) struct Endpoint {
    pub name: String,
    pub way: Way,
    /// The name that the certificate must have.
    pub host: String,
    /// The `Host` header.
    pub authority: String,
    pub path: String,
    /// It gets no calls, and is probed only because no pod does.
    pub unready: bool,
}

impl Endpoint {
    pub fn at(url: &Url) -> Self {
        let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']).to_owned();
        let way = Way::to(&host, url.port().unwrap_or(443));
        let authority = url.authority().into();
        Self {
            name: url.to_string(),
            way,
            host,
            authority,
            path: url.path().into(),
            unready: false,
        }
    }

    /// Whether it is a URL, and not a pod of a Service.
    pub fn is_a_url(&self) -> bool {
        self.name.starts_with("https://")
    }

    /// What tells it from the other replicas of its server. A URL has only one, whatever its path.
    pub fn replica(&self) -> &str {
        if self.is_a_url() { &self.authority } else { &self.name }
    }

    fn of(service: &ServiceRef, name: String, way: Way, unready: bool) -> Self {
        let host = service.host();
        let path = service.path().into();
        Self { name, way, authority: format!("{host}:{}", service.port()), host, path, unready }
    }
}

/// The verdict on the Service, if that is already a failure or unknown, and the pods to call.
pub(super) fn behind(
    service: &ServiceRef,
    webhook: &Webhook,
    inventory: &Inventory,
    direct: bool,
) -> (Option<Probed>, Vec<Endpoint>) {
    let blank = || Probed::blank(webhook, Route::Direct);
    let fails = |cause: String| {
        Some(blank().ended(Err(Broken::at(Layer::Endpoints, format!("service {service} {cause}")))))
    };
    let is_unlisted = |kind: &&str| !inventory.is_complete(kind, &service.namespace);
    if let Some(kind) = ["Service", "EndpointSlice"].into_iter().find(is_unlisted) {
        let why =
            format!("cannot find the pods of service {service}, because {kind}s cannot be listed");
        return (Some(blank().skipped(why)), Vec::new());
    }
    let Some(found) = inventory.service_of(webhook) else {
        return (fails("does not exist".into()), Vec::new());
    };
    if found.is_external_name {
        let host = found.object.text("/spec/externalName");
        let way = Way::Host { host: host.into(), port: service.port() };
        let name = format!("{host}:{}", service.port());
        return (None, vec![Endpoint::of(service, name, way, false)]);
    }
    let Some(port) = found.port(service.port()) else {
        return (fails(format!("has no TCP port {}", service.port())), Vec::new());
    };
    let pods = |eligible: fn(&Value) -> bool, unready| {
        let mut seen = BTreeSet::new();
        let all = inventory.slices_of(service).into_iter().flat_map(|slice| {
            let entries = slice.items("/endpoints").iter();
            let entries = entries.filter(move |entry| eligible(&entry["conditions"]));
            entries.filter_map(move |entry| pod(service, slice, port.name, entry, direct))
        });
        // A pod can be in two slices for a moment.
        let unique = all.filter(|(name, _)| seen.insert(name.clone()));
        unique.map(|(name, way)| Endpoint::of(service, name, way, unready)).collect::<Vec<_>>()
    };
    // As kube-proxy chooses: ready pods, or else terminating ones that still serve.
    let called = [pods(|c| c["ready"] != false, false), pods(|c| c["serving"] == true, false)];
    if let Some(called) = called.into_iter().find(|pods| !pods.is_empty()) {
        return (None, called);
    }
    let waiting = pods(|conditions| conditions["terminating"] != true, true);
    let cause = match waiting.len() {
        0 => "has no endpoints: no running pod has its labels and its target port".into(),
        count => format!("has no ready endpoint, and {count} not ready"),
    };
    (fails(cause), waiting)
}

fn pod(
    service: &ServiceRef,
    slice: &Object,
    port_name: &str,
    entry: &Value,
    direct: bool,
) -> Option<(String, Way)> {
    let named = |port: &&Value| port["name"].as_str().unwrap_or_default() == port_name;
    let port = u16::try_from(slice.items("/ports").iter().find(named)?["port"].as_u64()?).ok()?;
    let address = entry["addresses"][0].as_str()?;
    let pod = entry["targetRef"]["name"].as_str().filter(|_| entry["targetRef"]["kind"] == "Pod");
    let is_here = address.parse().is_ok_and(|ip: IpAddr| ip.is_loopback());
    let way = match pod.filter(|_| !direct && !is_here) {
        Some(name) => Way::Pod { namespace: service.namespace.clone(), name: name.into(), port },
        None => Way::Host { host: address.into(), port },
    };
    Some((pod.map_or_else(|| format!("{address}:{port}"), |name| format!("pod/{name}")), way))
}
