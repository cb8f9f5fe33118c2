use evenkeel_objects::Owner;

use crate::command::FIELD_MANAGER;
use crate::rule::*;

pub(super) const RULE: Rule = Rule {
    code: Code::StillFailingOpen,
    topic: Topic::Doctor,
    severity: Warning,
    found_when: "The doctor's last resort is still set. It knows by the field manager \
        `evenkeel-doctor`.",
    effect: "Requests go unchecked whenever a call fails.",
    reads: &[],
    check: Check::One(check),
};

fn check(case: &Case<'_>) -> Option<Fault> {
    let webhook = Some(case.webhook).filter(|webhook| !webhook.fails_closed)?;
    let mut owners = Owner::all(webhook, &webhook.object).into_iter();
    let doctor = owners.find(|it| it.manager == FIELD_MANAGER && it.owns("failurePolicy"))?;
    let message = format!(
        "the doctor's last resort set failurePolicy: Ignore, at {} or before, and it is still set",
        doctor.time
    );
    let fix = Fix::advice("once its calls succeed, have it fail closed again");
    Some(case.fault(
        "/failurePolicy",
        message,
        fix.setting_on(webhook, "/failurePolicy", "Fail".into()),
    ))
}

#[test]
fn only_the_doctors_own_ignore_is_found() {
    let set_by = |manager| {
        crate::scene::Scene::new().edited("Fail", "Ignore").owned(&[(
            manager,
            "Update",
            "failurePolicy",
        )])
    };
    set_by("kubectl").is_clean();
    set_by(FIELD_MANAGER).finds_only(RULE.code);
}
