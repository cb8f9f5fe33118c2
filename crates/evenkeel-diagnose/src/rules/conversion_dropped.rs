use evenkeel_core::text::listed;
use evenkeel_objects::{CrdVersion, Object};

use crate::rule::*;

pub(super) const RULE: Rule = Rule {
    code: Code::ConversionDropped,
    topic: Topic::Preflight,
    severity: Error,
    found_when: "The release takes a conversion out, and keeps a served or stored version whose fields \
        differ from those of the storage version.",
    effect: "Objects are read without those fields, and the next write loses them.",
    reads: &[],
    check: Check::Release(check),
};

fn check(upgrade: &Upgrade) -> Vec<Note> {
    let changed = upgrade.changed_crds();
    let dropped =
        changed.filter(|(live, next)| live.converts_by_webhook() && !next.converts_by_webhook());
    dropped.filter_map(|(live, next)| fault(live, next)).map(Note::from).collect()
}

fn fault(live: &Object, next: &Object) -> Option<Fault> {
    let gaps = |version: &CrdVersion<'_>| {
        listed([version.fields_not_stored(), version.fields_not_shown()].concat(), 3)
    };
    let is_in_use = |it: &CrdVersion<'_>| it.is_served || live.stored_versions().contains(&it.name);
    let version = next.versions().find(|it| is_in_use(it) && !gaps(it).is_empty())?;
    let message = format!(
        "it takes the conversion out, while {} and {} differ in {}, so objects would lose those fields",
        version.name,
        next.storage_version()?,
        gaps(&version)
    );
    let advice = format!(
        "keep the conversion until the release that takes {0} out, and before that one run: evenkeel \
         migrate crd/{1} --drop {0}",
        version.name,
        live.name()
    );
    Some(Fault::at(next, "/spec", message, Fix::advice(advice)))
}
