//! The CRD guard: puts a CRD's `caBundle` back inside the very write that drops it.
//!
//! The CRD then does not change at all, so its storage is not rebuilt and no conversion fails.
//! Webhook configurations are exempt from admission, and can only be repaired afterwards.

use std::time::Duration;

use base64::prelude::*;
use evenkeel_core::pki::Bundle;
use serde_json::Value;

use super::Admission;
use crate::{Denial, Hook, Operation, Request};

pub(crate) const NAME: &str = "crd-guard.evenkeel.dev";

const CLIENT_CONFIG: &str = "/spec/conversion/webhook/clientConfig";

/// The guard for `crds`. The API server calls it only for an update that drops a bundle or puts a
/// placeholder in its place, so a first install, an uninstall and our own writes never wait for it.
pub(crate) fn admission(crds: &[&str]) -> Admission {
    let bundle = |object: &str| {
        format!("{object}.spec.?conversion.?webhook.?clientConfig.?caBundle.orValue('')")
    };
    // No certificate is as short as this.
    let drops = format!("size({}) >= 200 && size({}) < 200", bundle("oldObject"), bundle("object"));
    let hook = Hook::new(NAME)
        .resource("apiextensions.k8s.io", "v1", "customresourcedefinitions")
        .operations([Operation::Update])
        .match_condition("own-crds", format!("request.name in {}", Value::from(crds)))
        .match_condition("drops-bundle", drops)
        .timeout(Duration::from_secs(2));
    Admission::mutating(hook, keep_bundle)
}

async fn keep_bundle(mut crd: Value, request: Request<Value>) -> Result<Value, Denial> {
    let old = request.old_object().ok().flatten().unwrap_or_default();
    if let (Some(old), Some(new)) = (old.pointer(CLIENT_CONFIG), crd.pointer_mut(CLIENT_CONFIG))
        && new.is_object()
        && same_backend(old, new)
        && holds_a_certificate(old)
        && !holds_a_certificate(new)
    {
        new["caBundle"] = old["caBundle"].clone();
    }
    Ok(crd)
}

fn same_backend(old: &Value, new: &Value) -> bool {
    ["/url", "/service/name", "/service/namespace"]
        .iter()
        .all(|part| old.pointer(part) == new.pointer(part))
}

fn holds_a_certificate(config: &Value) -> bool {
    let pem = config["caBundle"].as_str().and_then(|text| BASE64_STANDARD.decode(text).ok());
    pem.is_some_and(|pem| !Bundle::from_pem(&pem).is_empty())
}
