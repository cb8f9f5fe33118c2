use crate::rule::*;

pub(super) const RULE: Rule = Rule {
    code: Code::ClosedWhileDown,
    topic: Topic::Preflight,
    severity: Error,
    found_when: "The release has a webhook fail closed that fails open now, and that has no ready pod or \
        is not trusted.",
    effect: "Requests that now go unchecked are refused, unless the release also mends it.",
    reads: &[SERVICES, WORKLOADS],
    check: Check::Transition(check),
};

fn check(change: &Transition<'_>) -> Option<Note> {
    let Transition { old, new, .. } = change;
    if change.is_added || old.fails_closed || !new.fails_closed || old.server() != new.server() {
        return None;
    }
    let cause = change.upgrade.seen.faults.get(&(old.target(), old.name.clone()))?;
    let message = format!(
        "it goes from failurePolicy: Ignore to Fail, and its calls fail now: {cause}. So requests are \
         refused until that is mended"
    );
    let fix = Fix::advice("first mend it, as evenkeel doctor shows, and then have it fail closed");
    Some(change.fault("/failurePolicy", message, fix).into())
}
