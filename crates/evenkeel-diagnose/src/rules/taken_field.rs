use evenkeel_objects::{OWNERS, Object, Owner};

use super::shared::rewrites::{BUNDLE, ENFORCER, turning_off_the_enforcer};
use crate::command::FIELD_MANAGER;
use crate::rule::*;

pub(super) const RULE: Rule = Rule {
    code: Code::TakenField,
    topic: Topic::Doctor,
    severity: Warning,
    found_when: "Another manager owns a field of a webhook that is installed by server-side apply.",
    effect: "The next apply is refused with a conflict.",
    reads: &[],
    check: Check::Many(check),
};

/// Only a server-side apply meets a conflict.
fn check(case: &Case<'_>) -> Vec<Note> {
    let owners = Owner::all(case.webhook, &case.webhook.object);
    let Some(installer) = owners.iter().find(|it| it.applies && it.has_installed()) else {
        return Vec::new();
    };
    let others = owners.iter().filter(|it| !it.has_installed() && it.manager != FIELD_MANAGER);
    others
        .filter_map(|owner| fault(&case.webhook.object, owner, installer))
        .map(Note::from)
        .collect()
}

fn fault(target: &Object, owner: &Owner<'_>, installer: &Owner<'_>) -> Option<Fault> {
    let manager = owner.manager;
    let mut taken = owner.fields();
    taken.retain(|field| field != BUNDLE && !installer.owns(field));
    taken.first()?;
    let message = format!(
        "{manager} has taken {}, so if the manifest sets that too, the next server-side apply by {} \
         is refused with a conflict",
        taken.join(" and "),
        installer.manager
    );
    let fix = if manager == ENFORCER {
        turning_off_the_enforcer(target).removing(
            target,
            &format!("{OWNERS}/{}", owner.index),
            "manager",
        )
    } else {
        Fix::advice("leave the field to one of them, or apply with --force-conflicts")
    };
    Some(Fault::at(target, "", message, fix))
}

#[test]
fn it_matters_only_under_a_server_side_apply() {
    let installed_by = |operation| {
        crate::scene::Scene::new().owned(&[
            ("helm", operation, "admissionReviewVersions"),
            (ENFORCER, "Update", "namespaceSelector"),
        ])
    };
    installed_by("Update").is_clean();
    assert!(installed_by("Apply").finds_only(RULE.code).fix.command.is_some());
}
