use std::collections::BTreeSet;

use super::shared::exempt::*;
use crate::exemption::Purpose;
use crate::gates::{Need, SystemGate};
use crate::outage::{Impact, Outage};
use crate::rule::*;

pub(super) const RULE: Rule = Rule {
    code: Code::BlocksSystem,
    topic: Topic::StayingUp,
    severity: Error,
    found_when: "It fails closed on what it takes to start a pod in `kube-system`, on nodes, on the \
        system's leases, or before 1.37 on reviews of tokens or access. A warning for those \
        reviews in files, for new Services in `kube-system` or its own namespace, and if it \
        fails open on leases with a timeout of 5 s or more. Those two are errors while it is \
        down, or hangs.",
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
    let SystemGate { namespace, need: Need { operation, resource, .. }, loss, passes } =
        case.gates.system.as_ref()?;
    let (severity, how, when) = if webhook.fails_closed {
        (Error, "fails closed on".to_owned(), "is down")
    } else {
        (Warning, format!("can hold for {} s", webhook.timeout_seconds), "hangs")
    };
    let place = if namespace.is_empty() { String::new() } else { format!(" in {namespace}") };
    let message = format!("it {how} {operation} of {resource}{place}, so while it {when} {loss}");
    let impact = if !webhook.fails_closed {
        // A renewal gives up before the call does, so failing open does not save it.
        case.shows(Symptom::NoAnswer).then(|| "renewals of the system's leases time out".into())
    } else {
        // Leases and nodes are written all the time, and a tunnel's agents are pods of the system.
        let is_felt =
            *resource == "leases" || namespace.is_empty() || case.shows(Symptom::NoTunnel);
        (case.is_down() && is_felt)
            .then(|| format!("these are refused: {operation} of {resource}{place}"))
    };
    let outage =
        impact.map(|words: String| Outage { impact: Impact::plain(words), stuck: Vec::new() });
    let fix = case.gates.opening(webhook, Purpose::System, passes);
    Some(case.fault("", message, fix).rated(severity).explaining(outage))
}

/// Nothing that runs stops, so this only stands in the way of an install or a repair.
fn on_services(case: &Case<'_>) -> Option<Fault> {
    let passes = Some(&case.gates.services).filter(|passes| !passes.is_empty())?;
    let namespaces = BTreeSet::from_iter(passes.iter().map(|pass| pass.namespace.as_str()));
    let message = format!(
        "it fails closed on CREATE of services in {}, so while it is down no add-on can be installed \
         there, and a lost Service cannot be made again",
        Vec::from_iter(namespaces).join(" and ")
    );
    let fix = case.gates.opening(case.webhook, Purpose::Services, passes);
    Some(case.fault("", message, fix).rated(if case.is_down() { Error } else { Warning }))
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

#[test]
fn a_hang_on_leases_is_an_outage_with_a_command_although_it_fails_open() {
    let on_everything = || {
        crate::scene::Scene::new().edited("Fail,", "Ignore,").edited(
            "[''], apiVersions: [v1], operations: [CREATE], resources: [configmaps]",
            "['*'], apiVersions: ['*'], operations: ['*'], resources: ['*']",
        )
    };
    assert_eq!(on_everything().finds(RULE.code).severity, Warning);
    let finding = on_everything().refused(crate::scene::TIMED_OUT).finds(RULE.code);
    assert!(finding.severity == Error && finding.blocks.is_some());
    assert!(finding.fix.command.unwrap().to_string().contains("kube-node-lease"));
}
