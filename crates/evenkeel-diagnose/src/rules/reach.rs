//! Whether the API server can get from the registration to a pod's port.

use crate::hosting::Hosting;
use evenkeel_core::registration::ServiceRef;
use evenkeel_objects::{Destination, Object, Workload, items, text};
use serde_json::Value;

use super::case::Case;
use crate::finding::Code;
use crate::finding::Severity::{Error, Warning};
use crate::fix::Fix;

pub(super) fn check(case: &mut Case<'_>) {
    let webhook = case.webhook;
    match (webhook.destination(), case.hosting) {
        (Err(problem), _) => {
            let message = format!("{problem}, so the API server refuses this object");
            case.flag(
                Error,
                Code::InvalidUrl,
                "/clientConfig",
                message,
                Fix::advice("correct the clientConfig"),
            );
        }
        (Ok(Destination::Url(_)), _) => {}
        (Ok(Destination::Service(service)), None) => missing_service(case, service),
        (Ok(_), Some(hosting)) if hosting.service.text("/spec/type") == "ExternalName" => {}
        (Ok(_), Some(hosting)) => {
            if hosting.service.text("/spec/clusterIP") == "None" {
                let message = "it is headless, so no call can succeed unless the API server runs \
                               with --enable-aggregator-routing";
                let fix = Fix::advice("put a Service with a cluster IP in front of the webhook");
                case.flag_at(
                    (hosting.service, "/spec/clusterIP"),
                    Warning,
                    Code::HeadlessService,
                    message,
                    fix,
                );
            }
            check_ports(case, hosting);
        }
    }
}

fn missing_service(case: &mut Case<'_>, service: &ServiceRef) {
    let inventory = case.inventory;
    let namesake = inventory.everywhere("Service").find(|other| other.name() == service.name);
    let mut neighbours = inventory.all("Service", &service.namespace).map(Object::name).peekable();
    let (severity, problem) = if inventory.is_complete("Service", &service.namespace) {
        (Error, "does not exist".to_owned())
    } else if case.is_live() {
        return case.leave_open(
            Code::NoService,
            format!("Services in {} cannot be listed", service.namespace),
        );
    } else if let Some(other) = namesake {
        (
            Error,
            format!("is not in the input, which has that name in namespace {}", other.namespace()),
        )
    } else if inventory.all("Namespace", "").any(|defined| defined.name() == service.namespace) {
        (Error, "is not in the input, which creates that namespace".to_owned())
    } else if neighbours.peek().is_some() {
        let others = neighbours.take(5).collect::<Vec<_>>().join(", ");
        (Warning, format!("is not in the input, which has {others} there"))
    } else {
        return case.leave_open(
            Code::NoService,
            format!("service {service} is not in the input, so nothing behind it was checked"),
        );
    };
    let fix = Fix::advice("create the Service, or correct its name");
    case.flag(
        severity,
        Code::NoService,
        "/clientConfig/service",
        format!("service {service} {problem}, and without it no call can succeed"),
        fix,
    );
}

fn check_ports(case: &mut Case<'_>, hosting: &Hosting<'_>) {
    let (service, wanted) = (hosting.reference, hosting.reference.port());
    let Some(target) = hosting.target_port() else {
        let offered: Vec<&Value> =
            hosting.service.items("/spec/ports").iter().map(|port| &port["port"]).collect();
        let listed = offered.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ");
        let fix = Fix::advice("call a port that the Service has");
        let fix = match offered[..] {
            [only] => fix.setting_on(case.webhook, "/clientConfig/service/port", only.clone()),
            _ => fix,
        };
        let message = format!(
            "it calls TCP port {wanted}, and service {service} has [{listed}], so no call can \
             succeed"
        );
        return case.flag(Error, Code::PortMismatch, "/clientConfig/service", message, fix);
    };
    if hosting.workloads.is_empty() && !case.is_live() {
        case.leave_open(
            Code::NoEndpoints,
            format!(
                "no workload in the input is behind service {service}, so its pods were not \
                 checked"
            ),
        );
    }
    for workload in hosting.servers() {
        let (declared, name) = (workload.port(target), workload.object.reference());
        let fix = || retargeting(hosting, workload);
        let place = (hosting.service, "/spec/ports");
        if declared.is_none() && target.is_string() {
            let message =
                format!("its targetPort {target} names no port of {name}, so it has no endpoints");
            case.flag_at(place, Error, Code::PortMismatch, message, fix());
            continue;
        }
        if declared.is_none() && workload.ports().next().is_some() && !case.is_live() {
            let message = format!(
                "its targetPort {target} is not among the ports that {name} declares, so calls \
                 may be refused"
            );
            case.flag_at(place, Warning, Code::PortMismatch, message, fix());
        }
        check_policies(
            case,
            hosting,
            workload,
            declared.map_or(target, |port| &port["containerPort"]),
        );
    }
}

/// Leads the Service to the port that `workload` most likely serves on.
pub(super) fn retargeting(hosting: &Hosting<'_>, workload: &Workload<'_>) -> Fix {
    let fix = Fix::advice("make the Service's targetPort the port on which the container serves");
    let ports = Vec::from_iter(workload.ports());
    let is_likely = |port: &&&Value| {
        ports.len() == 1 || ["webhook", "https"].iter().any(|it| text(&port["name"]).contains(it))
    };
    match (&Vec::from_iter(ports.iter().filter(is_likely))[..], hosting.target_port_pointer()) {
        ([only], Some(pointer)) => {
            fix.setting(hosting.service, &pointer, only["containerPort"].clone())
        }
        _ => fix,
    }
}

fn check_policies(
    case: &mut Case<'_>,
    hosting: &Hosting<'_>,
    workload: &Workload<'_>,
    number: &Value,
) {
    let policies: Vec<_> = case
        .inventory
        .all("NetworkPolicy", &hosting.reference.namespace)
        .filter(|policy| workload.is_isolated_by(policy))
        .collect();
    let Some(&first) = policies.first().filter(|_| !workload.spec.host_network) else {
        return;
    };
    let rules = policies.iter().flat_map(|policy| policy.items("/spec/ingress"));
    let name = workload.port(number).and_then(|port| port["name"].as_str());
    let open: Vec<_> = rules.filter(|rule| Workload::admits(rule, number.as_u64(), name)).collect();
    let sources = || open.iter().map(|rule| items(&rule["from"]));
    if sources().any(<[Value]>::is_empty)
        || sources().flatten().any(|from| from["ipBlock"]["cidr"] == "0.0.0.0/0")
    {
        return;
    }
    if sources().flatten().any(|from| from["ipBlock"].is_object()) {
        return case.leave_open(
            Code::NetworkPolicyBlocks,
            format!("whether the API server's address is one that {} admits", first.reference()),
        );
    }
    let (severity, problem) = match open.is_empty() {
        true => (Error, "no policy lets anything in"),
        false => (Warning, "only pods are let in, which the API server usually is not,"),
    };
    let message = format!(
        "it isolates {}, and {problem} on port {number}, so calls time out",
        workload.object.reference()
    );
    let mut rules = first.items("/spec/ingress").to_vec();
    rules.push(serde_json::json!({"ports": [{"protocol": "TCP", "port": number}]}));
    let fix = Fix::advice(format!("allow ingress to port {number} from anywhere")).setting(
        first,
        "/spec/ingress",
        rules.into(),
    );
    case.flag_at((first, "/spec/ingress"), severity, Code::NetworkPolicyBlocks, message, fix);
}
