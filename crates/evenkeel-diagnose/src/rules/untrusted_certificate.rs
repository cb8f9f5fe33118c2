use super::shared::bundles::cure;
use super::shared::pods::PODS;
use super::shared::probes::how_calls_fail;
use crate::rule::*;

pub(super) const RULE: Rule = Rule {
    code: Code::UntrustedCertificate,
    topic: Topic::Doctor,
    severity: Error,
    found_when: "Calls fail at `tls`. The [cure](diagnosis.md#certificates) goes by the pods' Secret.",
    effect: "Those calls fail.",
    reads: &[SERVICES, WORKLOADS, PODS],
    check: Check::One(check),
};

fn check(case: &Case<'_>) -> Option<Fault> {
    let message = how_calls_fail(case).filter(|_| case.fails_at(Layer::Tls))?;
    let advice = if case.shows(Symptom::Distrusted) {
        "serve a current certificate for that name, and put its CA in caBundle"
    } else {
        "see that the port serves TLS, and asks for no client certificate that the API server lacks"
    };
    let cure = cure(case).filter(|_| case.shows(Symptom::Distrusted));
    let claim = Claim { cure, ..Claim::describing(Fit::ByLayer) };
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

#[test]
fn the_cure_goes_by_the_secrets_age_and_its_writer() {
    use crate::scene::{Scene, UNKNOWN_AUTHORITY};
    let cure = |error: &str, manager: &str, is_newer: bool| {
        let fix = Scene::new().mounting(manager, is_newer).refused(error).finds(RULE.code).fix;
        assert!(fix.advice.contains("secret/shop-tls"), "{}", fix.advice);
        (fix.command.unwrap().to_string(), fix.consent.is_some())
    };
    let wrong_name = r#"Post "u": x509: certificate is valid for old, not shop.shop.svc"#;
    assert!(
        cure(wrong_name, "helm", true).0.starts_with("kubectl rollout restart deployment/shop")
    );
    assert!(cure(UNKNOWN_AUTHORITY, "helm", false).0.starts_with("evenkeel certgen patch"));
    let (command, needs_consent) = cure(wrong_name, "kube-webhook-certgen", false);
    assert!(command.starts_with("evenkeel certgen create --host=shop.shop.svc") && !needs_consent);
    assert!(command.contains("rollout restart") && cure(wrong_name, "helm", false).1);
}
