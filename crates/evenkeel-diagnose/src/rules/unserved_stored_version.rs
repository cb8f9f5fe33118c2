use super::shared::stored::stale_versions;
use crate::rule::*;

pub(super) const RULE: Rule = Rule {
    code: Code::UnservedStoredVersion,
    topic: Topic::Doctor,
    severity: Warning,
    found_when: "A version in a CRD's `storedVersions` is no longer served.",
    effect: "An upgrade that drops the version is refused, or strands its objects.",
    reads: &[],
    check: Check::Whole(check),
};

fn check(whole: &Whole<'_>) -> Vec<Note> {
    stale_versions(
        whole,
        |version| !version.is_served,
        "served",
        |crd, field| {
            let advice = format!(
                "serve it again with this command, so that losses can be seen, and run evenkeel migrate crd/{}",
                crd.name()
            );
            Fix::advice(advice).setting(crd, field, true.into())
        },
    )
}

#[test]
fn it_is_found_in_place_of_an_old_version() {
    crate::scene::Scene::converting()
        .edited("name: v1alpha1", "name: v1alpha1, served: false")
        .finds_only(RULE.code);
}
