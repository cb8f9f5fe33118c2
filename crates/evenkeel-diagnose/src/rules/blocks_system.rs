use super::shared::exempt::*;
use crate::gates::{Need, SystemGate};
use crate::rule::*;

pub(super) const RULE: Rule = Rule {
    code: Code::BlocksSystem,
    topic: Topic::StayingUp,
    severity: Error,
    found_when: "It fails closed on what it takes to start a pod in `kube-system`, on nodes, on the \
        system's leases, or before 1.37 on reviews of tokens or access. A warning for those \
        reviews in files, for new Services in `kube-system` or its own namespace, and if it \
        fails open on leases with a timeout of 5 s or more.",
    effect: "Its outage becomes the cluster's.",
    reads: &[SERVICES, WORKLOADS, NAMESPACES],
    check: Check::Many(check),
};

fn check(case: &Case<'_>) -> Vec<Note> {
    let mut notes = Vec::from_iter(case.gates.system_doubt.iter().map(|it| case.undecided(it)));
    notes.extend(on_reviews(case).map(Note::from));
    notes.extend(on_pods_nodes_or_leases(case).or_else(|| on_services(case)).map(Note::from));
    notes
}

fn on_pods_nodes_or_leases(case: &Case<'_>) -> Option<Fault> {
    let webhook = case.webhook;
    let SystemGate { namespace, need: Need { operation, resource, .. }, loss } =
        case.gates.system.as_ref()?;
    let (severity, how, when) = if webhook.fails_closed {
        (Error, "fails closed on".to_owned(), "is down")
    } else {
        (Warning, format!("can hold for {} s", webhook.timeout_seconds), "hangs")
    };
    let (place, fix) = if namespace.is_empty() {
        (String::new(), Fix::advice("leave nodes out of its rules"))
    } else {
        (format!(" in {namespace}"), case.gates.skipping(webhook, &[]))
    };
    let message = format!("it {how} {operation} of {resource}{place}, so while it {when} {loss}");
    Some(case.fault("", message, fix).rated(severity))
}

/// Nothing that runs stops, so this only stands in the way of an install or a repair.
fn on_services(case: &Case<'_>) -> Option<Fault> {
    let namespaces = Vec::from_iter(case.gates.services.iter().cloned());
    let message = format!(
        "it fails closed on CREATE of services in {}, so while it is down no add-on can be installed \
         there, and a lost Service cannot be made again",
        namespaces.join(" and ")
    );
    (!namespaces.is_empty())
        .then(|| case.fault("", message, case.gates.skipping(case.webhook, &[])).rated(Warning))
}

fn on_reviews(case: &Case<'_>) -> impl Iterator<Item = Fault> {
    let minor = case.inventory.catalog.minor;
    let rules = single_resources(case.webhook).filter(move |_| gates_reviews(case.webhook, minor));
    rules.filter(|(_, rule)| exemption(rule) == Some(Exempt::Reviews)).map(move |(index, _)| {
        let message = format!(
            "it fails closed on reviews of tokens or access, so while it is down the kubelet and \
             aggregated APIs let no one in. From Kubernetes 1.{REVIEWS_EXEMPT_FROM} {NEVER_SENT}"
        );
        let fix = Fix::advice("take the reviews out of the rule");
        case.fault(&format!("/rules/{index}"), message, fix).rated(if minor.is_some() {
            Error
        } else {
            Warning
        })
    })
}
