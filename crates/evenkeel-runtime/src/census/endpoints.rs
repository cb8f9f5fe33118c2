//! Which endpoints of a Service are peers.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use evenkeel_core::install::container::PORT_NAME;
use evenkeel_core::peers::{Answer, Peer, is_same_release};
use evenkeel_core::text::one_line;
use k8s_openapi::api::discovery::v1::{Endpoint, EndpointPort, EndpointSlice};
use kube::ResourceExt;

pub(super) const IP_FAMILIES: [&str; 2] = ["IPv4", "IPv6"];

/// The label, and its value, of a slice through which replicas steer. It repeats what others say.
pub(crate) const STEERED: (&str, &str) = ("endpointslice.kubernetes.io/managed-by", "evenkeel.dev");

/// A peer that has yet to be asked.
pub(crate) struct Listed {
    pub peer: Peer,
    pub address: Option<SocketAddr>,
    pub endpoint: Endpoint,
}

/// The pods in `slices` that have the webhook's port, by name. One that has only the Service's
/// labels, as a chart's test pod does, is in a slice without that port.
pub(crate) fn peers_in(
    slices: &[EndpointSlice],
    own_name: &str,
    own_port: u16,
) -> BTreeMap<String, Listed> {
    let name = port_name(slices, own_name, own_port);
    let mut found = BTreeMap::new();
    let is_steered =
        |it: &&EndpointSlice| it.labels().get(STEERED.0).is_some_and(|by| by == STEERED.1);
    for slice in slices.iter().filter(|slice| !is_steered(slice)) {
        let port = ports(slice).find(|port| name.is_none_or(|name| name == name_of(port)));
        let Some(port) = port.and_then(|port| u16::try_from(port.port?).ok()) else { continue };
        for endpoint in listed(slice) {
            let Some(ip) = endpoint.addresses.first() else { continue };
            let conditions = endpoint.conditions.clone().unwrap_or_default();
            let peer = Peer::new(
                one_line(pod_of(&endpoint).unwrap_or(ip), 253),
                conditions.serving.or(conditions.ready).unwrap_or(true),
                conditions.terminating.unwrap_or(false),
                Answer::Silent("it has no IP address".into()),
            );
            let is_sibling = is_same_release(&peer.name, own_name);
            let peer = Peer { is_sibling, has_another_port: port != own_port, ..peer };
            let address = ip.parse().ok().map(|ip| SocketAddr::new(ip, port));
            found.entry(peer.name.clone()).or_insert(Listed { peer, address, endpoint });
        }
    }
    found
}

/// What the Service calls our port. Other pods may serve it on another number.
fn port_name<'a>(slices: &'a [EndpointSlice], own_name: &str, own_port: u16) -> Option<&'a str> {
    let is_us = |endpoint: &Endpoint| pod_of(endpoint).is_some_and(|name| name == own_name);
    let ours_first = slices.iter().filter(|slice| listed(slice).iter().any(is_us)).chain(slices);
    let by_number = ours_first.flat_map(ports).find(|port| port.port == Some(own_port.into()));
    let by_name = || slices.iter().flat_map(ports).find(|port| name_of(port) == PORT_NAME);
    by_number.or_else(by_name).map(name_of)
}

fn ports(slice: &EndpointSlice) -> impl Iterator<Item = &EndpointPort> {
    slice.ports.iter().flatten()
}

fn name_of(port: &EndpointPort) -> &str {
    port.name.as_deref().unwrap_or_default()
}

/// The field is optional or not, depending on the user's Kubernetes version feature.
pub(crate) fn listed(slice: &EndpointSlice) -> Vec<Endpoint> {
    let listed: Option<Vec<Endpoint>> = slice.endpoints.clone().into();
    listed.unwrap_or_default()
}

fn pod_of(endpoint: &Endpoint) -> Option<&String> {
    endpoint.target_ref.as_ref()?.name.as_ref()
}
