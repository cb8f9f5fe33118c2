use super::shared::rewrites::{BUNDLE, ENFORCER, histories, turning_off_the_enforcer};
use crate::rule::*;

pub(super) const RULE: Rule = Rule {
    code: Code::ContestedField,
    topic: Topic::Doctor,
    severity: Warning,
    found_when: "A field other than `caBundle` went back to an earlier value twice while it was \
        watched. The writers are named.",
    effect: "The webhook behaves now one way and now the other.",
    reads: &[],
    check: Check::Many(check),
};

fn check(case: &Case<'_>) -> Vec<Note> {
    let mut notes = Vec::new();
    for (field, history) in histories(case).into_iter().filter(|(field, _)| field != BUNDLE) {
        // One return is a change of mind. Two are a fight.
        let values = &history.values;
        if (1..values.len()).filter(|&at| values[..at].contains(&values[at])).count() < 2 {
            continue;
        }
        let fix = if history.writers.contains(ENFORCER) {
            turning_off_the_enforcer(&case.webhook.object)
        } else {
            Fix::advice("leave the field to one writer")
        };
        let message = format!("its {field} {}, each undoing what was there", history.summary());
        notes.push(case.fault("", message, fix).into());
    }
    notes
}

#[test]
fn one_return_is_no_fight_and_two_are() {
    let and_back =
        || crate::scene::Scene::new().rewritten("Fail", "Ignore").rewritten("Fail", "Fail");
    and_back().is_clean();
    and_back().rewritten("Fail", "Ignore").finds_only(RULE.code);
}
