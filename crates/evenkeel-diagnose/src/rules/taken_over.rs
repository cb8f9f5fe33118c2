use evenkeel_core::registration::LAPTOP_MARK;

use crate::rule::*;

pub(super) const RULE: Rule = Rule {
    code: Code::TakenOver,
    topic: Topic::Doctor,
    severity: Error,
    found_when: "A [laptop](library.md#from-a-laptop) has switched a webhook off, to answer in its place.",
    effect: "If the laptop's own configuration is deleted, requests go unchecked.",
    reads: &[],
    check: Check::One(check),
};

fn check(case: &Case<'_>) -> Option<Fault> {
    let conditions = &case.webhook.entry.match_conditions;
    let index = conditions.iter().position(|it| it.name == LAPTOP_MARK && case.is_live())?;
    let message = "a laptop has taken over from it, so it is sent nothing";
    let advice = "stop the program on the laptop. If that was killed, run and stop it again, or switch \
                  this webhook on";
    Some(case.fault(
        "/matchConditions",
        message,
        Fix::advice(advice).withdrawing(case.webhook, index),
    ))
}

#[test]
fn its_cure_takes_the_condition_out() {
    let off = "matchConditions: [{name: evenkeel.dev/laptop, expression: 'false'}], failurePolicy";
    let finding = crate::scene::Scene::new().edited("failurePolicy", off).finds_only(RULE.code);
    assert!(finding.fix.command.unwrap().to_string().contains(r#""$patch":"delete""#));
}
