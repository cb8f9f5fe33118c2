//! Chooses a sidecar's ports.
//!
//! Managed control planes reach pods on a few ports only, and readiness cannot see that. A webhook
//! that moved off those would finish its rollout into an outage.

use std::collections::BTreeSet;

use evenkeel_core::install::container::Ports;
use evenkeel_diagnose::Command;
use evenkeel_objects::{Container, PortRef, Update, Workload};

use crate::arguments::settings;
use crate::draft::{Draft, Refusal};
use crate::group::Group;
use crate::mode::Mode;
use crate::options::Options;
use crate::site::{Application, Site};

/// What a private GKE control plane reaches, the better first: 443 takes a sysctl.
const OPEN_ON_GKE: [u16; 2] = [10250, 443];
/// What the usual Terraform module for EKS opens besides.
const OPEN_ON_EKS: [u16; 5] = [4443, 8443, 9443, 10251, 6443];
/// A node has these for its kubelet, an ingress or an API server.
const OF_THE_NODE: [u16; 3] = [10250, 443, 6443];

/// The first of the ports that an application is unlikely to have.
const SPARE: Ports = Ports { webhook: 19443, health: 18081 };

/// Two webhooks that can share a node's network have different ports, so their sidecars' ports follow
/// from those. Each range starts here, and ends below those of node ports and of outgoing connections.
const ON_A_NODE: Ports = Ports { webhook: 20000, health: 10400 };
const SPREAD: u16 = 9500;

/// The ports of each site's sidecar. Those in `on_nodes` are taken where a pod has the node's network.
pub(crate) fn choose(
    options: &Options,
    group: &Group<'_>,
    mode: Mode,
    on_nodes: &BTreeSet<u16>,
) -> Result<Vec<Ports>, Refusal> {
    let is_on_node = group.is_on_a_node();
    let mut taken = BTreeSet::from_iter(options.port.into_iter().chain(options.health_port));
    for application in group.applications() {
        taken.extend(used_by(application).into_iter().chain(mentioned_by(&application.workload)));
    }
    let is_the_nodes =
        |port: &u16| is_on_node && (on_nodes.contains(port) || OF_THE_NODE.contains(port));
    let mut asked = (options.port, options.health_port);
    let mut chosen = Vec::new();
    for site in &group.sites {
        // The flags are for a pod's first sidecar.
        let (webhook, health) = std::mem::take(&mut asked);
        let strictest = site.applications.iter().max_by_key(|it| reach(it.port));
        let strictest = strictest.unwrap_or(&site.applications[0]);
        let old = strictest.port;
        let mut free = |ports: Vec<u16>| {
            ports.into_iter().find(|port| !is_the_nodes(port) && taken.insert(*port))
        };
        let (for_webhook, for_health) = if is_on_node {
            (successors_on_a_node(old), spare(ON_A_NODE.health + old % SPREAD))
        } else {
            (successors(old, mode), spare(SPARE.health))
        };
        let webhook = webhook.or_else(|| free(for_webhook));
        let health = health.or_else(|| free(for_health));
        let (Some(webhook), Some(health)) = (webhook, health) else {
            return Err(strictest.refuse(format!(
                "managed control planes reach its port {old}, and none like it is free for the \
                 sidecar: open another to yours and give it with --port, or say --mode pod"
            )));
        };
        chosen.push(Ports { webhook, health });
    }
    Ok(chosen)
}

