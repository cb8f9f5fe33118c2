use super::shared::probes::{describing, with_log};
use crate::evidence::Route;
use crate::rule::*;

pub(super) const RULE: Rule = Rule {
    code: Code::Unreachable,
    topic: Topic::Doctor,
    severity: Error,
    found_when: "Calls fail at `dns` or `tcp`, meet a proxy or a dead gateway, get no answer, or fail \
        for an unknown reason. It names EKS's \"Address is not allowed\" and Konnectivity's \"No agent \
        available\". An API server looks in `NO_PROXY` for a Service's `.svc` name before 1.37, and for \
        its address from then on, so list both.",
    effect: "Those calls fail.",
    reads: &[SERVICES, WORKLOADS],
    check: Check::One(check),
};

const PROXY: &str = "add .svc and the address ranges of Services and pods, or the URL's host, to \
    NO_PROXY in the API server's environment. Before Kubernetes 1.37 it looks there for \
    NAME.NAMESPACE.svc, which the cluster's domain does not cover, and from 1.37 for the address";

const ROUTE: &str = "look at the way from the control plane to its port: firewalls and security \
    groups, NetworkPolicies, the overlay network, kube-proxy, and HTTPS_PROXY in the API server's \
    environment";

const ADDRESS: &str = "the control plane cannot reach pod addresses, as on EKS with an overlay \
    network. Run the pods with hostNetwork: true and dnsPolicy: ClusterFirstWithHostNet, on a port \
    that is free on the nodes and open to the control plane";

const TUNNEL: &str = "no Konnectivity agent is connected, and the control plane reaches pods only \
    through one. See that the agents in kube-system run, and can dial out to the control plane";

const CLIENT: &str = "give the API server a certificate from the webhook's client CA, in the \
    kubeConfigFile of its admission configuration, or have the webhook ask for none. For a conversion \
    it never presents one";

const HANG: &str =
    "the server takes the call and never answers. Find out what it waits for, or restart it";

const PORT: &str =
    "check that the server runs on that port, and that the network lets calls through";

const IN_THE_LOG: &str = "look in the API server's log, after \"Failed calling webhook\"";

fn check(case: &Case<'_>) -> Option<Fault> {
    let breakdown = case.breakdown.as_ref()?;
    let is_ours = breakdown.failure.route != Route::ApiServer;
    let verdict = case.verdict()?;
    let (fit, advice): (_, String) = match (breakdown.symptom, breakdown.layer) {
        (Symptom::Proxy, _) => (Fit::BySymptom, PROXY.into()),
        (Symptom::AddressRefused, _) => (Fit::BySymptom, ADDRESS.into()),
        (Symptom::NoTunnel, _) => (Fit::BySymptom, TUNNEL.into()),
        (Symptom::WantsClient, _) if !is_ours => (Fit::BySymptom, CLIENT.into()),
        (Symptom::Counted | Symptom::NoAnswer, _) if !is_ours && verdict.some_call_passes => (
            Fit::BySymptom,
            format!("other calls get through, so the cause is unknown: {IN_THE_LOG}"),
        ),
        (Symptom::Counted | Symptom::Unknown, _) => {
            (Fit::BySymptom, format!("the cause is unknown: {IN_THE_LOG}"))
        }
        (_, Layer::Tcp) if verdict.only_api_server_fails() => (Fit::BySymptom, on_the_way(case)),
        (Symptom::NoAnswer, Layer::Tls | Layer::Http | Layer::Review) => {
            (Fit::BySymptom, HANG.into())
        }
        (_, Layer::Dns) => {
            (Fit::ByLayer, "use a host that the API server's own resolver knows".into())
        }
        (_, Layer::Tcp | Layer::Http) => (Fit::ByLayer, PORT.into()),
        _ => return None,
    };
    let advice = advice.as_str();
    let is_in_its_log = is_ours && breakdown.layer != Layer::Tls;
    describing(case, fit, if is_in_its_log { with_log(case, advice) } else { Fix::advice(advice) })
}

/// For calls of the API server's that fail where ours pass. Only a review shows that a handler answers.
fn on_the_way(case: &Case<'_>) -> String {
    let mut probes = case.evidence().into_iter().flat_map(|evidence| &evidence.probes);
    if probes.any(|probe| probe.ok && probe.was_answered) {
        format!("it answers a review from here, so {ROUTE}")
    } else if case.shows(Symptom::NoAnswer) {
        format!("it takes a connection from here, and was sent no review. Unless it hangs, {ROUTE}")
    } else {
        format!("it takes a connection from here, so {ROUTE}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::scene::{Scene, TIMED_OUT};
    use crate::{Calls, Probed};

    fn advice(scene: Scene) -> String {
        scene.finds_only(RULE.code).fix.advice
    }

    #[test]
    fn it_is_what_is_left_when_the_objects_show_no_cause() {
        let last = Scene::new().refused(TIMED_OUT).finds_only(RULE.code).fix.last_resort.unwrap();
        assert!(last.command.unwrap().to_string().contains("Ignore"));
    }

    #[test]
    fn under_an_installer_the_last_resort_is_one_that_it_leaves_alone() {
        let scene = Scene::new().owned(&[("helm", "Apply", "failurePolicy")]).refused(TIMED_OUT);
        let command = scene.finds(RULE.code).fix.last_resort.unwrap().command.unwrap().to_string();
        assert!(command.contains("exempt-everything") && !command.contains("Ignore"), "{command}");
    }

    #[test]
    fn it_says_of_the_server_only_what_a_probe_showed() {
        let after = |was_answered| {
            let ours = Probed { was_answered, ..Probed::default() }.ended(Ok(None));
            advice(Scene::new().refused(TIMED_OUT).probed(ours))
        };
        assert!(after(true).starts_with("it answers a review"));
        assert!(after(false).contains("was sent no review"));
    }

    #[test]
    fn counts_are_not_blamed_on_a_firewall() {
        for answered in [0, 1] {
            let calls = Calls { made: 3, failed: 2, answered, ..Calls::default() };
            let advice = advice(Scene::new().serving(1, 365).counted(calls));
            assert!(advice.contains("unknown") && !advice.contains("firewall"), "{advice}");
        }
    }

    #[test]
    fn a_managed_control_planes_errors_are_named_and_any_other_is_unknown() {
        let ending = |words: &str| advice(Scene::new().refused(&format!("Post \"u\": {words}")));
        assert_eq!(ending("Address is not allowed"), ADDRESS);
        assert_eq!(ending("No agent available"), TUNNEL);
        assert!(ending("something new").starts_with("the cause is unknown"));
    }
}
