//! The versions in which a CRD has objects, and the commands that let one go.

use std::collections::BTreeMap;

use evenkeel_core::text::listed;
use evenkeel_objects::{CrdVersion, Inventory, Object};
use serde_json::json;

use crate::command::Command;
use crate::evidence::{OwnerKind, Stored};
use crate::rule::{Fault, Fix, Note, Whole};

pub const APPLY_REFUSED: &str = "a server-side apply without spec.conversion fails with \
    \"spec.conversion.strategy: Required value\", even when forced";

/// Each CRD whose objects were read, with what that showed.
pub fn with_objects<'a>(
    inventory: &'a Inventory,
    stored: &'a [Stored],
) -> Vec<(&'a Object, &'a Stored)> {
    let by_name = BTreeMap::from_iter(stored.iter().map(|stored| (stored.crd.as_str(), stored)));
    inventory.crds.iter().filter_map(|crd| Some((&**crd, *by_name.get(crd.name())?))).collect()
}

/// In words, the objects whose `ownerReferences` name this `version` of `crd`, if any do.
pub fn dependents(stored: &[Stored], crd: &Object, version: &str) -> Option<String> {
    let (group, kind) = (crd.text("/spec/group").into(), crd.text("/spec/names/kind").into());
    let owner = OwnerKind { group, version: version.into(), kind };
    let each = stored
        .iter()
        .filter_map(|it| Some(format!("{} such as {}", it.crd, it.owners.get(&owner)?)));
    Some(listed(each, 3)).filter(|words| !words.is_empty())
}

/// Rewrites the objects of `crd` in its storage version.
pub fn migrating(crd: &Object) -> Command {
    Command::evenkeel(["migrate", &format!("crd/{}", crd.name())])
}

/// The same, and moves all that names `version` off it.
pub fn dropping(crd: &Object, version: &str) -> Command {
    let is_unserved = crd.version(version).is_some_and(|version| !version.is_served);
    let (name, drop) = (format!("crd/{}", crd.name()), format!("--drop={version}"));
    Command::evenkeel(
        ["migrate", &name, &drop].into_iter().chain(is_unserved.then_some("--unchecked")),
    )
}

/// Adds the commands that put `version` back into `crd`. It is not served, so that its open schema lets no
/// write past validation.
pub fn putting_back(crd: &Object, version: &str) -> Fix {
    let advice = format!(
        "put {version} back into the CRD. This command does so with no schema, and does not serve it. \
         Then apply its real definition, and run: evenkeel migrate crd/{} --drop {version}",
        crd.name()
    );
    let schema = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    let entry = json!({"name": version, "served": false, "storage": false, "schema": {"openAPIV3Schema": schema}});
    Fix::advice(advice).appending(crd, &[], "/spec/versions", entry)
}

/// The command fails if the CRD's spec has changed since.
pub fn turning_conversion_off(crd: &Object, advice: &str) -> Fix {
    let unchanged = ["/metadata/generation".to_owned()];
    let fix = Fix::advice(advice).setting_if(
        crd,
        &unchanged,
        "/spec/conversion",
        json!({"strategy": "None"}),
    );
    Fix { undone_by: None, ..fix }
}

/// One fault for each stored version of which `is_stale` holds, since it is no longer `state`. `fix`
/// gets the CRD, and the pointer of the version's `served`.
pub fn stale_versions(
    whole: &Whole<'_>,
    is_stale: fn(&CrdVersion<'_>) -> bool,
    state: &str,
    fix: fn(&Object, &str) -> Fix,
) -> Vec<Note> {
    let mut notes = Vec::new();
    for crd in whole.inventory.crds.iter().filter(|crd| crd.file.is_none()) {
        for version @ CrdVersion { index, name, .. } in crd.versions() {
            if crd.stored_versions().contains(&name) && is_stale(&version) {
                let message = format!(
                    "objects may still be stored as {name:?}, which is no longer {state}, so an upgrade \
                     that drops it is refused or strands them"
                );
                let field = format!("/spec/versions/{index}/served");
                notes.push(Fault::at(crd, &field, message, fix(crd, &field)).into());
            }
        }
    }
    notes
}
