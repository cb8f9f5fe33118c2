use std::collections::BTreeMap;

use super::shared::stored::dependents;
use crate::rule::*;

pub(super) const RULE: Rule = Rule {
    code: Code::StaleOwnerReferences,
    topic: Topic::Doctor,
    severity: Warning,
    found_when: "The `ownerReferences` of an object name a version that the owner's CRD does not serve. \
        Built-in kinds are read only if some CRD has a version that is not served.",
    effect: "That object is never garbage-collected.",
    reads: &[],
    check: Check::Whole(check),
};

fn check(whole: &Whole<'_>) -> Vec<Note> {
    let mut notes = Vec::new();
    let mut versions = BTreeMap::<_, Vec<_>>::new();
    for owner in whole.stored.iter().flat_map(|stored| stored.owners.keys()) {
        versions
            .entry((owner.group.as_str(), owner.kind.as_str()))
            .or_default()
            .push(&owner.version);
    }
    for crd in &whole.inventory.crds {
        let named = versions.get(&(crd.text("/spec/group"), crd.text("/spec/names/kind")));
        for version in named.into_iter().flatten() {
            let is_served = crd.version(version).is_some_and(|version| version.is_served);
            let Some(objects) = dependents(whole.stored, crd, version).filter(|_| !is_served)
            else {
                continue;
            };
            let message = format!(
                "the ownerReferences of {objects} name {version}, which it does not serve, so those are never collected"
            );
            let fix = Fix::advice(format!(
                "set the apiVersion in those references to {}/{}, and have their controller do the same",
                crd.text("/spec/group"),
                crd.preferred_version().unwrap_or_default()
            ));
            notes.push(Fault::at(crd, "/spec/versions", message, fix).into());
        }
    }
    notes
}
