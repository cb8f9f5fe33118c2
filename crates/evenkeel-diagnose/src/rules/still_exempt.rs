use evenkeel_objects::EXEMPTION_PREFIX;

use crate::exemption::Purpose;
use crate::rule::*;

pub(super) const RULE: Rule = Rule {
    code: Code::StillExempt,
    topic: Topic::Doctor,
    severity: Warning,
    found_when: "A webhook still has an [exemption](diagnosis.md#exemptions) from the doctor. An error \
        if that is for every request.",
    effect: "Those requests go unchecked.",
    reads: &[],
    check: Check::Many(check),
};

fn check(case: &Case<'_>) -> Vec<Note> {
    let conditions = case.webhook.entry.match_conditions.iter().enumerate();
    let ours = conditions.filter(|(_, it)| it.name.starts_with(EXEMPTION_PREFIX) && case.is_live());
    ours.map(|(index, condition)| fault(case, index, &condition.name).into()).collect()
}

fn fault(case: &Case<'_>, index: usize, name: &str) -> Fault {
    let (severity, effect, advice) = if name == Purpose::Everything.condition_name() {
        (Error, "keeps every request from it", "take that out once its pods answer")
    } else {
        (
            Warning,
            "lets some requests past it unchecked",
            "take that out once its manifest skips them, or else the next outage blocks them again",
        )
    };
    let message = format!("the doctor's match condition {name} is still there, and {effect}");
    let fix = Fix::advice(advice).withdrawing(case.webhook, index);
    case.fault("/matchConditions", message, fix).rated(severity)
}
