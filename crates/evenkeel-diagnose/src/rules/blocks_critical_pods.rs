use evenkeel_core::text::listed;
use evenkeel_objects::{Match, Workload};

use crate::exemption::Purpose;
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
    let webhook = Some(case.webhook)
        .filter(|it| it.may_gate_pods() && !Purpose::CriticalPods.is_granted_by(it))?;
    let is_gated = |workload: &&Workload<'_>| {
        let namespace = workload.object.namespace();
        !["", "kube-system"].contains(&namespace)
            && !case.gates.to_skip.contains(namespace)
            && Scope::of_pods(case.inventory, namespace, workload).pods_need(webhook).0
                == Match::Yes
    };
    let mut gated = Vec::from_iter(case.whole.critical.iter().filter(is_gated));
    gated.sort_by_key(|workload| workload.object.kind());
    gated.first()?;
    let names =
        gated.iter().map(|it| format!("{} in {}", it.object.reference(), it.object.namespace()));
    let message = format!(
        "it fails closed on the pods of {}, which the cluster marks as critical, so while it is down \
         those cannot be replaced",
        listed(names, 3)
    );
    let scopes = gated.iter().map(|it| Scope::of_pods(case.inventory, it.object.namespace(), it));
    let passes = Vec::from_iter(scopes.flat_map(|scope| scope.passes_for_pods(webhook)));
    let fix = case.gates.opening(webhook, Purpose::CriticalPods, &passes);
    Some(case.fault("", message, fix).rated(if case.is_down() { Error } else { Warning }))
}
