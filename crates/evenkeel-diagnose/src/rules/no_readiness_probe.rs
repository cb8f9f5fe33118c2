use evenkeel_objects::PortRef;

use super::shared::workloads::on_each;
use crate::rule::*;

pub(super) const RULE: Rule = Rule {
    code: Code::NoReadinessProbe,
    topic: Topic::StayingUp,
    severity: Warning,
    found_when: "The container with the webhook's port has none.",
    effect: "New pods get calls too early.",
    reads: &[SERVICES, WORKLOADS],
    check: Check::Many(check),
};

fn check(case: &Case<'_>) -> Vec<Note> {
    on_each(case, |workload| {
        let port = case.backend?.target_port().and_then(|target| workload.spec.port(target));
        let is_probed = workload.spec.running().any(|container| {
            let serves = port.is_none_or(|port| container.ports.contains(&port));
            // A sidecar may serve a port that another container declares.
            let probes_it =
                port.is_some_and(|it| container.probed_port() == Some(PortRef::Number(it.number)));
            (serves && container.has_readiness_probe()) || probes_it
        });
        let message = "the webhook's container has no readiness probe, so a new pod gets calls before \
                       it listens or is trusted";
        let fix =
            Fix::advice("add a readiness probe that passes only once the webhook's port serves");
        let field = format!("{}/containers", workload.pod_pointer());
        (!is_probed).then(|| Fault::at(workload.object, &field, message, fix))
    })
}
