//! Rings of webhooks, each of which gates the pods of the next.

use std::collections::BTreeMap;

use evenkeel_objects::{Inventory, Match, Object, ServiceBackend};
use petgraph::algo::kosaraju_scc;
use petgraph::graphmap::DiGraphMap;

use super::needs::Scope;
use crate::exemption::{Pass, Purpose};

/// The workload that a webhook gates in a ring.
pub(crate) struct Ring {
    pub workload: String,
    pub namespace: String,
    /// Whether each webhook in the ring is sure to be called.
    pub is_certain: bool,
    /// What that workload's pods need.
    pub passes: Vec<Pass>,
}

/// A webhook that runs in one workload, and gates the pods of another.
#[derive(Clone, Copy)]
struct Edge {
    webhook: usize,
    from: usize,
    to: usize,
    is_certain: bool,
}

/// The ring of each webhook that is in one, by its index in the inventory.
pub(crate) fn rings(
    inventory: &Inventory,
    backends: &[Option<ServiceBackend<'_>>],
) -> BTreeMap<usize, Ring> {
    let mut workloads = Vec::<(&Object, Scope)>::new();
    let mut ids = BTreeMap::new();
    let mut gatekeepers = Vec::new();
    for (index, backend) in backends.iter().enumerate() {
        let Some(backend) = backend else { continue };
        for workload in &backend.workloads {
            let id = *ids.entry(std::ptr::from_ref(workload.object)).or_insert_with(|| {
                workloads.push((workload.object, Scope::of(inventory, backend, workload)));
                workloads.len() - 1
            });
            let webhook = &inventory.webhooks[index];
            if webhook.may_gate_pods() && !Purpose::Ring.is_granted_by(webhook) {
                gatekeepers.push((index, id));
            }
        }
    }
    let mut edges = Vec::new();
    for (webhook, from) in gatekeepers {
        for (to, (_, scope)) in workloads.iter().enumerate().filter(|(to, _)| *to != from) {
            let verdict = scope.pods_need(&inventory.webhooks[webhook]).0;
            if verdict != Match::No {
                edges.push(Edge { webhook, from, to, is_certain: verdict == Match::Yes });
            }
        }
    }
    let mut found = BTreeMap::new();
    for is_certain in [false, true] {
        edges.retain(|edge| edge.is_certain || !is_certain);
        for Edge { webhook, to, .. } in closing(&edges) {
            let (workload, scope) = &workloads[to];
            let ring = Ring {
                workload: workload.reference(),
                namespace: scope.namespace.clone(),
                is_certain,
                passes: scope.passes_for_pods(&inventory.webhooks[webhook]),
            };
            found.insert(webhook, ring);
        }
    }
    found
}

/// The edges that are part of a ring.
fn closing(edges: &[Edge]) -> Vec<Edge> {
    let graph: DiGraphMap<usize, ()> = edges.iter().map(|edge| (edge.from, edge.to)).collect();
    let mut ring_of = BTreeMap::new();
    for (ring, members) in kosaraju_scc(&graph).into_iter().enumerate() {
        ring_of.extend(members.into_iter().map(|member| (member, ring)));
    }
    edges.iter().copied().filter(|edge| ring_of.get(&edge.from) == ring_of.get(&edge.to)).collect()
}
