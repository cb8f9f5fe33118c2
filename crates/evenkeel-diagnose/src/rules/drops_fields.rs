use evenkeel_core::text::listed;

use crate::rule::*;

pub(super) const RULE: Rule = Rule {
    code: Code::DropsFields,
    topic: Topic::Doctor,
    severity: Warning,
    found_when: "A mutator's patch removes fields of a made-up object.",
    effect: "Real objects may lose those fields too.",
    reads: &[],
    check: Check::One(check),
};

fn check(case: &Case<'_>) -> Option<Fault> {
    let probe = case.evidence()?.probes.iter().find(|probe| !probe.dropped.is_empty())?;
    let message = format!(
        "its patch removes {}, which the reviewed object had, as when a mutator replaces a whole \
         map, or decodes into older types than the cluster's",
        listed(&probe.dropped, 10)
    );
    let fix = Fix::advice("unless it means to, upgrade it, or have it patch only what it changes");
    Some(case.fault("", message, fix))
}

#[test]
fn the_fields_are_named() {
    let probe =
        crate::Probed { dropped: vec!["spec.os".into()], ..Default::default() }.ended(Ok(None));
    assert!(
        crate::scene::Scene::new().probed(probe).finds_only(RULE.code).message.contains("spec.os")
    );
}
