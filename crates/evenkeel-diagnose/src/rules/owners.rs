//! Field managers that stand in the way of the next upgrade.

use evenkeel_core::registration::TargetKind;

use super::case::Case;
use crate::finding::Code;
use crate::finding::Severity::Warning;
use crate::fix::Fix;
use crate::injector::injector_annotation;

const OWNERS: &str = "/metadata/managedFields";

/// cert-manager's injector applies each entry by name, and does not let go when it is no longer
/// asked for. An entry that the installer then drops stays as a stub, which is invalid.
pub(super) fn check(case: &mut Case<'_>) {
    let target = &*case.webhook.object;
    if case.webhook.kind == TargetKind::Crd || injector_annotation(target).is_some() {
        return;
    }
    for (index, owner) in target.items(OWNERS).iter().enumerate() {
        let manager = owner["manager"].as_str().unwrap_or_default();
        if owner["operation"] != "Apply" || !manager.contains("cainjector") {
            continue;
        }
        let message = format!(
            "{manager} no longer injects it but still owns its entries, so a server-side apply that \
             removes or renames a webhook will fail"
        );
        let fix = Fix::advice("take that manager out of managedFields, which changes no field")
            .removing(target, &format!("{OWNERS}/{index}"), "manager");
        case.flag_at((target, ""), Warning, Code::LeftoverOwner, message, fix);
    }
}
