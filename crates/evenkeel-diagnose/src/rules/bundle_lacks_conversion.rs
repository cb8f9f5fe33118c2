use evenkeel_core::olm::GUARD_LABEL;

use super::shared::inject::INTO_A_BUNDLE;
use crate::rule::*;

pub(super) const RULE: Rule = Rule {
    code: Code::BundleLacksConversion,
    topic: Topic::WhatIsSent,
    severity: Error,
    found_when: "A CSV converts a CRD with several versions, and the [bundle's](olm.md) copy of that \
        CRD has no `conversion`. A warning in a cluster, which shows only that some bundle had none.",
    effect: "Each upgrade turns conversion off for seconds, and reads return pruned objects.",
    reads: &[],
    check: Check::Many(check),
};

fn check(case: &Case<'_>) -> Vec<Note> {
    let crd = &case.webhook.object;
    let versions = crd.items("/spec/versions").len();
    if versions == 0 && case.webhook.is_of_olm() && crd.kind() == "CustomResourceDefinition" {
        return vec![Note::Untested("the bundle's copy of the CRD, which is not in the input")];
    }
    // A bundle that labels its CRD for the guard also gives it a conversion.
    let is_cured = case.is_live() && crd.at("/metadata/labels").get(GUARD_LABEL).is_some();
    if versions < 2 || !case.webhook.was_turned_on_by_olm() || is_cured {
        return Vec::new();
    }
    let (cause, severity) = if case.is_live() {
        (
            "OLM had to turn its conversion on, so a bundle had none. If the next has none either, its",
            Warning,
        )
    } else {
        ("the bundle's copy has no conversion, so each", Error)
    };
    let message = format!(
        "{cause} upgrade turns conversion off until OLM mends that. Meanwhile objects are read and \
         written in other versions unconverted, and lose the fields that those lack"
    );
    let fix = Fix::advice(format!("add the conversion, with: {INTO_A_BUNDLE}"));
    vec![Fault::at(crd, "/spec", message, fix).rated(severity).into()]
}

#[test]
fn a_conversion_that_olm_had_to_turn_on_is_found() {
    use crate::scene::Scene;
    assert_eq!(
        Scene::under_olm("f:webhook: {}, f:strategy: {}").finds(RULE.code).severity,
        Warning
    );
    Scene::under_olm("f:webhook: {}").finds_only(Code::NoCrdGuard);
}
