//! Faults in the `caBundle` itself.

use serde_json::Value;

use super::Case;
use crate::audit::Severity::{Error, Warning};
use crate::audit::object::items;
use crate::audit::{Code, Fix, Object};

const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
const FIELD: &str = "/clientConfig/caBundle";

/// The annotations by which an injector is asked to write the bundle.
const INJECTOR_ANNOTATIONS: [&str; 4] = [
    "cert-manager.io/inject-ca-from",
    "cert-manager.io/inject-ca-from-secret",
    "cert-manager.io/inject-apiserver-ca",
    "service.beta.openshift.io/inject-cabundle",
];

pub(super) fn check(case: &mut Case<'_>) {
    let Some(bundle) = case.webhook.bundle() else { return };
    let advice = match case.is_live() {
        true => "have its injector write the bundle again, and take caBundle out of the manifest",
        false => {
            "take caBundle out of the manifest and let it be injected, or put the real CA there"
        }
    };
    match bundle.iter().map(|root| root.not_after()).max() {
        None => {
            let message = "its caBundle holds no certificate, so no call can succeed until that \
                           is replaced, and each apply puts it back";
            case.flag(Error, Code::PlaceholderCaBundle, FIELD, message, case.or_fail_open(advice));
        }
        Some(last) if last < case.now => {
            let message = format!(
                "every certificate in its caBundle had expired by {last}, so no call can succeed \
                 until that is replaced"
            );
            case.flag(Error, Code::ExpiredCaBundle, FIELD, message, case.or_fail_open(advice));
        }
        Some(_) => {}
    }
    if let Some(injector) = injector(case).filter(|_| !bundle.is_empty() && is_rendered(case)) {
        let message = format!(
            "its manifest sets a caBundle, and so does {injector}, so each apply can swap in a CA \
             that the pods do not use"
        );
        case.flag(
            Warning,
            Code::RenderedCaBundle,
            FIELD,
            message,
            Fix::advice("take caBundle out of the manifest"),
        );
    }
}

/// Whether the bundle is in the manifest. In a cluster, kubectl keeps a copy of what was applied.
fn is_rendered(case: &Case<'_>) -> bool {
    let applied = &case.webhook.object.at("/metadata/annotations")[LAST_APPLIED];
    let applied = applied.as_str().and_then(|json| serde_json::from_str::<Value>(json).ok());
    let field = format!("{}{FIELD}", case.webhook.pointer);
    !case.is_live()
        || applied.is_some_and(|applied| applied.pointer(&field).is_some_and(|bundle| bundle != ""))
}

/// Who else writes the bundle: an annotation says so, or the webhook's own pods are allowed to.
fn injector(case: &Case<'_>) -> Option<String> {
    let (target, inventory) = (&case.webhook.object, case.inventory);
    let asks = |key: &&str| {
        target.at("/metadata/annotations")[key].as_str().is_some_and(|value| value != "false")
    };
    if let Some(annotation) = INJECTOR_ANNOTATIONS.into_iter().find(asks) {
        return Some(format!("the injector that {annotation} asks for"));
    }
    let workload = case.backend?.workloads.iter().find(|workload| {
        let account = workload.pod()["serviceAccountName"].as_str().unwrap_or("default");
        let binds = |binding: &&Object| {
            binding
                .items("/subjects")
                .iter()
                .any(|s| s["kind"] == "ServiceAccount" && s["name"] == account)
        };
        inventory.everywhere("ClusterRoleBinding").filter(binds).any(|binding| {
            let roles = inventory
                .everywhere("ClusterRole")
                .filter(|role| role.name() == binding.text("/roleRef/name"));
            roles.flat_map(|role| role.items("/rules")).any(|rule| may_write(rule, target))
        })
    })?;
    Some(format!("{}, by its RBAC", workload.object.reference()))
}

/// A wildcard is no sign of intent, so only a rule that names the resource counts.
fn may_write(rule: &Value, target: &Object) -> bool {
    let lists = |field: &str, word: &str| items(&rule[field]).iter().any(|listed| listed == word);
    lists("resources", &format!("{}s", target.kind().to_lowercase()))
        && ["update", "patch", "*"].iter().any(|verb| lists("verbs", verb))
        && (items(&rule["resourceNames"]).is_empty() || lists("resourceNames", target.name()))
}
