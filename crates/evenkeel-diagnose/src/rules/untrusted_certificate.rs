use super::shared::bundles::borrowed;
use super::shared::probes::how_calls_fail;
use crate::rule::*;

pub(super) const RULE: Rule = Rule {
    code: Code::UntrustedCertificate,
    topic: Topic::Doctor,
    severity: Error,
    found_when: "Calls fail at `tls`.",
    effect: "Those calls fail.",
    reads: &[],
    check: Check::One(check),
};

fn check(case: &Case<'_>) -> Option<Fault> {
    let message = how_calls_fail(case).filter(|_| case.fails_at(Layer::Tls))?;
    let advice = if case.shows(Symptom::Distrusted) {
        "serve a current certificate for that name, and put its CA in caBundle"
    } else {
        "see that the port serves TLS, and asks for no client certificate that the API server lacks"
    };
    let claim = Claim { cure: borrowed(case), ..Claim::describing(Fit::ByLayer) };
    Some(case.fault("", message, Fix::advice(advice)).claiming(Some(claim)))
}

#[test]
fn a_bundle_that_looks_sound_is_blamed_by_the_api_servers_words() {
    assert!(
        crate::scene::Scene::new()
            .refused(crate::scene::UNKNOWN_AUTHORITY)
            .finds_only(RULE.code)
            .message
            .contains("x509")
    );
}
