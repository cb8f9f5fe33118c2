use evenkeel_core::text::listed;

use crate::rule::*;

pub(super) const RULE: Rule = Rule {
    code: Code::SetOfObjects,
    topic: Topic::Versions,
    severity: Error,
    found_when: "A served version has a list of type `set` whose items are objects or lists.",
    effect: "The API server takes the CRD, and fails every server-side apply of an object with that field.",
    reads: &[],
    check: Check::Whole(check),
};

fn check(whole: &Whole<'_>) -> Vec<Note> {
    let mut notes = Vec::new();
    for crd in &whole.inventory.crds {
        let mut served = crd.versions().filter(|version| version.is_served);
        let Some(version) = served.find(|it| !it.sets_of_objects().is_empty()) else { continue };
        let message = format!(
            "in {}, the list type of {} is set, which server-side apply takes only for scalars, so it \
             fails for any object with such a field",
            version.name,
            listed(version.sets_of_objects(), 3)
        );
        let fix = Fix::advice("make x-kubernetes-list-type atomic, or map with its keys");
        notes.push(Fault::at(crd, "/spec/versions", message, fix).into());
    }
    notes
}
