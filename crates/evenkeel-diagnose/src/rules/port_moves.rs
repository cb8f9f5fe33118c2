use evenkeel_objects::Workload;

use crate::rule::*;

pub(super) const RULE: Rule = Rule {
    code: Code::PortMoves,
    topic: Topic::Preflight,
    severity: Error,
    found_when: "After the release, a webhook's Service leads to a port that the running pods lack. Or the \
        new pods no longer declare its port, as when the release has dropped the webhook.",
    effect: "Calls to the old pods fail until the rollout has ended, or those to the new ones from then on.",
    reads: &[SERVICES, WORKLOADS],
    check: Check::Transition(check),
};

fn check(change: &Transition<'_>) -> Option<Note> {
    in_the_old_pods(change).or_else(|| in_the_new_pods(change))
}

fn in_the_new_pods(change: &Transition<'_>) -> Option<Note> {
    let backend = change.new_backend.as_ref()?;
    let port = backend.target_port().filter(|port| !port.is_name())?;
    let old = change.running.iter().find(|old| old.spec.port(port).is_some())?;
    let new = change.successor_of(old)?;
    if backend.workloads.iter().any(|workload| workload.spec.port(port).is_some()) {
        return None;
    }
    let message = format!(
        "it no longer declares port {port}, on which {} will still call it. Unless it listens there all \
         the same, {} from then on",
        change.new.object.reference(),
        change.fate()
    );
    let advice = "if the release has dropped that webhook, first take it out of the cluster, since a \
                  plain apply deletes nothing. Otherwise declare the port, or have the Service follow it";
    Some(Fault::at(new.object, &new.pod_pointer(), message, Fix::advice(advice)).into())
}

fn in_the_old_pods(change: &Transition<'_>) -> Option<Note> {
    let backend = change.new_backend.as_ref()?;
    let (old, new) = (change.old_backend.as_ref()?.target_port()?, backend.target_port()?);
    let lacks_it = |server: &&&Workload<'_>| {
        let present = old.number().or(server.spec.port(old).map(|port| port.number));
        change.running.iter().any(|it| it.object.is(server.object))
            && server.spec.port(new).is_none()
            && new.number().is_none_or(|number| Some(number) != present)
    };
    let servers = change.old_servers();
    let server = servers.iter().find(lacks_it).filter(|_| old != new)?;
    let message = format!(
        "its targetPort goes from {old} to {new} at once, which the running pods of {} lack, so {} \
         until the rollout has ended",
        server.object.reference(),
        change.fate()
    );
    let advice = "give the port one name in the old pods and the new, and have the Service go by that \
                  name. If the running pods lack it, first roll out a release that only names it";
    Some(Fault::at(backend.service.object, "/spec/ports", message, Fix::advice(advice)).into())
}
