//! What the owners of a webhook's fields show: who stands in the way of the next upgrade, and what an
//! earlier fix has left.

use evenkeel_core::registration::TargetKind;
use evenkeel_objects::{OWNERS, Object, Owner, injector_annotation};
use serde_json::json;

use crate::command::FIELD_MANAGER;
use crate::finding::Code;
use crate::finding::Severity::Warning;
use crate::fix::Fix;
use crate::rules::case::Case;

/// AKS's controller, which adds terms to each `namespaceSelector`.
const ENFORCER: &str = "admissionsenforcer";
const ENFORCER_OFF: &str = "admissions.enforcer/disabled";

pub(super) fn check(case: &mut Case<'_>) {
    let owners = Owner::all(case.webhook, &case.webhook.object);
    for owner in &owners {
        check_leftover(case, owner);
        check_taken(case, owner, &owners);
        check_failing_open(case, owner);
    }
}

/// cert-manager's injector applies each entry by name, and does not let go when it is no longer
/// asked for. An entry that the installer then drops stays as a stub, which is invalid.
fn check_leftover(case: &mut Case<'_>, owner: &Owner<'_>) {
    let (target, manager) = (&*case.webhook.object, owner.manager);
    let is_wanted = case.webhook.kind == TargetKind::Crd || injector_annotation(target).is_some();
    if is_wanted || !owner.applies || !manager.contains("cainjector") {
        return;
    }
    let message = format!(
        "{manager} no longer injects it but still owns its entries, so a server-side apply that \
         removes or renames a webhook will fail"
    );
    let fix = Fix::advice("take that manager out of managedFields, which changes no field")
        .removing(target, &format!("{OWNERS}/{}", owner.index), "manager");
    case.flag_at((target, ""), Warning, Code::LeftoverOwner, message, fix);
}

/// Only a server-side apply meets a conflict.
fn check_taken(case: &mut Case<'_>, owner: &Owner<'_>, owners: &[Owner<'_>]) {
    let (target, manager) = (&*case.webhook.object, owner.manager);
    let Some(installer) = owners.iter().find(|it| it.applies && it.has_installed()) else { return };
    let mut taken = owner.fields();
    taken.retain(|field| field != "clientConfig.caBundle" && !installer.owns(field));
    if taken.is_empty() || owner.has_installed() || manager == FIELD_MANAGER {
        return;
    }
    let message = format!(
        "{manager} has taken {}, so if the manifest sets that too, the next server-side apply by {} \
         is refused with a conflict",
        taken.join(" and "),
        installer.manager
    );
    let fix = match manager == ENFORCER {
        true => turning_off_the_enforcer(target).removing(
            target,
            &format!("{OWNERS}/{}", owner.index),
            "manager",
        ),
        false => Fix::advice("leave the field to one of them, or apply with --force-conflicts"),
    };
    case.flag_at((target, ""), Warning, Code::TakenField, message, fix);
}

/// The way out of a fight in which these field managers take part.
pub(super) fn settling(target: &Object, writers: &[&str]) -> Fix {
    match writers.contains(&ENFORCER) {
        true => turning_off_the_enforcer(target),
        false => Fix::advice("leave the field to one writer"),
    }
}

fn turning_off_the_enforcer(target: &Object) -> Fix {
    let fix = Fix::advice(format!(
        "set the annotation {ENFORCER_OFF} to \"true\", in the manifest too, and skip kube-system \
         yourself"
    ));
    let annotations = "/metadata/annotations";
    match target.at(annotations).is_null() {
        true => fix.setting(target, annotations, json!({ENFORCER_OFF: "true"})),
        false => {
            let pointer = format!("{annotations}/{}", ENFORCER_OFF.replace('/', "~1"));
            fix.setting(target, &pointer, "true".into())
        }
    }
}

fn check_failing_open(case: &mut Case<'_>, owner: &Owner<'_>) {
    let webhook = case.webhook;
    if owner.manager == FIELD_MANAGER && owner.owns("failurePolicy") && !webhook.fails_closed {
        let message = format!(
            "the doctor's last resort set failurePolicy: Ignore, at {} or before, and it is still set",
            owner.time
        );
        let fix = Fix::advice("once its calls succeed, have it fail closed again").setting_on(
            webhook,
            "/failurePolicy",
            "Fail".into(),
        );
        case.flag(Warning, Code::StillFailingOpen, "/failurePolicy", message, fix);
    }
}
