//! Versions in which a CRD may still have objects stored.

use evenkeel_objects::Object;
use serde_json::Value;

use crate::rule::{Fault, Fix, Note, Whole};

/// One fault for each stored version of which `is_stale` holds, since it is no longer `state`. `fix`
/// gets the CRD, and the pointer of the version's `served`.
pub fn stale_versions(
    whole: &Whole<'_>,
    is_stale: fn(&Value) -> bool,
    state: &str,
    fix: fn(&Object, &str) -> Fix,
) -> Vec<Note> {
    let mut notes = Vec::new();
    for crd in whole.inventory.crds.iter().filter(|crd| crd.file.is_none()) {
        for (index, version) in crd.items("/spec/versions").iter().enumerate() {
            let name = &version["name"];
            if crd.items("/status/storedVersions").contains(name) && is_stale(version) {
                let message = format!(
                    "objects may still be stored as {name}, which is no longer {state}, so an upgrade \
                     that drops it is refused or strands them"
                );
                let field = format!("/spec/versions/{index}/served");
                notes.push(Fault::at(crd, &field, message, fix(crd, &field)).into());
            }
        }
    }
    notes
}
