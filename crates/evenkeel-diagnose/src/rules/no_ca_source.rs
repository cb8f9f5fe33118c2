use evenkeel_objects::{INJECTOR_ANNOTATIONS, Inventory, Object, Webhook};

use super::shared::certificates::naming_the_source;
use crate::reads::Scope;
use crate::rule::*;

pub(super) const RULE: Rule = Rule {
    code: Code::NoCaSource,
    topic: Topic::Trust,
    severity: Error,
    found_when: "`cert-manager.io/inject-ca-from` names a Certificate that is not there, and another \
        beside the Service has that name or the Service's. In files, a warning for the latter.",
    effect: "No `caBundle` is written, and no call succeeds.",
    reads: &[Read::of("Certificate", Scope::Cluster).when(waits_for_cert_manager)],
    check: Check::One(check),
};

fn waits_for_cert_manager(webhook: &Webhook, _: &Inventory) -> bool {
    webhook.object.annotation(INJECTOR_ANNOTATIONS[0]).is_some() && webhook.bundle().is_none()
}

fn check(case: &Case<'_>) -> Option<Fault> {
    let Case { webhook, inventory, .. } = case;
    let (source, service) =
        (webhook.object.annotation(INJECTOR_ANNOTATIONS[0])?, webhook.service()?);
    let (namespace, name) = source.split_once('/').unwrap_or(("", source));
    let is_certain = inventory.is_complete("Certificate", "");
    let is_there =
        !namespace.is_empty() && !inventory.find("Certificate", namespace, name).is_empty();
    if is_there || (case.is_live() && !is_certain) {
        return None;
    }
    let is_for_it = |it: &&Object| it.items("/spec/dnsNames").contains(&service.host().into());
    let namesake = inventory.find("Certificate", &service.namespace, name).pop();
    let meant =
        namesake.or_else(|| inventory.all("Certificate", &service.namespace).find(is_for_it))?;
    let meant = format!("{}/{}", service.namespace, meant.name());
    let message = format!(
        "it asks for the CA of the Certificate {source}, which is not there, so no caBundle is written"
    );
    let fix = naming_the_source(
        &webhook.object,
        &meant,
        format!("name {meant} in {}", INJECTOR_ANNOTATIONS[0]),
    );
    let severity = if is_certain || namesake.is_some() { Error } else { Warning };
    let explains = case.shows(Symptom::Distrusted) || case.fails_unexplained();
    let fault = Fault::at(&webhook.object, "/metadata/annotations", message, fix).rated(severity);
    Some(fault.claiming(explains.then(|| Claim::of(Fit::Certain))))
}

#[test]
fn the_certificate_beside_the_service_is_offered_in_its_place() {
    let asking = |source: &str| {
        let annotated = format!(
            "name: shop, annotations: {{cert-manager.io/inject-ca-from: {source}}}}}, webhooks"
        );
        crate::scene::Scene::new()
            .edited(", caBundle: BUNDLE", "")
            .edited("name: shop}, webhooks", &annotated)
            .with("{apiVersion: cert-manager.io/v1, kind: Certificate, metadata: {name: serving, namespace: shop}}")
            .refused(crate::scene::UNKNOWN_AUTHORITY)
    };
    let finding = asking("system/serving").finds(RULE.code);
    assert!(
        finding.blocks.is_some()
            && finding.fix.command.unwrap().to_string().contains("shop/serving")
    );
    assert_eq!(asking("shop/serving").codes(), [Code::NoCaBundle]);
}
