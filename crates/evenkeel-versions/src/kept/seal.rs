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

/// Seals `object`, which is in `version`, if a status is kept and it has the field for that.
pub(super) fn put(object: &mut Value, version: &Version, notes: &Notes) {
    let status = version.schema.member("status").filter(|_| version.protects_status);
    if status.is_some_and(|it| it.properties.contains_key(SEAL))
        && let Some(seal) = seal_of(notes)
        && let Some(Value::Object(status)) = object.get_mut("status")
    {
        status.insert(SEAL.into(), seal.into());
    }
}

/// Takes the seal off `object`, and says whether it is that of `notes`.
pub(super) fn take(object: &mut Value, version: &Version, notes: &Notes) -> bool {
    let seal = object.get_mut("status").and_then(|it| it.as_object_mut()?.remove(SEAL));
    version.protects_status && seal.is_some_and(|seal| seal.as_str() == seal_of(notes).as_deref())
}

fn seal_of(notes: &Notes) -> Option<String> {
    let names = notes.kept.iter().map(|_| "").chain(notes.by_version.keys().map(String::as_str));
    let statuses = names
        .zip(notes.records())
        .map(|(version, record)| (version, record.whole.get("status"), record.left.get("status")))
        .filter(|(_, whole, left)| whole.is_some() || left.is_some());
    let statuses = Vec::from_iter(statuses);
    (!statuses.is_empty())
        .then(|| hex::encode(digest(&SHA256, json!(statuses).to_string().as_bytes())))
}
