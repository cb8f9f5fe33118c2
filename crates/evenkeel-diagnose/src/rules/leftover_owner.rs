use evenkeel_core::registration::TargetKind;
use evenkeel_objects::{OWNERS, Owner, injector_annotation};

use crate::rule::*;

pub(super) const RULE: Rule = Rule {
    code: Code::LeftoverOwner,
    topic: Topic::Doctor,
    severity: Warning,
    found_when: "cert-manager's injector still [owns the \
        entries](outside-certificates.md#after-cert-manager) of a configuration that no \
        longer asks for it.",
    effect: "A server-side apply that removes or renames a webhook fails.",
    reads: &[],
    check: Check::Many(check),
};

/// cert-manager's injector applies each entry by name, and does not let go when it is no longer
/// asked for. An entry that the installer then drops stays as a stub, which is invalid.
fn check(case: &Case<'_>) -> Vec<Note> {
    let target = &case.webhook.object;
    if case.webhook.kind == TargetKind::Crd || injector_annotation(target).is_some() {
        return Vec::new();
    }
    let fault = |Owner { manager, index, .. }| {
        let message = format!(
            "{manager} no longer injects it but still owns its entries, so a server-side apply that \
             removes or renames a webhook will fail"
        );
        let fix = Fix::advice("take that manager out of managedFields, which changes no field");
        Fault::at(
            target,
            "",
            message,
            fix.removing(target, &format!("{OWNERS}/{index}"), "manager"),
        )
        .into()
    };
    let owners = Owner::all(case.webhook, target).into_iter();
    owners
        .filter(|owner| owner.applies && owner.manager.contains("cainjector"))
        .map(fault)
        .collect()
}

#[test]
fn the_injector_that_nobody_asks_for_is_found() {
    crate::scene::Scene::new()
        .owned(&[("cert-manager-cainjector", "Apply", "clientConfig")])
        .finds_only(RULE.code);
}
