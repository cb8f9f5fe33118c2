//! Proves that a kept status is the object's own.
//!
//! An annotation can be written by whoever may write the object, but the status only with a right of its
//! own. So a digest of the kept status goes into the status, where the API server guards it.

use aws_lc_rs::digest::{SHA256, digest};
use serde_json::{Value, json};

use super::notes::Notes;
use crate::definition::Version;

/// The field of the status that holds the digest.
pub const SEAL: &str = "evenkeelSeal";

/// Gives the field to each of a CRD's `versions` whose status is not that of the first, the hub.
pub fn make_room_for_seals(versions: &mut [Value]) {
    const STATUS: &str = "/schema/openAPIV3Schema/properties/status/properties";
    let Some((hub, spokes)) = versions.split_first_mut() else { return };
    for spoke in spokes.iter_mut().filter(|it| it["subresources"]["status"].is_object()) {
        let fields = spoke.pointer_mut(STATUS).filter(|it| Some(&**it) != hub.pointer(STATUS));
        if let Some(Value::Object(fields)) = fields {
            let description = "Set by the conversion webhook, to vouch for the parts of the status \
                that this version keeps in an annotation.";
            fields.insert(SEAL.into(), json!({"type": "string", "description": description}));
        }
    }
}

/// Whether objects of `version` have the field.
pub(super) fn has_room(version: &Version) -> bool {
    let status = version.schema.member("status").filter(|_| version.protects_status);
    status.is_some_and(|it| it.properties.contains_key(SEAL))
}

/// Seals `object`, which is in `version`, if it has a status and the field for that. It does so also
/// when nothing is kept, so that a seal can be missed.
pub(super) fn put(object: &mut Value, version: &Version, notes: &Notes) {
    if let Some(Value::Object(status)) = object.get_mut("status").filter(|_| has_room(version)) {
        status.insert(SEAL.into(), seal_of(notes).into());
    }
}

/// Takes the seal off `object`, and says whether the status in `notes` is the object's own.
///
/// `was_just_sealed` says that the request began with a replica's read, which has sealed any status. Only
/// a write of the status can then have dropped the seal, as a typed client's does. And such a write cannot
/// touch the annotations.
pub(super) fn take(
    object: &mut Value,
    version: &Version,
    notes: &Notes,
    was_just_sealed: bool,
) -> bool {
    let Some(Value::Object(status)) = object.get_mut("status") else { return false };
    let seal = status.remove(SEAL);
    version.protects_status && seal.map_or(was_just_sealed, |seal| seal == seal_of(notes))
}

fn seal_of(notes: &Notes) -> String {
    let names = notes.kept.iter().map(|_| "").chain(notes.by_version.keys().map(String::as_str));
    let statuses = names
        .zip(notes.records())
        .map(|(version, record)| (version, record.whole.get("status"), record.left.get("status")))
        .filter(|(_, whole, left)| whole.is_some() || left.is_some());
    match Vec::from_iter(statuses) {
        statuses if statuses.is_empty() => "none".into(),
        statuses => hex::encode(digest(&SHA256, json!(statuses).to_string().as_bytes())),
    }
}
