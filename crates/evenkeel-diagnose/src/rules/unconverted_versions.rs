use evenkeel_core::text::listed;
use evenkeel_objects::{CrdVersion, Object, maturity};

use crate::rule::*;

pub(super) const RULE: Rule = Rule {
    code: Code::UnconvertedVersions,
    topic: Topic::Versions,
    severity: Error,
    found_when: "The conversion's strategy is `None`, and a served version that is newer than the \
        storage version has a field which that lacks. A warning for any other difference in fields \
        between the storage version and one that is served or stored.",
    effect: "A write loses that field, with no error.",
    reads: &[],
    check: Check::Whole(check),
};

const NAMED: usize = 3;

fn check(whole: &Whole<'_>) -> Vec<Note> {
    let crds = whole.inventory.crds.iter();
    let faults = crds.flat_map(|crd| crd.versions().filter_map(|version| fault(crd, version)));
    faults.map(Note::from).collect()
}

fn fault(crd: &Object, version: CrdVersion<'_>) -> Option<Fault> {
    let (name, storage) = (version.name, crd.storage_version()?);
    let (not_stored, not_shown) = (version.fields_not_stored(), version.fields_not_shown());
    let is_in_use = version.is_served || crd.stored_versions().contains(&name);
    let loss = if is_in_use && !not_stored.is_empty() {
        format!(
            "what is written in {name} loses {} on its way to {storage}",
            listed(&not_stored, NAMED)
        )
    } else if version.is_served && !not_shown.is_empty() {
        format!("a write in {name} drops {}, which only {storage} has", listed(&not_shown, NAMED))
    } else {
        return None;
    };
    // Projects often let an old version fall behind. Clients take the newest unless told otherwise.
    let is_the_default =
        version.is_served && !version.is_deprecated && maturity(name) > maturity(storage);
    let severity = if is_the_default && !not_stored.is_empty() { Error } else { Warning };
    let message = format!("its conversion strategy is None and its versions differ, so {loss}");
    let fix = Fix::advice(
        "give the CRD a conversion webhook, or the same fields in each version, or serve only one",
    );
    Some(Fault::at(crd, "/spec/versions", message, fix).rated(severity))
}