/// Names the old port and the new, the way to check the route, and what the move may break.
pub(crate) fn explain(
    site: &Site<'_>,
    application: &Application<'_>,
    new: u16,
    draft: &mut Draft<'_>,
) {
    let old = application.port;
    let path = format!("/api/v1/namespaces/{}/pods/POD:{new}/proxy/", site.namespace());
    let check = Command::kubectl(["get", "--request-timeout=10s", "--raw", &path]);
    draft.explain(application.object(), format!(
        "the API server will call port {new}, and not {old}. Check that route on a running pod with \
         `{check}`: a timeout means a firewall, and \"connection refused\" that it is open"
    ));
    if reach(new) < reach(old) {
        draft.warn(format!(
            "private GKE or common EKS set-ups reach port {old} of {} and not port {new}, and its pods \
             would be Ready all the same: open that port first, or leave out --port",
            application.object().reference()));
    }
    // The move is a warning, since Helm shows the user nothing less. Only an old pod that goes on serving
    // lets a new one wait for its route to be checked.
    let workload = &application.workload;
    let surges = matches!(workload.kind.update(), Some(Update::ByStrategy | Update::BySurge));
    let can_wait =
        site.inventory.least_replicas(workload, site.namespace()).is_none_or(|replicas| {
            workload.rollout_gap(replicas).is_none() && (replicas > 1 || surges)
        });
    let other_way = match (can_wait, application.checks_route()) {
        (true, true) => return,
        (true, false) => {
            ", or say --check-route, which holds the rollout until the API server gets through"
        }
        (false, _) => "",
    };
    draft.warn(format!(
        "{}: calls move from port {old} to {new}. If a firewall or a NetworkPolicy outside this input \
         admits only the old one, the rollout ends in an outage: open the new one first{other_way}",
        workload.object.reference()
    ));
}

/// The ports that a workload surely listens on.
pub(crate) fn used_by(application: &Application<'_>) -> Vec<u16> {
    let pod = &application.workload.spec;
    let probed = pod.running().flat_map(Container::ports_of_probes);
    let served = application.ways.iter().map(|(_, entry)| entry.target());
    let bound = pod.running().flat_map(settings).filter_map(|it| own_port(it.value));
    let declared = pod.ports().map(|port| port.number);
    declared.chain(probed.chain(served).filter_map(PortRef::number)).chain(bound).collect()
}

/// The port of an `address` that can only be in the pod itself.
fn own_port(address: &str) -> Option<u16> {
    let (host, port) = address.rsplit_once(':')?;
    port.parse().ok().filter(|_| ["", "0.0.0.0", "[::]", "127.0.0.1", "localhost"].contains(&host))
}

/// Those that it may listen on without declaring them, as with `--metrics-port=8443`.
fn mentioned_by(workload: &Workload<'_>) -> Vec<u16> {
    let settings = workload.spec.running().flat_map(settings);
    let ports = settings.filter_map(|setting| setting.value.rsplit(':').next()?.parse().ok());
    // This is mostly some Service's port.
    ports.filter(|port| *port != 443).collect()
}

/// The ports that a webhook on `old` may move to, the best first.
fn successors(old: u16, mode: Mode) -> Vec<u16> {
    let open = [&OPEN_ON_GKE[..1], &OPEN_ON_EKS].concat();
    match reach(old) {
        Reach::Gke => OPEN_ON_GKE.into(),
        Reach::Eks => open,
        // Earlier releases chose this, and a firewall may have been opened for it.
        Reach::Unknown if mode == Mode::Own => spare(SPARE.webhook),
        Reach::Unknown => [open, spare(SPARE.webhook)].concat(),
    }
}

/// As [`successors`], so that another install's sidecar is unlikely to choose the same.
fn successors_on_a_node(old: u16) -> Vec<u16> {
    // The two usual ones lead to the two that applications seldom have.
    let first = match (old, reach(old)) {
        (_, Reach::Unknown) => return spare(ON_A_NODE.webhook + old % SPREAD),
        (_, Reach::Gke) => return OPEN_ON_GKE.into(),
        (9443, _) => 4443,
        (8443, _) => 10251,
        (4443, _) => 8443,
        _ => 9443,
    };
    [&[first][..], &OPEN_ON_EKS].concat()
}

/// The strictest control plane that reaches a port.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Reach {
    Unknown,
    Eks,
    Gke,
}

fn reach(port: u16) -> Reach {
    match (OPEN_ON_GKE.contains(&port), OPEN_ON_EKS.contains(&port)) {
        (true, _) => Reach::Gke,
        (_, true) => Reach::Eks,
        _ => Reach::Unknown,
    }
}

fn spare(first: u16) -> Vec<u16> {
    (first..first + 100).collect()
}
