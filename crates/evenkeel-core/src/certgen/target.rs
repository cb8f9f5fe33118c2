//! The bundles of a target.

use base64::prelude::*;
use serde_json::{Value, json};

use super::secret::Hosts;
use crate::pki::Bundle;
use crate::registration::{BadEntry, Entry, FailurePolicy, TargetKind};

/// Makes `ca` every bundle in `object`, and says how many it has. If it is a configuration, its
/// webhooks can be given a `failure_policy` too.
pub fn replace_bundles(
    kind: TargetKind,
    object: &mut Value,
    ca: &[u8],
    failure_policy: Option<FailurePolicy>,
) -> Result<usize, BadEntry> {
    let entries = Entry::all_in(kind, object)?;
    for placed in &entries {
        set(object, &placed.config_pointer, "caBundle", BASE64_STANDARD.encode(ca).into());
        if let Some(policy) = failure_policy.filter(|_| kind.is_admission()) {
            set(object, &placed.pointer, "failurePolicy", json!(policy));
        }
    }
    // The API server refuses a bundle beside it.
    if let Some(skips) = object.pointer_mut("/spec/insecureSkipTLSVerify") {
        *skips = false.into();
    }
    Ok(entries.len())
}

/// Adds the `new` CAs to each bundle in `object` that holds one of the `old`, and is for one of the `hosts`.
pub fn widen_bundles(
    kind: TargetKind,
    object: &mut Value,
    hosts: &Hosts,
    old: &Bundle,
    new: &Bundle,
) -> Result<(), BadEntry> {
    for placed in Entry::all_in(kind, object)? {
        let config = &placed.entry.client_config;
        let mut bundle = config.bundle().unwrap_or_default();
        if config.host().is_some_and(|host| hosts.cover(&host))
            && old.iter().any(|ca| bundle.contains(ca))
        {
            bundle.extend(new.iter().cloned());
            let text = BASE64_STANDARD.encode(bundle.to_pem());
            set(object, &placed.config_pointer, "caBundle", text.into());
        }
    }
    Ok(())
}

fn set(object: &mut Value, pointer: &str, key: &str, value: Value) {
    if let Some(members) = object.pointer_mut(pointer).and_then(Value::as_object_mut) {
        members.insert(key.into(), value);
    }
}
