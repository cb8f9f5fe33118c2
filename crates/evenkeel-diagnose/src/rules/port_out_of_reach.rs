use crate::rule::*;

pub(super) const RULE: Rule = Rule {
    code: Code::PortOutOfReach,
    topic: Topic::Preflight,
    severity: Error,
    found_when: "The new pods serve on another port, and the API server's dial to that port of a \
        running pod is dropped, where one to the present port is not.",
    effect: "The new pods become Ready, and no call reaches them.",
    reads: &[SERVICES, WORKLOADS, super::shared::pods::PODS, Read::near("NetworkPolicy")],
    check: Check::Transition(check),
};

fn check(change: &Transition<'_>) -> Option<Note> {
    let (old, new) = change.port_move()?;
    let backend = change.new_backend.as_ref()?;
    let server = *backend.servers().first()?;
    let is_reached = change.dial().and_then(|dial| change.upgrade.seen.dials.get(&dial).copied());
    let policies = change.upgrade.next.policies_on(server, &backend.reference.namespace);
    let may_open_it = policies.iter().any(|policy| policy.object.file.is_some());
    let question =
        format!("whether the API server reaches port {new}, to which calls move from {old}");
    match is_reached {
        Some(true) => return None,
        Some(false) if may_open_it => {
            return Some(
                change
                    .undecided(format!("{question}, once the release's NetworkPolicy is applied")),
            );
        }
        None => {
            return Some(change.undecided(format!(
                "{question}. To dial it takes a Ready pod, and get on pods/proxy"
            )));
        }
        Some(false) => {}
    }
    let message = format!(
        "its pods move from port {old} to {new}, and the API server does not get through to that, so \
         {} once they are Ready",
        change.fate()
    );
    let advice = format!(
        "first open port {new} from the control plane to the pods, in its firewall or security group, or keep port {old}"
    );
    Some(Fault::at(server.object, &server.pod_pointer(), message, Fix::advice(advice)).into())
}
