//! Faults in the `caBundle`, and in how it gets there.

use std::slice;

use base64::prelude::*;
use evenkeel_core::pki;
use evenkeel_core::pki::Bundle;
use evenkeel_core::registration::TargetKind;
use evenkeel_objects::{Object, Owner, Webhook, Workload, account_of, helm, injector_annotation};
use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use super::case::Case;
use crate::finding::Code;
use crate::finding::Severity::{Error, Warning};
use crate::fix::Fix;

const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
const FIELD: &str = "/clientConfig/caBundle";
const WRITE_ONE: &str =
    "have cert-manager inject the CA, or pipe the manifests through evenkeel inject";

/// How the names of their field managers start.
const INSTALLERS: [&str; 4] = ["argocd", "helm", "kubectl", "kustomize"];

/// How long it takes at most from a render to its apply.
const RENDER_TIME: SignedDuration = SignedDuration::from_mins(10);

pub(super) fn check(case: &mut Case<'_>) {
    check_hook(case);
    let Some(bundle) = case.webhook.bundle() else { return check_writer(case) };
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
            case.flag(Error, Code::PlaceholderCaBundle, FIELD, message, Fix::advice(advice));
        }
        Some(last) if last < case.now => {
            let message = format!(
                "every certificate in its caBundle had expired by {last}, so no call can succeed \
                 until that is replaced"
            );
            case.flag(Error, Code::ExpiredCaBundle, FIELD, message, Fix::advice(advice));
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
    } else if is_generated(case, &bundle) {
        let message = "its CA comes with its manifests. If each render makes a new one, each upgrade \
                       changes the bundle at once and the pods' certificate later, and calls fail in \
                       between";
        let fix = Fix::advice(
            "keep one CA: have the chart reuse its Secret, which a GitOps tool's render cannot, or \
             hand it to cert-manager or to evenkeel inject --mode own",
        );
        case.flag(Warning, Code::GeneratedCa, FIELD, message, fix);
        case.blame(Code::GeneratedCa, format!("the CA of {}", case.webhook.server()));
    }
}

/// No public CA vouches for a Service's name, so with no bundle something must write one.
fn check_writer(case: &mut Case<'_>) {
    let (target, inventory) = (&case.webhook.object, case.inventory);
    let Some(hosting) = case.hosting else { return };
    let (problem, advice) = match (case.is_live(), injector(case)) {
        (true, Some(injector)) => (
            format!("{injector} has not written one"),
            "find out why from that writer's log, and see that its certificate has been issued",
        ),
        (true, None) => ("nothing is asked to write one".into(), WRITE_ONE),
        (false, None) if !hosting.workloads.is_empty() && !inventory.rbac.has_writer_of(target) => {
            ("nothing in the input writes one".into(), WRITE_ONE)
        }
        (false, _) => return,
    };
    let message = format!("it has no caBundle, and {problem}, so its certificate is not trusted");
    case.flag(Warning, Code::NoCaBundle, "/clientConfig", message, Fix::advice(advice));
    case.blame(Code::NoCaBundle, format!("the bundles of {}", case.webhook.server()));
}

fn check_hook(case: &mut Case<'_>) {
    let target = &*case.webhook.object;
    let is_hook =
        helm::hook_events(target).any(|it| it.ends_with("-install") || it.ends_with("-upgrade"));
    if is_hook && case.webhook.kind != TargetKind::Crd {
        let message = "it is a Helm hook. Helm deletes a hook before it creates it again, so requests \
                       go unchecked in between, and an uninstall leaves it behind with no pod to call";
        let fix = Fix::advice("take helm.sh/hook off it, so that it is part of the release");
        case.flag_at((target, ""), Warning, Code::HelmHook, message, fix);
    }
}

/// In files, the input holds the bundle and a Secret under it. In a cluster, the CA was made just as the
/// installer wrote it.
fn is_generated(case: &Case<'_>, bundle: &Bundle) -> bool {
    let (webhook, inventory) = (case.webhook, case.inventory);
    let is_as_old_as = |time: Timestamp| {
        bundle.iter().any(|root| root.not_before().duration_until(time).abs() < RENDER_TIME)
    };
    if case.is_live() {
        let written = installers(webhook).into_iter().filter_map(|owner| owner.time.parse().ok());
        return helm::has_rendered(&webhook.object) && written.into_iter().any(is_as_old_as);
    }
    let Some(service) = webhook.service() else { return false };
    let is_under_it = |secret: &Object| {
        let pem = BASE64_STANDARD.decode(secret.text("/data/tls.crt")).unwrap_or_default();
        let trusts =
            |leaf| pki::trusted_until(slice::from_ref(leaf), bundle, &service.host()).is_some();
        Bundle::from_pem(&pem).iter().any(trusts)
    };
    inventory.all("Secret", &service.namespace).any(is_under_it)
}

/// The installers that own the bundle. An operator that registers itself is none.
fn installers(webhook: &Webhook) -> Vec<Owner<'_>> {
    let mut owners = Owner::all(webhook, &webhook.object);
    owners.retain(|owner| {
        owner.has_installed()
            && owner.owns("clientConfig.caBundle")
            && INSTALLERS.iter().any(|name| owner.manager.starts_with(name))
    });
    owners
}

/// Whether the bundle is in the manifest. In a cluster, kubectl keeps a copy of what was applied, and
/// any installer owns the field until the other writer changes it.
fn is_rendered(case: &Case<'_>) -> bool {
    let applied = case.webhook.object.annotation(LAST_APPLIED);
    let applied = applied.and_then(|json| serde_json::from_str::<Value>(json).ok());
    let field = format!("{}{FIELD}", case.webhook.pointer);
    !case.is_live()
        || !installers(case.webhook).is_empty()
        || applied.is_some_and(|applied| applied.pointer(&field).is_some_and(|bundle| bundle != ""))
}

/// Who else writes the bundle: an annotation says so, or the webhook's own pods are allowed to.
fn injector(case: &Case<'_>) -> Option<String> {
    let (target, inventory) = (&case.webhook.object, case.inventory);
    if let Some(annotation) = injector_annotation(target) {
        return Some(format!("the injector that {annotation} asks for"));
    }
    let hosting = case.hosting?;
    // In files, the installer may yet set the namespace.
    let namespace = case.is_live().then_some(hosting.reference.namespace.as_str());
    let may_write =
        |it: &&Workload<'_>| inventory.rbac.may_write(account_of(it.pod()), namespace, target);
    Some(format!("{} (by its RBAC)", hosting.workloads.iter().find(may_write)?.object.reference()))
}
