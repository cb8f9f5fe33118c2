//! What an object's metadata shows of where it comes from, and what it is converted for.

use std::collections::BTreeSet;

use evenkeel_core::scan::Node;
use serde_json::Value;

use super::notes::is_bookkeeping;
use crate::definition::{Definition, Version};
use crate::fields::{Path, paths};

/// Who has asked for a conversion.
#[derive(Debug, Clone, Copy)]
pub enum Caller<'a> {
    /// A test or a migration, in this process.
    Program,
    /// An API server, with the CRD as its cluster has it, if that could be read.
    ApiServer(Option<&'a Definition>),
}

/// Why the API server converts an object.
///
/// One on its way to or from storage has a `uid` and no `resourceVersion`, whatever a client sends. Any
/// other is a copy, and nothing that comes of it is stored before it has been validated.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Purpose {
    /// To store it, to read it, or to admit its creation.
    Storage,
    /// To admit an update, or to see which fields that changes.
    Copy,
    /// The same, or else for server-side apply, which cuts out fields to see who else owns them. If it
    /// has cut a label, the `uid` and `managedFields` have gone too.
    CopyForApply,
}

impl Purpose {
    pub fn of(object: &str) -> Self {
        let (mut has_uid, mut has_revision, mut managers) = (false, false, None);
        for member in Node::find(object, &["metadata"]).into_iter().flat_map(Node::children) {
            match &*member.key() {
                "managedFields" => managers = Some(member.text()),
                "uid" => has_uid = true,
                "resourceVersion" => has_revision = true,
                _ => {}
            }
        }
        // A new object gets its uid after the mutating webhooks, and its managedFields before them.
        if !has_uid && managers.is_none() {
            Self::CopyForApply
        } else if !has_revision {
            Self::Storage
        } else if managers.is_some_and(|text| text.contains("\"Apply\"")) {
            Self::CopyForApply
        } else {
            Self::Copy
        }
    }
}

/// Whether `managedFields` name no client as the writer of what is kept on `object`. That tells a
/// careless client from a replica. It is no proof, since a hostile one can keep its write out of them.
pub(super) fn shows_no_writer(object: &Value) -> bool {
    let is_writer = |entry: &Value| {
        let metadata = &entry["fieldsV1"]["f:metadata"];
        ["annotations", "labels"].into_iter().any(|map| {
            let keys = object["metadata"][map].as_object().into_iter().flat_map(|it| it.keys());
            let mut own = keys.filter(|key| is_bookkeeping(key));
            own.any(|key| metadata[format!("f:{map}")].get(format!("f:{key}")).is_some())
        })
    };
    let entries = object["metadata"]["managedFields"].as_array();
    entries.is_some_and(|entries| !entries.is_empty() && !entries.iter().any(is_writer))
}

/// The fields of `object` that were last applied in `version`, but for those of its metadata.
pub(super) fn applied_in(object: &Value, version: &Version) -> BTreeSet<Path> {
    let entries = object["metadata"]["managedFields"].as_array().into_iter().flatten();
    entries
        .filter(|entry| entry["operation"] == "Apply" && entry["apiVersion"] == version.api_version)
        .flat_map(|entry| paths(&entry["fieldsV1"]))
        .filter(|path| path[0] != "f:metadata")
        .collect()
}
