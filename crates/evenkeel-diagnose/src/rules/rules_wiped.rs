use crate::rule::*;

pub(super) const RULE: Rule = Rule {
    code: Code::RulesWiped,
    topic: Topic::Preflight,
    severity: Error,
    found_when: "A webhook has rules, and the release sets them to an empty list.",
    effect: "Requests go unchecked until its program writes them again, if it does.",
    reads: &[],
    check: Check::Release(check),
};

fn check(upgrade: &Upgrade) -> Vec<Note> {
    let mut notes = Vec::new();
    for new in upgrade.next.webhooks.iter().filter(|new| new.entry.rules.is_empty()) {
        let mut namesakes = upgrade.live.webhooks.iter().filter(|old| old.name == new.name);
        if namesakes.any(|old| old.target() == new.target() && !old.entry.rules.is_empty()) {
            let message = "the release empties its rules, so requests are admitted unchecked until something writes them again";
            let fix = Fix::advice(
                "put the rules into the manifest, or leave the field out if the program writes them",
            );
            notes.push(Fault::at(&new.object, &new.pointer, message, fix).concerning(new).into());
        }
    }
    notes
}
