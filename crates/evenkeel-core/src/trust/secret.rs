//! The root Secret's stored form. Every later release must read what this one writes.

use std::collections::{BTreeMap, BTreeSet};

use base64::prelude::*;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::record::{Ancestor, Record};
use crate::pki::{Bundle, Certificate, PrivateKey, Root};
use crate::text::one_line;

/// The version of the format. A field may be added under the same version if replicas that drop it
/// do no harm.
pub const FORMAT: u32 = 1;

/// Asks for a rotation. The value is the fingerprint of the root to leave, so that a request is
/// carried out once, however many replicas see it.
pub const ROTATE_ANNOTATION: &str = "evenkeel.dev/rotate";

/// As [`ROTATE_ANNOTATION`], and revokes that root and all before it.
pub const REVOKE_ANNOTATION: &str = "evenkeel.dev/revoke";

const FORMAT_KEY: &str = "format";
const CERTIFICATE_KEY: &str = "ca.crt";
const PRIVATE_KEY: &str = "ca.key";
const LINEAGE_KEY: &str = "lineage.json";

/// A Secret's data, decoded from base64.
pub type Data = BTreeMap<String, Vec<u8>>;

/// Why a Secret is left alone.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Unreadable {
    /// A later release wrote it.
    #[error("it has format {0}, and this release reads format {FORMAT}: run a newer release")]
    Newer(u32),
    /// Another tool wrote it.
    #[error("it holds data that evenkeel did not write: name another Secret, and adopt this one")]
    Foreign,
    /// It was edited or cut short.
    #[error("its {key} is damaged ({cause}): restore it, or delete the Secret to get a new root")]
    Damaged {
        /// The data key.
        key: &'static str,
        /// What is wrong with it.
        cause: String,
    },
}

/// A rotation that an admin has asked for.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Request {
    /// The fingerprint of the root to leave.
    pub root: String,
    /// Whether to revoke it too.
    pub revoke: bool,
}

impl Request {
    /// Reads the Secret's annotations. A revocation comes first, since it covers a rotation.
    pub fn from_annotations(annotations: &BTreeMap<String, String>) -> Vec<Self> {
        let read = |key, revoke| {
            let root = annotations.get(key)?.clone();
            Some(Self { root, revoke })
        };
        read(REVOKE_ANNOTATION, true).into_iter().chain(read(ROTATE_ANNOTATION, false)).collect()
    }
}

#[derive(Serialize, Deserialize)]
struct Lineage {
    settled: Option<String>,
    ancestors: Vec<StoredAncestor>,
    #[serde(default, rename = "formerOwners", skip_serializing_if = "BTreeSet::is_empty")]
    former_owners: BTreeSet<String>,
}

#[derive(Serialize, Deserialize)]
struct StoredAncestor {
    root: String,
    bridge: String,
    revoked: bool,
}

/// The data that stores `record`.
pub fn encode(record: &Record) -> Data {
    let store = |ancestor: &Ancestor| StoredAncestor {
        root: ancestor.root.to_pem(),
        bridge: ancestor.bridge.to_pem(),
        revoked: ancestor.revoked,
    };
    let lineage = Lineage {
        settled: record.settled.map(|id| id.to_string()),
        ancestors: record.ancestors.iter().map(store).collect(),
        former_owners: record.former_owners.clone(),
    };
    let entries = [
        (FORMAT_KEY, FORMAT.to_string()),
        (CERTIFICATE_KEY, record.root.certificate().to_pem()),
        (PRIVATE_KEY, record.root.key().expose_pem()),
        (LINEAGE_KEY, serde_json::json!(lineage).to_string()),
    ];
    let entries = entries.map(|(key, text)| (key.to_owned(), text.into_bytes()));
    entries.into()
}

/// Any Secret's data.
pub fn data(secret: &Value) -> Data {
    let decode = |(key, value): (&String, &Value)| {
        Some((key.clone(), BASE64_STANDARD.decode(value.as_str()?).ok()?))
    };
    secret["data"].as_object().into_iter().flatten().filter_map(decode).collect()
}

/// The record in `data`, or `None` if the Secret is empty.
pub fn decode(data: &Data) -> Result<Option<Record>, Unreadable> {
    if data.values().all(Vec::is_empty) {
        return Ok(None);
    }
    let value = |key| data.get(key).ok_or_else(|| damaged(key, "it is missing"));
    let format = data.get(FORMAT_KEY).ok_or(Unreadable::Foreign)?;
    match String::from_utf8_lossy(format).trim().parse() {
        Ok(FORMAT) => {}
        Ok(newer) if newer > FORMAT => return Err(Unreadable::Newer(newer)),
        _ => return Err(damaged(FORMAT_KEY, "it is not a known version")),
    }
    let certificate = certificate(CERTIFICATE_KEY, value(CERTIFICATE_KEY)?)?;
    let root = PrivateKey::from_pem(value(PRIVATE_KEY)?)
        .and_then(|key| Root::new(certificate, key))
        .map_err(|error| damaged(PRIVATE_KEY, error))?;
    // serde's message can quote the input, which a slip of the hand could have made a key.
    let lineage: Lineage = serde_json::from_slice(value(LINEAGE_KEY)?).map_err(|error| {
        damaged(LINEAGE_KEY, format!("unexpected JSON at column {}", error.column()))
    })?;
    let mut record = Record {
        root,
        ancestors: (lineage.ancestors.iter().map(load_ancestor)).collect::<Result<_, _>>()?,
        settled: None,
        former_owners: lineage.former_owners,
    };
    let is_settled = |root: &&Certificate| Some(root.id().to_string()) == lineage.settled;
    let settled = record.roots().find(is_settled).map(Certificate::id);
    record.settled = settled;
    Ok(Some(record))
}

fn load_ancestor(stored: &StoredAncestor) -> Result<Ancestor, Unreadable> {
    Ok(Ancestor {
        root: certificate(LINEAGE_KEY, stored.root.as_bytes())?,
        bridge: certificate(LINEAGE_KEY, stored.bridge.as_bytes())?,
        revoked: stored.revoked,
    })
}

fn certificate(key: &'static str, pem: &[u8]) -> Result<Certificate, Unreadable> {
    let first = Bundle::from_pem(pem).first().cloned();
    first.ok_or_else(|| damaged(key, "a certificate is not in PEM form"))
}

fn damaged(key: &'static str, cause: impl ToString) -> Unreadable {
    let cause = one_line(&cause.to_string(), 300);
    Unreadable::Damaged { key, cause }
}
