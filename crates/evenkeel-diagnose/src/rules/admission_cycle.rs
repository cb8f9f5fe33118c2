use super::shared::pods::{EVENTS, PODS, SLICES, deadlock};
use crate::exemption::Purpose;
use crate::gates::Ring;
use crate::rule::*;

pub(super) const RULE: Rule = Rule {
    code: Code::AdmissionCycle,
    topic: Topic::StayingUp,
    severity: Error,
    found_when: "Two or more webhooks gate each other's pods.",
    effect: "Once they are down together, none can start.",
    reads: &[SERVICES, WORKLOADS, NAMESPACES, PODS, EVENTS, SLICES],
    check: Check::Many(check),
};

fn check(case: &Case<'_>) -> Vec<Note> {
    let Some(Ring { workload, namespace, is_certain, passes }) = &case.gates.ring else {
        return Vec::new();
    };
    if !is_certain {
        let reason = format!(
            "the match conditions or namespace labels between it and {workload} in {namespace}"
        );
        return vec![case.undecided(reason)];
    }
    let message = format!(
        "it gates the pods of {workload} in {namespace}, whose webhooks in turn gate its own, so if both \
         are down neither can start"
    );
    let fix = case.gates.opening(case.webhook, Purpose::Ring, passes);
    vec![case.fault("", message, fix).claiming(deadlock(case)).into()]
}
