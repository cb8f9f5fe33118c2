use evenkeel_objects::{PortRef, ServiceBackend};

use super::shared::ports::retargeting;
use super::shared::uninstall::unregistering;
use crate::evidence::Route;
use crate::rule::*;

pub(super) const RULE: Rule = Rule {
    code: Code::PortMismatch,
    topic: Topic::TheWay,
    severity: Error,
    found_when: "The Service lacks the port, or no container has the named target port. A warning, in \
        files, if a numbered one is not among those declared.",
    effect: "No call succeeds.",
    reads: &[SERVICES, WORKLOADS],
    check: Check::Many(check),
};

fn check(case: &Case<'_>) -> Vec<Note> {
    let Some(backend) = case.pod_backend() else { return Vec::new() };
    let Some(target) = backend.target_port() else {
        return vec![lacks_the_port(case, backend).into()];
    };
    let mut faults = Vec::from_iter(is_refused_there(case, backend, target));
    for workload in backend.servers().into_iter().filter(|it| it.spec.port(target).is_none()) {
        let name = workload.object.reference();
        let (severity, message) = if target.is_name() {
            (
                Error,
                format!("its targetPort {target} names no port of {name}, so it has no endpoints"),
            )
        } else if workload.spec.ports().next().is_some() && !case.is_live() {
            let message = format!(
                "its targetPort {target} is not among the ports that {name} declares, so calls may be \
                 refused"
            );
            (Warning, message)
        } else {
            continue;
        };
        let fault = Fault::at(
            backend.service.object,
            "/spec/ports",
            &message,
            retargeting(backend, workload),
        );
        faults.push(fault.rated(severity).claiming(claim(case, message)));
    }
    faults.into_iter().map(Note::from).collect()
}

fn claim(case: &Case<'_>, message: String) -> Option<Claim> {
    case.fails_at(Layer::Endpoints)
        .then(|| Claim { cause: Some(message), ..Claim::of(Fit::Certain) })
}

fn lacks_the_port(case: &Case<'_>, backend: &ServiceBackend<'_>) -> Fault {
    let service = backend.reference;
    let offered = Vec::from_iter(backend.service.ports.iter().map(|entry| entry.port));
    let mut fix = Fix::advice("call a port that the Service has");
    if let [only] = offered[..] {
        fix = fix.setting_on(case.webhook, "/clientConfig/service/port", only.into());
    }
    let message = format!(
        "it calls TCP port {}, and service {service} has {offered:?}, so no call can succeed",
        service.port()
    );
    case.fault("/clientConfig/service", &message, fix).claiming(claim(case, message))
}

/// A port need not be declared, so in a cluster it takes a refused connection to show a fault.
fn is_refused_there(
    case: &Case<'_>,
    backend: &ServiceBackend<'_>,
    port: PortRef<'_>,
) -> Option<Fault> {
    let breakdown = case
        .breakdown
        .as_ref()
        .filter(|it| it.layer == Layer::Tcp && it.cause().contains("refused"))?;
    let server = *backend.servers().first()?;
    let is_closed_in_the_pod = breakdown.failure.route != Route::ApiServer;
    if server.spec.port(port).is_some()
        || !(is_closed_in_the_pod || server.spec.ports().next().is_some())
    {
        return None;
    }
    let message = format!(
        "service {} leads to port {port}, which {} does not declare, and connections there are refused",
        backend.reference,
        server.object.reference()
    );
    let claim = Claim { cause: Some(message.clone()), ..Claim::describing(Fit::Possible) };
    let mut fix = retargeting(backend, server);
    if fix.command.is_none() && is_closed_in_the_pod {
        let first = format!(
            "{}. Or its release has no such webhook any more, and has left this behind",
            fix.advice
        );
        fix = Fix {
            last_resort: breakdown.last_resort.clone().map(Box::new),
            ..unregistering(case.webhook, &first)
        };
    }
    Some(case.fault("", message, fix).claiming(Some(claim)))
}

#[test]
fn in_a_cluster_an_undeclared_port_is_a_fault_only_if_connections_are_refused() {
    let elsewhere = || crate::scene::Scene::new().edited("targetPort: 9443", "targetPort: 8443");
    elsewhere().admitted().is_clean();
    let finding = elsewhere().refused(crate::scene::CONNECTION_REFUSED).finds_only(RULE.code);
    assert!(finding.fix.command.unwrap().to_string().contains("9443"));
}

#[test]
fn pods_with_only_a_port_for_metrics_may_have_dropped_their_webhook() {
    let refused = crate::Broken::at(Layer::Tcp, "connection refused".into());
    let finding = crate::scene::Scene::new()
        .edited("{containerPort: 9443}", "{containerPort: 8080, name: metrics}")
        .refused(crate::scene::CONNECTION_REFUSED)
        .probed(crate::Probed::default().ended(Err(refused)))
        .finds(RULE.code);
    assert!(finding.fix.advice.contains("left this behind") && finding.fix.consent.is_some());
    assert!(!finding.fix.command.unwrap().to_string().contains("8080"));
}
