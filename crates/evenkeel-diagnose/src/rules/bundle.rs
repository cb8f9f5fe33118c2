//! Faults in the `caBundle` itself.

use serde_json::Value;

use super::case::Case;
use crate::finding::Code;
use crate::finding::Severity::{Error, Warning};
use crate::fix::Fix;
use crate::hosting::account_of;
use crate::injector::injector_annotation;

const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
const FIELD: &str = "/clientConfig/caBundle";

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
    let applied = case.webhook.object.annotation(LAST_APPLIED);
    let applied = applied.and_then(|json| serde_json::from_str::<Value>(json).ok());
    let field = format!("{}{FIELD}", case.webhook.pointer);
    !case.is_live()
        || applied.is_some_and(|applied| applied.pointer(&field).is_some_and(|bundle| bundle != ""))
}

/// Who else writes the bundle: an annotation says so, or the webhook's own pods are allowed to.
fn injector(case: &Case<'_>) -> Option<String> {
    let (target, inventory) = (&case.webhook.object, case.inventory);
    if let Some(annotation) = injector_annotation(target) {
        return Some(format!("the injector that {annotation} asks for"));
    }
    let workload = case
        .hosting?
        .workloads
        .iter()
        .find(|workload| inventory.may_write(account_of(workload.pod()), target))?;
    Some(format!("{}, by its RBAC", workload.object.reference()))
}
