use super::shared::stored::{migrating, stale_versions};
use crate::rule::*;

pub(super) const RULE: Rule = Rule {
    code: Code::OldStoredVersion,
    topic: Topic::Doctor,
    severity: Warning,
    found_when: "A version in a CRD's `storedVersions` is no longer the storage version.",
    effect: "An upgrade that drops the version is refused, or strands its objects.",
    reads: &[],
    check: Check::Whole(check),
};

fn check(whole: &Whole<'_>) -> Vec<Note> {
    stale_versions(
        whole,
        |it| it.is_served && !it.is_storage,
        "the storage version",
        |crd, _| {
            let advice =
                "rewrite every object, and only then take the version out of status.storedVersions";
            Fix::advice(advice).running(migrating(crd))
        },
    )
}

#[test]
fn the_fix_is_a_migration() {
    let command = crate::scene::Scene::converting().finds_only(RULE.code).fix.command.unwrap();
    assert_eq!(command.to_string(), "evenkeel migrate crd/orders.shop.example");
}
