//! Keeps OLM's Secret through an upgrade, and renews it before OLM would.
//!
//! OLM swaps the CA with no overlap: a day before it expires, and whenever the Secret has gone, as it
//! does with each old CSV. But OLM keeps any valid pair that it finds there, and whenever it installs the
//! CSV, it copies all of `olmCAKey` into the bundles. So a renewal goes in these steps:
//!
//! | Step | `tls.crt` | `olmCAKey` | `upcoming.pem` |
//! |---|---|---|---|
//! | Stage a new pair, and have OLM install | old | old, new | new |
//! | Swap, and have OLM install, which restarts whatever has mounted the old pair | new | new, old | |
//!
//! At each step OLM finds the Secret valid, and every bundle trusts `tls.crt`. So a renewal can stop
//! anywhere, and any replica can carry it on.

use std::time::Duration;

use aws_lc_rs::digest::{SHA256, digest};
use base64::prelude::*;
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::names::CSV_KIND;
use crate::pki::{self, Bundle, Certificate, Chain, Root};
use crate::registration::Slot;
use crate::trust::secret::data;

/// An admin sets this on the Secret, with any value, to have it renewed now.
pub const RENEW_ANNOTATION: &str = "evenkeel.dev/renew";

const AUTHORITIES: &str = "olmCAKey";
/// Of [`AUTHORITIES`]. OLM fails a CSV with an APIService if the two differ.
const HASH_ANNOTATION: &str = "olmcahash";
/// It sorts after `tls.crt`, so that whoever looks for a pair finds that one first.
const UPCOMING: &str = "upcoming.pem";

/// As OLM's own certificates.
const LIFETIME: Duration = Duration::from_secs(730 * 24 * 3600);
/// How long before a certificate expires OLM replaces it.
const OLM_MARGIN: SignedDuration = SignedDuration::from_hours(24);

/// The next step of a renewal. Each patch is a merge patch, conditional on the Secret's revision.
#[derive(PartialEq)]
pub enum Step {
    /// Nothing is to be done now.
    Rest,
    /// Add a new CA, and keep its pair aside.
    Stage(Value),
    /// Have OLM install the CSV again, since the bundles are behind the Secret.
    Reinstall,
    /// The webhook of this name has yet to trust the new CA, although OLM has copied that.
    Await(String),
    /// Put the new pair in the place of the old.
    Swap(Value),
}

/// Whether OLM itself issues the certificate in `secret`. OLM v1 leaves that to cert-manager.
pub fn is_of_olm(secret: &Value) -> bool {
    secret["data"][AUTHORITIES].is_string()
}

/// The name of the CSV that owns `object`.
pub fn csv_of(object: &Value) -> Option<&str> {
    owners(object).iter().find(|owner| owner["kind"] == CSV_KIND)?["name"].as_str()
}

/// Whether `secret` has no owner but a CSV, and so is deleted when an upgrade replaces that.
pub fn goes_with_its_csv(secret: &Value) -> bool {
    csv_of(secret).is_some() && owners(secret).iter().all(|owner| owner["kind"] == CSV_KIND)
}

/// The merge patch that makes `service` an owner of `secret`, unless it is one. OLM hands the Service
/// from each CSV to the next, so the Secret then lasts until the operator is uninstalled.
pub fn owning(secret: &Value, service: &Value) -> Option<Value> {
    let metadata = &service["metadata"];
    let mut owners = owners(secret).to_vec();
    if owners.iter().any(|owner| owner["uid"] == metadata["uid"]) {
        return None;
    }
    owners.push(json!({
        "apiVersion": "v1",
        "kind": "Service",
        "name": metadata["name"],
        "uid": metadata["uid"],
    }));
    let revision = &secret["metadata"]["resourceVersion"];
    Some(json!({"metadata": {"resourceVersion": revision, "ownerReferences": owners}}))
}

