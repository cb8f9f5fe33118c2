use super::shared::probes::{describing, with_log};
use crate::evidence::Route;
use crate::rule::*;

pub(super) const RULE: Rule = Rule {
    code: Code::Unreachable,
    topic: Topic::Doctor,
    severity: Error,
    found_when: "Calls fail at `dns` or `tcp`, meet a proxy or a dead gateway, or get no answer. An \
        API server looks in `NO_PROXY` for a Service's `.svc` name before 1.37, and for its \
        address from then on, so list both.",
    effect: "Those calls fail.",
    reads: &[SERVICES, WORKLOADS],
    check: Check::One(check),
};

const PROXY: &str = "add .svc and the address ranges of Services and pods, or the URL's host, to \
    NO_PROXY in the API server's environment. Before Kubernetes 1.37 it looks there for \
    NAME.NAMESPACE.svc, which the cluster's domain does not cover, and from 1.37 for the address";

const ROUTE: &str = "its pods answer, so look at the way from the control plane to their port: \
    firewalls and security groups, NetworkPolicies, the overlay network, kube-proxy, and \
    HTTPS_PROXY in the API server's environment";

fn check(case: &Case<'_>) -> Option<Fault> {
    let breakdown = case.breakdown.as_ref()?;
    let is_ours = breakdown.failure.route != Route::ApiServer;
    let only_theirs_fail = case.verdict()?.only_api_server_fails();
    let (fit, advice) = match (breakdown.symptom, breakdown.layer) {
        (Symptom::Proxy, _) => (Fit::BySymptom, PROXY),
        (Symptom::WantsClient, _) if !is_ours => (
            Fit::BySymptom,
            "give the API server a certificate from the webhook's client CA, in the kubeConfigFile of \
             its admission configuration, or have the webhook ask for none. For a conversion it \
             never presents one",
        ),
        (Symptom::Counted, _) | (_, Layer::Tcp) if only_theirs_fail => (Fit::BySymptom, ROUTE),
        (Symptom::Counted, _) => (
            Fit::BySymptom,
            "find the cause in the API server's log, after \"Failed calling webhook\"",
        ),
        (Symptom::NoAnswer, Layer::Tls | Layer::Http | Layer::Review) => (
            Fit::BySymptom,
            "the server takes the call and never answers. Find out what it waits for, or restart it",
        ),
        (_, Layer::Dns) => (Fit::ByLayer, "use a host that the API server's own resolver knows"),
        (_, Layer::Tcp | Layer::Http) => (
            Fit::ByLayer,
            "check that the server runs on that port, and that the network lets calls through",
        ),
        _ => return None,
    };
    let is_in_its_log = is_ours && breakdown.layer != Layer::Tls;
    describing(case, fit, if is_in_its_log { with_log(case, advice) } else { Fix::advice(advice) })
}

#[test]
fn it_is_what_is_left_when_the_objects_show_no_cause() {
    let finding = crate::scene::Scene::new().refused(crate::scene::TIMED_OUT).finds_only(RULE.code);
    assert!(finding.fix.last_resort.unwrap().command.unwrap().to_string().contains("Ignore"));
    let answers = crate::Probed::default().ended(Ok(None));
    let finding = crate::scene::Scene::new()
        .refused(crate::scene::TIMED_OUT)
        .probed(answers)
        .finds_only(RULE.code);
    assert_eq!(finding.fix.advice, ROUTE);
}
