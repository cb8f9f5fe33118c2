use evenkeel_core::text::listed;
use evenkeel_objects::Workload;

use crate::rule::*;

pub(super) const RULE: Rule = Rule {
    code: Code::NoPodsLeft,
    topic: Topic::Preflight,
    severity: Error,
    found_when: "A webhook stays, and the release deletes its workload, scales it to zero, or gives its \
        pods labels that the Service does not select.",
    effect: "No call succeeds.",
    reads: &[SERVICES, WORKLOADS],
    check: Check::Transition(check),
};

fn check(change: &Transition<'_>) -> Option<Note> {
    let backend = change.new_backend.as_ref()?;
    let has_pods = |workload: &Workload<'_>| workload.replicas != Some(0);
    if !change.running.iter().any(has_pods) || backend.workloads.iter().any(has_pods) {
        return None;
    }
    let message = format!(
        "it stays, and the release leaves no pod behind service {}, where {} runs now. So {}",
        backend.reference,
        listed(change.running.iter().map(|it| it.object.reference()), 3),
        change.fate()
    );
    let fix = Fix::advice("keep those pods behind the Service, or first take the webhook out");
    let fault = change.fault("", message, fix);
    Some(fault.caused_by(format!("the pods of {}", change.new.server())).into())
}