/// The next step for `secret`, given the `slots` that call its Service.
pub fn renewal(secret: &Value, slots: &[Slot], now: Timestamp) -> Result<Step, pki::Error> {
    let data = data(secret);
    let pem = |key| data.get(key).map_or(&[][..], Vec::as_slice);
    let authorities = Bundle::from_pem(pem(AUTHORITIES));
    let served = Bundle::from_pem(pem("tls.crt"));
    // OLM replaces a Secret that lacks either.
    let (Some(current), Some(leaf)) = (authorities.first(), served.first()) else {
        return Ok(Step::Rest);
    };
    // OLM writes every bundle in one go, so one of them shows that it has.
    if !slots.iter().any(|slot| slot.bundle[..] == authorities[..]) {
        let is_under_way = authorities.len() > 1 && !slots.is_empty();
        return Ok(if is_under_way { Step::Reinstall } else { Step::Rest });
    }
    if let Ok(upcoming) = Chain::from_pem(pem(UPCOMING))
        && let Some(next) = authorities.iter().find(|ca| upcoming.leaf().is_signed_by(ca))
    {
        if let Some(behind) = slots.iter().find(|slot| !slot.bundle.contains(next)) {
            return Ok(Step::Await(behind.name.clone()));
        }
        let mut patch = with_authorities(secret, [next, current]);
        patch["data"]["tls.crt"] = encoded(upcoming.leaf().to_pem());
        patch["data"]["tls.key"] = encoded(upcoming.key().expose_pem());
        patch["data"][UPCOMING] = Value::Null;
        return Ok(Step::Swap(patch));
    }
    let is_asked_for = secret["metadata"]["annotations"][RENEW_ANNOTATION].is_string();
    if !is_asked_for && now < due(leaf, current) {
        return Ok(Step::Rest);
    }
    let root = Root::without_owner(now, LIFETIME)?;
    let upcoming = root.issue(&Vec::from_iter(leaf.hosts()), now, LIFETIME)?;
    let mut patch = with_authorities(secret, [current, root.certificate()]);
    patch["data"][UPCOMING] = encoded(upcoming.leaf().to_pem() + &upcoming.key().expose_pem());
    patch["metadata"]["annotations"][RENEW_ANNOTATION] = Value::Null;
    Ok(Step::Stage(patch))
}

/// The merge patch of its status that has OLM install `csv` again, as OLM's own rotation does. There is
/// none while OLM is at work on the CSV, or has given it up.
pub fn reinstalling(csv: &Value) -> Option<Value> {
    (csv["status"]["phase"] == "Succeeded").then(|| {
        json!({
            "metadata": {"resourceVersion": csv["metadata"]["resourceVersion"]},
            "status": {
                "phase": "Pending",
                "reason": "NeedsCertRotation",
                "message": "evenkeel is renewing the certificate of the webhooks",
            },
        })
    })
}

/// When a third is left of the time for which OLM keeps the pair.
fn due(leaf: &Certificate, authority: &Certificate) -> Timestamp {
    let expiry = leaf.not_after().min(authority.not_after());
    let kept = expiry.duration_since(leaf.not_before()) - OLM_MARGIN;
    leaf.not_before().checked_add(kept / 3 * 2).unwrap_or(leaf.not_before())
}

/// OLM checks `tls.crt` against the first.
fn with_authorities(secret: &Value, authorities: [&Certificate; 2]) -> Value {
    let pem = authorities.map(Certificate::to_pem).concat();
    json!({
        "metadata": {
            "resourceVersion": secret["metadata"]["resourceVersion"],
            "annotations": {HASH_ANNOTATION: hex::encode(digest(&SHA256, pem.as_bytes()))},
        },
        "data": {AUTHORITIES: encoded(pem)},
    })
}

fn encoded(pem: String) -> Value {
    BASE64_STANDARD.encode(pem).into()
}

fn owners(object: &Value) -> &[Value] {
    object["metadata"]["ownerReferences"].as_array().map_or(&[], Vec::as_slice)
}
