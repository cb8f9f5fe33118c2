use evenkeel_core::registration::{Labels, ServiceRef};
use evenkeel_core::text::listed;
use evenkeel_objects::{Destination, Inventory, Object, Service, Webhook};

use super::shared::uninstall::{are_kin, can_tell, likely_servers, unregistering};
use crate::fix::Consent;
use crate::reads::Scope;
use crate::rule::*;

pub(super) const RULE: Rule = Rule {
    code: Code::NoService,
    topic: Topic::TheWay,
    severity: Error,
    found_when: "The Service does not exist. In files: the input creates its namespace, or has that \
        name in another. A warning if it only has other Services there.",
    effect: "No call succeeds.",
    reads: &[
        SERVICES,
        WORKLOADS,
        NAMESPACES,
        SERVICES.within(Scope::Namesakes).when(lacks_its_service),
    ],
    check: Check::Many(check),
};

fn lacks_its_service(webhook: &Webhook, inventory: &Inventory) -> bool {
    webhook.service().is_some_and(|service| inventory.is_complete("Service", &service.namespace))
        && inventory.service_of(webhook).is_none()
}

fn check(case: &Case<'_>) -> Vec<Note> {
    let (Ok(Destination::Service(service)), None) = (case.webhook.destination(), case.backend)
    else {
        return Vec::new();
    };
    let inventory = case.inventory;
    let neighbours =
        Vec::from_iter(inventory.all("Service", &service.namespace).map(Object::name).take(5));
    let namesake = inventory.named("Service", &service.name).map(Object::namespace).min();
    let (severity, problem) = if inventory.is_complete("Service", &service.namespace) {
        (Error, "does not exist".to_owned())
    } else if case.is_live() {
        return vec![case.undecided(format!("Services in {} cannot be listed", service.namespace))];
    } else if let Some(namespace) = namesake {
        (Error, format!("is not in the input, which has that name in namespace {namespace}"))
    } else if inventory.named("Namespace", &service.namespace).next().is_some() {
        (Error, "is not in the input, which creates that namespace".to_owned())
    } else if !neighbours.is_empty() {
        (Warning, format!("is not in the input, which has {} there", neighbours.join(", ")))
    } else {
        let reason =
            format!("service {service} is not in the input, so nothing behind it was checked");
        return vec![case.undecided(reason)];
    };
    let claim = case.fails_at(Layer::Endpoints).then(|| Claim {
        cause: Some("itself".into()),
        cure: way_out(case, service),
        ..Claim::describing(Fit::Certain)
    });
    let message = format!("service {service} {problem}, and without it no call can succeed");
    let fix = Fix::advice("create the Service, or correct its name");
    vec![case.fault("/clientConfig/service", message, fix).rated(severity).claiming(claim).into()]
}

fn way_out(case: &Case<'_>, service: &ServiceRef) -> Option<Fix> {
    let inventory = case.inventory;
    let has_port =
        |other: &&Object| Service::read(other).is_ok_and(|it| it.port(service.port()).is_some());
    let neighbours = inventory.all("Service", &service.namespace);
    let kin = neighbours.filter(|other| are_kin(other.name(), &service.name));
    let mut others =
        Vec::from_iter(inventory.named("Service", &service.name).chain(kin).filter(has_port));
    others.dedup_by(|one, other| one.is(other));
    if !others.is_empty() {
        let names = others.iter().map(|other| format!("{}/{}", other.namespace(), other.name()));
        let advice =
            format!("create the Service, or correct its name: there is {}", listed(names, 3));
        return Some(match others[..] {
            [only] if is_the_same_install(case, only) => redirecting(case.webhook, only, &advice),
            [only] if only.name() == service.name => {
                let advice = format!(
                    "{advice}. Its pods would see and decide these requests, so be sure that it is the same install"
                );
                redirecting(case.webhook, only, &advice).needing(Consent::LastResort)
            }
            _ => Fix::advice(advice),
        });
    }
    match likely_servers(service, &Labels::new(), inventory).first() {
        Some(server) => Some(Fix::advice(format!(
            "create the Service again, since {} is still there",
            server.object.reference()
        ))),
        None => {
            can_tell(service, inventory).then(|| unregistering(case.webhook, "install it again"))
        }
    }
}

/// Whether a webhook that works calls `other` under the same bundle. A name alone proves nothing.
fn is_the_same_install(case: &Case<'_>, other: &Object) -> bool {
    let calls_it = |webhook: &Webhook| {
        webhook
            .service()
            .is_some_and(|it| it.namespace == other.namespace() && it.name == other.name())
            && webhook.bundle().is_some_and(|bundle| Some(bundle) == case.webhook.bundle())
    };
    let mut all = case.inventory.webhooks.iter().zip(&case.whole.verdicts);
    all.any(|(webhook, verdict)| verdict.failure.is_none() && calls_it(webhook))
}

fn redirecting(webhook: &Webhook, other: &Object, advice: &str) -> Fix {
    let fields = [("namespace", other.namespace()), ("name", other.name())];
    let is_wrong = |(field, value): &(&str, &str)| {
        webhook.object.text(&format!("{}/clientConfig/service/{field}", webhook.pointer)) != *value
    };
    let fix = Fix::advice(format!("{advice}. This command has it call that one"));
    fields.into_iter().filter(is_wrong).fold(fix, |fix, (field, value)| {
        fix.setting_on(webhook, &format!("/clientConfig/service/{field}"), value.into())
    })
}

#[test]
fn a_service_of_that_name_in_another_namespace_gets_its_patch() {
    let scene = crate::scene::Scene::new()
        .edited("service: {namespace: shop", "service: {namespace: system")
        .refused(r#"service "shop" not found"#);
    let fix = scene.finds(RULE.code).fix;
    assert_eq!(fix.consent, Some(Consent::LastResort));
    let command = fix.command.unwrap().to_string();
    assert!(command.contains(r#"service/namespace","value":"shop""#), "{command}");
}

#[test]
fn deleting_the_configuration_is_offered_only_where_every_kind_of_workload_was_seen() {
    let gone = || {
        crate::scene::Scene::new()
            .without("Service")
            .without("Deployment")
            .refused(r#"service "shop" not found"#)
    };
    let command = |finding: crate::Finding| finding.fix.command.map(|it| it.to_string());
    assert!(command(gone().finds(RULE.code)).unwrap().starts_with("kubectl delete"));
    assert_eq!(command(gone().unlisted("ReplicaSet").finds(RULE.code)), None);
}
