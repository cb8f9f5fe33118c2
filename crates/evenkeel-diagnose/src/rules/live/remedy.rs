//! What to do about a link that only a probe shows to be broken.

use crate::finding::{Code, Rank};
use crate::fix::Fix;
use crate::probed::{Layer, Probed, Route, Symptom};
use crate::rules::case::Case;
use crate::rules::reach::retargeting;
use crate::verdict::Verdict;

const PROXY: &str = "add .svc and the address ranges of Services and pods, or the URL's host, to \
    NO_PROXY in the API server's environment. Before Kubernetes 1.37 it looks there for \
    NAME.NAMESPACE.svc, which the cluster's domain does not cover, and from 1.37 for the address";

const ROUTE: &str = "its pods answer, so look at the way from the control plane to their port: \
    firewalls and security groups, NetworkPolicies, the overlay network, kube-proxy, and \
    HTTPS_PROXY in the API server's environment";

/// A finding that is yet to be made.
pub(super) struct Remedy {
    pub code: Code,
    pub message: String,
    pub fix: Fix,
    pub rank: Rank,
}

pub(super) fn of(case: &Case<'_>, verdict: &Verdict, failure: &Probed, layer: Layer) -> Remedy {
    let is_ours = failure.route != Route::ApiServer;
    let endpoint = failure.endpoint.iter().filter(|_| is_ours);
    let place = String::from_iter(endpoint.map(|endpoint| format!(" at {endpoint}")));
    let cause = failure.cause.as_deref().unwrap_or_default();
    let message = match failure.symptom {
        Symptom::Counted | Symptom::Condition => cause.to_owned(),
        _ => format!("{layer} fails{place} ({} route): {cause}", failure.route),
    };
    if let Some(remedy) = wrong_target_port(case, &message).filter(|_| layer == Layer::Tcp) {
        return remedy;
    }
    let (code, advice) = advice(verdict, failure, layer);
    let server = case.hosting.and_then(|hosting| hosting.servers().first().copied());
    let fix = match server.filter(|_| code == Code::BadReply || (is_ours && layer != Layer::Tls)) {
        Some(server) => {
            Fix::advice(advice).looking(&["logs"], server.object, &["--all-containers"])
        }
        None => Fix::advice(advice),
    };
    Remedy { code, message, fix, rank: Rank::Link }
}

fn advice(verdict: &Verdict, failure: &Probed, layer: Layer) -> (Code, &'static str) {
    use Code::{BadMatchCondition, BadReply, InvalidUrl, Unreachable, UntrustedCertificate};
    match (failure.symptom, layer) {
        (Symptom::Condition, _) => (
            BadMatchCondition,
            "make the expression hold up for every object: test a field with has() before you read it",
        ),
        (Symptom::Proxy, _) => (Unreachable, PROXY),
        (Symptom::WantsClient, _) if failure.route == Route::ApiServer => (
            Unreachable,
            "give the API server a certificate from the webhook's client CA, in the kubeConfigFile of \
             its admission configuration, or have the webhook ask for none. For a conversion it \
             never presents one",
        ),
        (Symptom::WrongPath, _) => (
            BadReply,
            "the server has no handler at that path. Correct the path, or if the pods were rolled \
             back, roll them forward or take this webhook out with them",
        ),
        (Symptom::TurnedAway, _) => (
            BadReply,
            "the pods are reached, and turn the call away. Run a release that has this path or \
             version, or more replicas if they are overloaded",
        ),
        (Symptom::BadPatch, _) => (
            BadReply,
            "have the patch add a map or a list before it adds to one. failurePolicy: Ignore does \
             not help",
        ),
        (Symptom::Counted, _) | (_, Layer::Tcp) if verdict.only_api_server_fails() => {
            (Unreachable, ROUTE)
        }
        (Symptom::Counted, _) => (
            Unreachable,
            "find the cause in the API server's log, after \"Failed calling webhook\"",
        ),
        (Symptom::NoAnswer, Layer::Tls | Layer::Http | Layer::Review) => (
            Unreachable,
            "the server takes the call and never answers. Find out what it waits for, or restart it",
        ),
        (Symptom::Handler, _) | (_, Layer::Review) => (BadReply, "correct the webhook's reply"),
        (_, Layer::Config | Layer::Endpoints) => (InvalidUrl, "correct the clientConfig"),
        (_, Layer::Dns) => (Unreachable, "use a host that the API server's own resolver knows"),
        (_, Layer::Tcp | Layer::Http) => (
            Unreachable,
            "check that the server runs on that port, and that the network lets calls through",
        ),
        (Symptom::Distrusted, Layer::Tls) => (
            UntrustedCertificate,
            "serve a current certificate for that name, and put its CA in caBundle",
        ),
        (_, Layer::Tls) => (
            UntrustedCertificate,
            "see that the port serves TLS, and asks for no client certificate that the API server lacks",
        ),
    }
}

fn wrong_target_port(case: &Case<'_>, failure: &str) -> Option<Remedy> {
    let hosting = case.hosting?;
    let (port, server) = (hosting.target_port()?, *hosting.servers().first()?);
    let is_undeclared = server.port(port).is_none() && server.ports().next().is_some();
    (is_undeclared && failure.contains("refused")).then(|| Remedy {
        code: Code::PortMismatch,
        message: format!(
            "service {} leads to port {port}, which {} does not declare, and connections there are \
             refused",
            hosting.reference,
            server.object.reference()
        ),
        fix: retargeting(hosting, server),
        rank: Rank::Link,
    })
}

/// Copies the bundle of a webhook on the same Service whose calls get through. The CA that a server
/// sends is never taken on its word.
pub(super) fn borrowed_bundle(case: &Case<'_>, verdicts: &[Verdict]) -> Option<Fix> {
    let webhook = case.webhook;
    let mut others = case.inventory.webhooks.iter().zip(verdicts);
    let (lender, _) = others.find(|(other, verdict)| {
        other.server() == webhook.server()
            && verdict.failure.is_none()
            && (verdict.api_server_passes || verdict.some_replica_passes)
            && other.bundle().is_some_and(|bundle| Some(bundle) != webhook.bundle())
    })?;
    let advice = format!(
        "give it the caBundle of {}, under which the same server is trusted, and see that its own \
         manifest or injector does not put the wrong one back",
        lender.object.reference()
    );
    let bundle = lender.entry.client_config.ca_bundle.clone();
    Some(Fix::advice(advice).setting_on(webhook, "/clientConfig/caBundle", bundle.into()))
}
