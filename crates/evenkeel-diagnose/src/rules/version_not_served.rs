use std::collections::{BTreeMap, BTreeSet};

use evenkeel_core::text::listed;
use evenkeel_objects::Object;

use crate::rule::*;

pub(super) const RULE: Rule = Rule {
    code: Code::VersionNotServed,
    topic: Topic::Preflight,
    severity: Error,
    found_when: "An object of the release is in a version that its CRD will not serve. A warning if a \
        Helm release adds a version to a CRD that Helm does not own, as when that is in `crds/`.",
    effect: "The apply fails, or the new pods cannot list that kind.",
    reads: &[],
    check: Check::Release(check),
};

fn check(upgrade: &Upgrade) -> Vec<Note> {
    let crds = upgrade
        .next
        .crds
        .iter()
        .map(|crd| ((crd.text("/spec/group"), crd.text("/spec/names/kind")), crd));
    let crds = BTreeMap::from_iter(crds);
    let mut seen = BTreeSet::new();
    let mut notes = Vec::new();
    for object in
        upgrade.release.all().filter(|it| seen.insert((it.text("/apiVersion"), it.kind())))
    {
        let Some(crd) = crds.get(&(object.group(), object.kind())) else { continue };
        let version = object.text("/apiVersion").rsplit('/').next().unwrap_or_default();
        if crd.version(version).is_none_or(|version| !version.is_served) {
            let message = format!("it is in {version}, which {} will not serve", crd.name());
            let fix = Fix::advice(
                "first apply the CRD that has that version. Do not delete the old one, which would delete its objects",
            );
            notes.push(Fault::at(object, "/apiVersion", message, fix).into());
        }
    }
    let changed = upgrade.changed_crds().filter(|_| upgrade.is_of_helm);
    notes.extend(changed.filter_map(|(live, next)| skipped_by_helm(live, next)).map(Note::from));
    notes
}

fn skipped_by_helm(live: &Object, next: &Object) -> Option<Fault> {
    let added = Vec::from_iter(
        next.versions().filter(|it| it.is_served && live.version(it.name).is_none()),
    );
    let message = format!(
        "it adds {}, but Helm does not own this CRD, and upgrades none that is in crds/",
        listed(added.iter().map(|version| version.name), 3)
    );
    let fix = Fix::advice("apply the CRD yourself, with kubectl apply --server-side");
    let is_skipped = !added.is_empty() && live.annotation("meta.helm.sh/release-name").is_none();
    is_skipped.then(|| Fault::at(next, "/spec/versions", message, fix).rated(Warning))
}
