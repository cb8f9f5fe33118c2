use evenkeel_objects::{ContainerPort, PortRef, Workload};
use serde_json::json;

use crate::fix::Consent;
use crate::rule::*;

pub(super) const RULE: Rule = Rule {
    code: Code::NetworkPolicyBlocks,
    topic: Topic::TheWay,
    severity: Error,
    found_when: "Policies isolate the pods and none opens the port. A warning if it is open to pods \
        only, or if calls are seen to get through.",
    effect: "Calls time out, where policies are enforced.",
    reads: &[SERVICES, WORKLOADS, Read::near("NetworkPolicy")],
    check: Check::Many(check),
};

fn check(case: &Case<'_>) -> Vec<Note> {
    let Some(backend) = case.pod_backend() else { return Vec::new() };
    let Some(target) = backend.target_port() else { return Vec::new() };
    let servers = backend.servers().into_iter().filter(|workload| !workload.spec.host_network);
    let check_one = |workload: &Workload<'_>| {
        let port = match (workload.spec.port(target), target) {
            (Some(declared), _) => declared,
            (None, PortRef::Number(number)) => ContainerPort { number, name: "" },
            (None, PortRef::Name(_)) => return None,
        };
        check_port(case, workload, port, &backend.reference.namespace)
    };
    servers.filter_map(check_one).collect()
}

fn check_port(
    case: &Case<'_>,
    workload: &Workload<'_>,
    port: ContainerPort<'_>,
    namespace: &str,
) -> Option<Note> {
    let policies = case.inventory.policies_on(workload, namespace);
    let first = policies.first()?.object;
    let number = port.number;
    let rules = policies.iter().flat_map(|policy| &policy.ingress);
    let open = rules
        .filter(|it| it.covers(PortRef::Number(number)) || it.covers(PortRef::Name(port.name)));
    let sources = Vec::from_iter(open.map(|rule| &rule.from));
    let blocks = || sources.iter().copied().flatten().filter_map(|from| from.get("ipBlock"));
    if sources.iter().any(|from| from.is_empty()) || blocks().any(|it| it["cidr"] == "0.0.0.0/0") {
        return None;
    }
    if blocks().next().is_some() {
        let reason =
            format!("whether the API server's address is one that {} admits", first.reference());
        return Some(case.undecided(reason));
    }
    let (mut severity, problem) = if sources.is_empty() {
        (Error, "no policy lets anything in")
    } else {
        (Warning, "only pods are let in, which the API server usually is not,")
    };
    let mut message = format!(
        "it isolates {}, and {problem} on port {number}, so calls time out",
        workload.object.reference()
    );
    if case.is_reached() {
        severity = Warning;
        message += ". They get through now, so it is not enforced, or their connections are older";
    }
    let mut rules = first.items("/spec/ingress").to_vec();
    rules.push(json!({"ports": [{"protocol": "TCP", "port": number}]}));
    let mut fix = Fix::advice(format!("allow ingress to port {number} from anywhere"));
    if first.at("/spec/podSelector").as_object().is_none_or(|terms| terms.is_empty()) {
        fix.advice += ", best by a policy for just those pods, since this one is for every pod of its namespace";
        fix = fix.needing(Consent::LastResort);
    }
    let fault = Fault::at(
        first,
        "/spec/ingress",
        message,
        fix.setting(first, "/spec/ingress", rules.into()),
    );
    // No policy stands in the way of a port-forward.
    let is_forwarded = case.breakdown.as_ref().is_some_and(|it| it.failure.is_refused_forward());
    let explains = case.fails_unexplained() || (case.fails_at(Layer::Tcp) && !is_forwarded);
    Some(fault.rated(severity).claiming(explains.then(|| Claim::of(Fit::Likely))).into())
}

#[test]
fn it_explains_a_timeout_and_is_only_a_warning_while_calls_get_through() {
    let policy = "{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: deny, namespace: shop}}";
    assert!(
        crate::scene::Scene::new()
            .with(policy)
            .refused(crate::scene::TIMED_OUT)
            .finds_only(RULE.code)
            .blocks
            .is_some()
    );
    assert_eq!(
        crate::scene::Scene::new().with(policy).admitted().finds_only(RULE.code).severity,
        Warning
    );
}
