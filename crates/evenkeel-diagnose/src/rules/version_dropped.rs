use evenkeel_objects::{CrdVersion, Object};

use super::shared::stored::{dependents, dropping};
use crate::evidence::Stored;
use crate::rule::*;

pub(super) const RULE: Rule = Rule {
    code: Code::VersionDropped,
    topic: Topic::Preflight,
    severity: Error,
    found_when: "The release takes out a version that is in `storedVersions`, or in the `managedFields` \
        of an object, or of a CRD whose objects could not all be read. Or it stops serving one that \
        `ownerReferences` name. A warning if it only stops serving one that clients have written.",
    effect: "The CRD is refused while the rest is applied, or server-side applies of those objects fail, or \
        dependents are never collected.",
    reads: &[],
    check: Check::Release(check),
};

fn check(upgrade: &Upgrade) -> Vec<Note> {
    let mut notes = Vec::new();
    for (live, next) in upgrade.changed_crds() {
        notes.extend(
            live.versions().filter_map(|it| fault(upgrade, live, next, it)).map(Note::from),
        );
    }
    notes
}

fn fault(
    upgrade: &Upgrade,
    live: &Object,
    next: &Object,
    version: CrdVersion<'_>,
) -> Option<Fault> {
    let name = version.name;
    let stored = Stored::of(live, &upgrade.seen.stored);
    let managed = stored.and_then(|stored| stored.managed.get(name));
    let is_no_longer_served =
        version.is_served && next.version(name).is_none_or(|new| !new.is_served);
    let dependents = dependents(&upgrade.seen.stored, live, name).filter(|_| is_no_longer_served);
    let (severity, message) = match next.version(name) {
        None if live.stored_versions().contains(&name) => (
            Error,
            format!(
                "it drops {name}, in which objects may still be stored. The API server refuses the CRD, \
                 and the rest of the release is applied without it"
            ),
        ),
        _ if dependents.is_some() => (
            Error,
            format!(
                "it stops serving {name}, which the ownerReferences of {} name. Unless those get another \
                 version first, they are never collected",
                dependents?
            ),
        ),
        None if managed.is_none() && stored.is_none_or(|stored| stored.count.is_none()) => (
            Error,
            format!(
                "it drops {name}, and not all of its objects could be read. If the managedFields of one \
                 name that version, every server-side apply of it would fail"
            ),
        ),
        None => (
            Error,
            format!(
                "it drops {name}, which the managedFields of {} name, so every server-side apply of \
                 those would fail",
                managed?.named()
            ),
        ),
        Some(_) if is_no_longer_served => (
            Warning,
            format!(
                "it stops serving {name}, in which {} have been written. A client that still uses it gets a 404",
                managed?.named()
            ),
        ),
        Some(_) => return None,
    };
    let fix = if version.is_storage {
        Fix::advice(format!(
            "first apply a release that keeps {name} and stores another version. Then run: {}",
            dropping(live, name)
        ))
    } else {
        Fix::advice(format!("first move its clients off {name}, and then the objects"))
            .running(dropping(live, name))
    };
    Some(Fault::at(next, "/spec/versions", message, fix).rated(severity))
}
