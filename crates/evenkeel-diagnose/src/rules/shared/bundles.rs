//! Who writes a webhook's `caBundle`, and where a good one can be had.

use evenkeel_objects::{Inventory, LAST_APPLIED, Owner, Webhook, Workload, injector_annotation};
use serde_json::Value;

use super::certificates;
use crate::reads::Scope;
use crate::rule::{Case, Claim, Fit, Fix, Read};

pub const FIELD: &str = "/clientConfig/caBundle";
pub const CLUSTER_ROLES: Read = Read::of("ClusterRole", Scope::Cluster).when(has_a_service);
pub const CLUSTER_BINDINGS: Read =
    Read::of("ClusterRoleBinding", Scope::Cluster).when(has_a_service);

/// How the names of their field managers start.
const INSTALLERS: [&str; 4] = ["argocd", "helm", "kubectl", "kustomize"];

fn has_a_service(webhook: &Webhook, _: &Inventory) -> bool {
    webhook.service().is_some()
}

/// For a bundle that no call can succeed with.
pub fn replacing(case: &Case<'_>) -> Fix {
    Fix::advice(if case.is_live() {
        "have its injector write the bundle again, and take caBundle out of the manifest"
    } else {
        "take caBundle out of the manifest and let it be injected, or put the real CA there"
    })
}

/// The claim of a fault in the bundle.
pub fn claim(case: &Case<'_>) -> Claim {
    Claim { cure: cure(case), ..Claim::of(Fit::Certain) }
}

/// The way to trust: from a bundle that works, or else from the pods' Secret.
pub fn cure(case: &Case<'_>) -> Option<Fix> {
    borrowed(case).or_else(|| certificates::cure(case))
}

/// Copies the bundle of a webhook on the same Service whose calls get through. The CA that a server
/// sends is never taken on its word.
fn borrowed(case: &Case<'_>) -> Option<Fix> {
    let webhook = case.webhook;
    let mut others = case.inventory.webhooks.iter().zip(&case.whole.verdicts);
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
    Some(Fix::advice(advice).setting_on(webhook, FIELD, bundle.into()))
}

/// The installers that own the bundle. An operator that registers itself is none.
pub fn installers(webhook: &Webhook) -> Vec<Owner<'_>> {
    let mut owners = Owner::all(webhook, &webhook.object);
    owners.retain(|owner| {
        owner.has_installed()
            && owner.owns("clientConfig.caBundle")
            && INSTALLERS.iter().any(|name| owner.manager.starts_with(name))
    });
    owners
}

/// Who else writes the bundle: an annotation says so, or the webhook's own pods are allowed to.
pub fn injector(case: &Case<'_>) -> Option<String> {
    let target = &case.webhook.object;
    if let Some(annotation) = injector_annotation(target) {
        return Some(format!("the injector that {annotation} asks for"));
    }
    if case.webhook.is_of_olm() {
        return Some("OLM".into());
    }
    Some(format!("{} (by its RBAC)", writing_workload(case)?))
}

/// The workload behind the webhook that is allowed to write its configuration, as `kind/name`.
pub fn writing_workload(case: &Case<'_>) -> Option<String> {
    let (backend, target) = (case.backend?, &case.webhook.object);
    // In files, the installer may yet set the namespace.
    let namespace = case.is_live().then_some(backend.reference.namespace.as_str());
    let may_write =
        |it: &&Workload<'_>| case.inventory.rbac.may_write(it.spec.account(), namespace, target);
    Some(backend.workloads.iter().find(may_write)?.object.reference())
}

/// Who else writes a bundle that the manifest sets.
pub fn rival_of_the_manifest(case: &Case<'_>) -> Option<String> {
    case.webhook.bundle().filter(|bundle| !bundle.is_empty())?;
    injector(case).filter(|_| is_rendered(case))
}

/// Whether the bundle is in the manifest. In a cluster, kubectl keeps a copy of what was applied, and
/// any installer owns the field until the other writer changes it.
fn is_rendered(case: &Case<'_>) -> bool {
    !case.is_live() || !installers(case.webhook).is_empty() || was_last_applied(case.webhook)
}

/// Whether the installer would take the bundle of a live webhook out, once its manifest has none.
pub fn is_removed_by_an_apply(webhook: &Webhook) -> bool {
    let owners = Owner::all(webhook, &webhook.object);
    let mut owners = owners.iter().filter(|owner| owner.owns("clientConfig.caBundle")).peekable();
    let removes =
        |it: &Owner<'_>| it.has_installed() && (it.applies || it.manager.starts_with("helm"));
    was_last_applied(webhook) || (owners.peek().is_some() && owners.all(removes))
}

fn was_last_applied(webhook: &Webhook) -> bool {
    let applied = webhook.object.annotation(LAST_APPLIED);
    let applied = applied.and_then(|json| serde_json::from_str::<Value>(json).ok());
    let field = format!("{}{FIELD}", webhook.pointer);
    applied.is_some_and(|applied| applied.pointer(&field).is_some_and(|bundle| bundle != ""))
}
