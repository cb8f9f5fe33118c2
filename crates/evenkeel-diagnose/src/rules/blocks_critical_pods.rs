use evenkeel_core::text::listed;
use evenkeel_objects::{Match, Workload};

use crate::gates::Scope;
use crate::reads;
use crate::rule::*;

pub(super) const RULE: Rule = Rule {
    code: Code::BlocksCriticalPods,
    topic: Topic::StayingUp,
    severity: Warning,
    found_when: "It fails closed on pods with a `system-` priority class outside `kube-system`.",
    effect: "Its outage becomes the cluster's.",
    reads: &[
        SERVICES,
        WORKLOADS,
        NAMESPACES,
        WORKLOADS.within(reads::Scope::Critical).when(|webhook, _| webhook.may_gate_pods()),
    ],
    check: Check::One(check),
};

/// The cluster's network and storage often run outside `kube-system`.
fn check(case: &Case<'_>) -> Option<Fault> {
    let webhook = Some(case.webhook).filter(|webhook| webhook.may_gate_pods())?;
    let is_gated = |workload: &&Workload<'_>| {
        let namespace = workload.object.namespace();
        !["", "kube-system"].contains(&namespace)
            && !case.gates.to_skip.contains(namespace)
            && Scope::of_pods(case.inventory, namespace, workload).pods_need(webhook).0
                == Match::Yes
    };
    let mut gated = Vec::from_iter(case.whole.critical.iter().filter(is_gated).map(|it| it.object));
    gated.sort_by_key(|object| object.kind());
    gated.first()?;
    let names = gated.iter().map(|it| format!("{} in {}", it.reference(), it.namespace()));
    let message = format!(
        "it fails closed on the pods of {}, which the cluster marks as critical, so while it is down \
         those cannot be replaced",
        listed(names, 3)
    );
    let namespaces = Vec::from_iter(gated.iter().map(|object| object.namespace()));
    Some(case.fault("", message, case.gates.skipping(webhook, &namespaces)))
}
