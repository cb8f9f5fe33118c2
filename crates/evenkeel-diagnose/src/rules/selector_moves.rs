use evenkeel_core::text::listed;

use crate::rule::*;

pub(super) const RULE: Rule = Rule {
    code: Code::SelectorMoves,
    topic: Topic::Preflight,
    severity: Error,
    found_when: "After the release, a webhook's Service selects none of the pods that run now.",
    effect: "Calls fail until a new pod is Ready.",
    reads: &[SERVICES, WORKLOADS],
    check: Check::Transition(check),
};

fn check(change: &Transition<'_>) -> Option<Note> {
    let backend = change.new_backend.as_ref().filter(|it| !it.service.selector.is_empty())?;
    let servers = change.old_servers();
    if servers.is_empty() || !change.running.is_empty() {
        return None;
    }
    let until =
        if backend.workloads.is_empty() { "from then on" } else { "until a new pod is Ready" };
    let message = format!(
        "it would select no pod that runs now, not even those of {}, so {} {until}",
        listed(servers.iter().map(|it| it.object.reference()), 3),
        change.fate()
    );
    let fix = Fix::advice(match change.old.service().map(|old| &old.namespace) {
        Some(old) if *old != backend.reference.namespace => format!(
            "its pods are in {old} now. If they are to stay there, render the release for that \
             namespace. Otherwise first start the new pods, and then move the webhook"
        ),
        _ => "first roll out pods that have the new labels, and then change the Service".into(),
    });
    Some(Fault::at(backend.service.object, "/spec/selector", message, fix).into())
}
