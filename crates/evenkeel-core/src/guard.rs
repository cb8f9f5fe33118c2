//! The CRD guard: puts a CRD's `caBundle` back inside the very write that drops it.
//!
//! The CRD then does not change at all, so its storage is not rebuilt and no conversion fails.
//! Under OLM, each upgrade writes the bundle's copy over the CRD. There the guard keeps the whole
//! `clientConfig`, and keeps a [barrier] that has been lifted from coming back.
//!
//! No webhook is called for a webhook configuration, so those have [a policy](crate::install::bundle_guard).

use base64::prelude::*;
use serde_json::Value;
use serde_json::value::to_raw_value;

use crate::olm::{GUARD_LABEL, barrier};
use crate::patch;
use crate::pki::Bundle;
use crate::registration::{Entry, FailurePolicy, MatchCondition, Rule, TargetKind};
use crate::review::admission::{Remarks, Request};
use crate::review::{NotAReview, decode};

/// The guard's name as a webhook.
pub const NAME: &str = "crd-guard.evenkeel.dev";
/// Where it is served.
pub const PATH: &str = "/mutate/crd-guard.evenkeel.dev";

/// No certificate is shorter than this in base64, so whatever is must be a placeholder.
pub(crate) const SHORTEST_BUNDLE: usize = 200;

const CLIENT_CONFIG: &str = "/spec/conversion/webhook/clientConfig";

/// The guard for `crds`, with no `clientConfig` yet. The API server calls it only for an update that
/// drops a bundle or puts a placeholder in its place, so a first install, an uninstall and our own
/// writes never wait for it.
pub fn entry(crds: &[&str]) -> Entry {
    let bundle = |object: &str| {
        format!("{object}.spec.?conversion.?webhook.?clientConfig.?caBundle.orValue('')")
    };
    let (old, new) = (bundle("oldObject"), bundle("object"));
    let drops = format!("size({old}) >= {SHORTEST_BUNDLE} && size({new}) < {SHORTEST_BUNDLE}");
    let is_own = format!("request.name in {}", Value::from(crds));
    let crd = TargetKind::Crd.row();
    let rule = Rule::for_resource(crd.group, "v1", crd.resource);
    Entry {
        rules: vec![Rule { operations: vec!["UPDATE".into()], ..rule }],
        match_conditions: vec![
            MatchCondition { name: "own-crds".into(), expression: is_own },
            MatchCondition { name: "drops-bundle".into(), expression: drops },
        ],
        // It only saves a repair, and must never stand in the way of a write.
        failure_policy: Some(FailurePolicy::Ignore),
        timeout_seconds: Some(2),
        ..Entry::new(NAME.into())
    }
}

/// Gives the `new` CRD back what it has lost of the `old`.
pub fn mend(old: &Value, new: &mut Value) {
    let is_in_a_bundle = new["metadata"]["labels"][GUARD_LABEL].is_string();
    if is_in_a_bundle && !barrier::stands(old) {
        barrier::take_down(new);
    }
    let (Some(old), Some(new)) = (old.pointer(CLIENT_CONFIG), new.pointer_mut(CLIENT_CONFIG))
    else {
        return;
    };
    if !new.is_object() || !holds_a_certificate(old) || holds_a_certificate(new) {
        return;
    }
    if is_in_a_bundle && new["service"].is_object() {
        // A bundle cannot know its namespace, and no call to a Service succeeds without a CA.
        *new = old.clone();
    } else if same_server(old, new) {
        new["caBundle"] = old["caBundle"].clone();
    }
}

/// The guard's reply to the review in `body`, for a backend with no handlers. It always admits.
pub fn review(body: &str) -> Result<Vec<u8>, NotAReview> {
    let (request, crd) = Request::parse::<Value>(body)?;
    let patch = crd.ok().and_then(|mut crd| {
        let old = decode(request.old_object.as_deref()?).ok()?;
        let before = to_raw_value(&crd).ok()?;
        mend(&old, &mut crd);
        patch::diff(body, &Request::OBJECT, &before, &to_raw_value(&crd).ok()?).ok()
    });
    Ok(request.reply(&Ok(patch.unwrap_or_default()), &Remarks::default()))
}

fn same_server(old: &Value, new: &Value) -> bool {
    ["/url", "/service/name", "/service/namespace"]
        .iter()
        .all(|part| old.pointer(part) == new.pointer(part))
}

fn holds_a_certificate(config: &Value) -> bool {
    let pem = config["caBundle"].as_str().and_then(|text| BASE64_STANDARD.decode(text).ok());
    pem.is_some_and(|pem| !Bundle::from_pem(&pem).is_empty())
}
