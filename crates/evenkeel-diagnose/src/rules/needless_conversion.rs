use evenkeel_core::registration::TargetKind;
use evenkeel_versions::removal::apply_leaves_webhook;

use super::shared::stored::{APPLY_REFUSED, turning_conversion_off};
use crate::rule::*;

pub(super) const RULE: Rule = Rule {
    code: Code::NeedlessConversion,
    topic: Topic::Versions,
    severity: Warning,
    found_when: "A CRD has one version and a conversion webhook, and its `caBundle` is not the \
        installer's. In a cluster: and it is installed by server-side apply.",
    effect: "The server-side apply that takes the conversion out is refused, even when forced.",
    reads: &[],
    check: Check::One(check),
};

fn check(case: &Case<'_>) -> Option<Fault> {
    let webhook = Some(case.webhook).filter(|it| it.kind == TargetKind::Crd && !it.is_of_olm())?;
    let crd = &webhook.object;
    let is_shared =
        if case.is_live() { apply_leaves_webhook(&crd.value) } else { webhook.bundle().is_none() };
    if crd.versions().count() != 1 || !is_shared {
        return None;
    }
    let message = format!(
        "it has one version, and so needs no conversion. But another manager writes the caBundle, so \
         {APPLY_REFUSED}"
    );
    let advice =
        r#"just before that apply, set /spec/conversion to {"strategy": "None"} with a JSON patch"#;
    Some(case.fault("", message, turning_conversion_off(crd, advice)))
}

#[test]
fn it_takes_an_applier_and_another_owner_of_the_bundle() {
    let entry = |manager: &str, operation: &str| {
        format!(
            "{{manager: {manager}, operation: {operation}, fieldsV1: {{'f:spec': {{'f:conversion': \
             {{'f:webhook': {{'f:{manager}': {{}}}}}}}}}}}}"
        )
    };
    let installed_by = |operation: &str| {
        let owners = format!("[{}, {}]", entry("flux", operation), entry("injector", "Update"));
        crate::scene::Scene::converting()
            .edited("{name: v1alpha1}, ", "")
            .edited("[v1alpha1, v1]", "[v1]")
            .edited("shop.example},", &format!("shop.example, managedFields: {owners}}},"))
    };
    installed_by("Update").is_clean();
    let command = installed_by("Apply").finds_only(RULE.code).fix.command.unwrap().to_string();
    assert!(command.contains(r#""value":{"strategy":"None"}"#), "{command}");
}
