use evenkeel_core::olm::secret::goes_with_its_csv;
use evenkeel_core::olm::secret_of;

use crate::reads::Scope;
use crate::rule::*;

pub(super) const RULE: Rule = Rule {
    code: Code::SecretGoesWithCsv,
    topic: Topic::Doctor,
    severity: Warning,
    found_when: "[OLM's](olm.md) Secret for a webhook has no owner but its CSV.",
    effect: "The next upgrade deletes it, and OLM swaps the CA with no overlap.",
    reads: &[Read::of("Secret", Scope::OfOlm)],
    check: Check::One(check),
};

fn check(case: &Case<'_>) -> Option<Fault> {
    let service = case.webhook.service().filter(|_| case.webhook.is_of_olm())?;
    let secrets = case.inventory.find("Secret", &service.namespace, &secret_of(&service.name));
    let secret = secrets.into_iter().find(|secret| goes_with_its_csv(&secret.value))?;
    let message = "only its CSV owns it, so the next upgrade deletes it. OLM then makes a new CA, and \
                   calls fail until the pods have the new certificate";
    let advice = format!(
        "add service/{} to its ownerReferences. A bundle from evenkeel inject does that by itself",
        service.name
    );
    Some(
        Fault::at(secret, "", message, Fix::advice(advice))
            .caused_by(format!("the Secret of {service}")),
    )
}

#[test]
fn another_owner_keeps_it() {
    let owned_by = |owners: &str| {
        crate::scene::Scene::under_olm("f:webhook: {}").with(&format!(
            "{{apiVersion: v1, kind: Secret, metadata: {{name: shop-cert, namespace: shop,
              ownerReferences: [{{kind: ClusterServiceVersion, name: shop.v1}}{owners}]}}}}"
        ))
    };
    assert_eq!(owned_by("").finds(RULE.code).object, "secret/shop-cert");
    owned_by(", {kind: Service, name: shop}").finds_only(Code::NoCrdGuard);
}
