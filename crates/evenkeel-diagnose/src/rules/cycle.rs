//! Rings of webhooks, each of which gates the pods of the next.

use std::collections::BTreeMap;

use crate::hosting::Hosting;
use evenkeel_objects::{Inventory, Match, Object};
use petgraph::algo::kosaraju_scc;
use petgraph::graphmap::DiGraphMap;

use super::case::Case;
use super::needs::{Deadlock, Scope};
use crate::finding::{Code, Severity};

/// The webhooks that are in a ring, by their index in the inventory.
pub(super) struct Cycles {
    /// Each with the workload that it gates in the ring.
    certain: BTreeMap<usize, Gated>,
    /// The same, counting the webhooks that only may be called.
    possible: BTreeMap<usize, Gated>,
}

struct Gated {
    workload: String,
    namespace: String,
}

/// A webhook that runs in one workload, and gates the pods of another.
struct Edge {
    webhook: usize,
    from: usize,
    to: usize,
    certain: bool,
}

impl Cycles {
    pub fn find(inventory: &Inventory, hostings: &[Option<Hosting<'_>>]) -> Self {
        let (mut workloads, mut ids) = (Vec::<(&Object, Scope)>::new(), BTreeMap::new());
        for hosting in hostings.iter().flatten() {
            for workload in &hosting.workloads {
                ids.entry(std::ptr::from_ref(workload.object)).or_insert_with(|| {
                    workloads.push((workload.object, Scope::of(inventory, hosting, workload)));
                    workloads.len() - 1
                });
            }
        }
        let mut edges = Vec::new();
        for (index, (webhook, hosting)) in inventory.webhooks.iter().zip(hostings).enumerate() {
            let own = hosting
                .iter()
                .filter(|_| webhook.may_gate_pods())
                .flat_map(|hosting| &hosting.workloads);
            for from in own.map(|workload| ids[&std::ptr::from_ref(workload.object)]) {
                let others = workloads.iter().enumerate().filter(|(to, _)| *to != from);
                let gated = others
                    .map(|(to, (_, scope))| (to, scope.pods_need(webhook).0))
                    .filter(|(_, verdict)| *verdict != Match::No);
                edges.extend(gated.map(|(to, verdict)| Edge {
                    webhook: index,
                    from,
                    to,
                    certain: verdict == Match::Yes,
                }));
            }
        }
        let in_rings = |edges: Vec<&Edge>| {
            let graph: DiGraphMap<usize, ()> =
                edges.iter().map(|edge| (edge.from, edge.to)).collect();
            let mut ring_of = BTreeMap::new();
            for (ring, members) in kosaraju_scc(&graph).into_iter().enumerate() {
                ring_of.extend(members.into_iter().map(|member| (member, ring)));
            }
            let closing =
                edges.into_iter().filter(|edge| ring_of.get(&edge.from) == ring_of.get(&edge.to));
            let partners: BTreeMap<_, _> =
                closing.map(|edge| (edge.webhook, &workloads[edge.to])).collect();
            partners
                .into_iter()
                .map(|(webhook, (object, scope))| {
                    (
                        webhook,
                        Gated { workload: object.reference(), namespace: scope.namespace.clone() },
                    )
                })
                .collect()
        };
        Self {
            certain: in_rings(edges.iter().filter(|edge| edge.certain).collect()),
            possible: in_rings(edges.iter().collect()),
        }
    }

    pub fn deadlock(&self, case: &mut Case<'_>) -> Option<Deadlock> {
        let Some(Gated { workload, namespace }) = self.certain.get(&case.index) else {
            let Gated { workload, namespace } = self.possible.get(&case.index)?;
            let reason = format!(
                "the match conditions or namespace labels between it and {workload} in {namespace}"
            );
            case.leave_open(Code::AdmissionCycle, reason);
            return None;
        };
        let message = format!(
            "it gates the pods of {workload} in {namespace}, whose webhooks in turn gate its own, \
             so if both are down neither can start"
        );
        Some(Deadlock {
            severity: Severity::Error,
            code: Code::AdmissionCycle,
            message,
            skip: vec![namespace.clone()],
        })
    }
}
