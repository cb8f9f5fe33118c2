//! The bundles of a target, every one of which is taken to be the chart's own.

use base64::prelude::*;
use serde_json::Value;

use crate::pki::Bundle;
use crate::registration::{BadEntry, Entry, TargetKind};

/// Makes `ca` every bundle in `object`, and says how many it has. If it is a configuration, its
/// webhooks can be made to fail closed too.
pub fn replace_bundles(
    kind: TargetKind,
    object: &mut Value,
    ca: &[u8],
    fail_closed: bool,
) -> Result<usize, BadEntry> {
    let entries = Entry::all_in(kind, object)?;
    for placed in &entries {
        set(object, &placed.config_pointer, "caBundle", BASE64_STANDARD.encode(ca));
        if fail_closed && kind.is_admission() {
            set(object, &placed.pointer, "failurePolicy", "Fail".into());
        }
    }
    // The API server refuses a bundle beside it.
    if let Some(skips) = object.pointer_mut("/spec/insecureSkipTLSVerify") {
        *skips = false.into();
    }
    Ok(entries.len())
}

/// Adds the `new` CAs to each bundle in `object` that holds one of the `old`.
pub fn widen_bundles(
    kind: TargetKind,
    object: &mut Value,
    old: &Bundle,
    new: &Bundle,
) -> Result<(), BadEntry> {
    for placed in Entry::all_in(kind, object)? {
        let mut bundle = placed.entry.client_config.bundle().unwrap_or_default();
        if old.iter().any(|ca| bundle.contains(ca)) {
            bundle.extend(new.iter().cloned());
            let text = BASE64_STANDARD.encode(bundle.to_pem());
            set(object, &placed.config_pointer, "caBundle", text);
        }
    }
    Ok(())
}

fn set(object: &mut Value, pointer: &str, key: &str, text: String) {
    if let Some(members) = object.pointer_mut(pointer).and_then(Value::as_object_mut) {
        members.insert(key.into(), text.into());
    }
}
