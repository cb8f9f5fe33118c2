//! The entries of one target that point at us, and the patch that sets their bundles.

use std::collections::BTreeMap;

use base64::prelude::*;
use http::Uri;
use serde_json::{Value, json};

use super::capabilities::Capabilities;
use super::entry::{BadEntry, Entry, Placed, ServiceRef};
use super::kind::TargetKind;
use super::marks::{NARROWING_CONDITION, PHASE_IN_ANNOTATION};
use crate::pki::Bundle;
use crate::text::one_line;

/// The field manager of a replica's writes.
pub const FIELD_MANAGER: &str = "evenkeel";

/// Holds the codes of findings, separated by commas, that are not to be reported for an object.
pub const WAIVE_ANNOTATION: &str = "evenkeel.dev/waive";

/// One target, reduced to what concerns us.
#[derive(Debug, Clone)]
pub struct Registration {
    /// What the planner needs of it.
    pub target: Target,
    pub(super) entries: Vec<OwnEntry>,
    /// Empty unless it is a CRD.
    pub(super) crd: Crd,
    /// Whether it says that an entry has no rules on purpose.
    pub(super) has_dormant_entries: bool,
    pub(super) has_run_time_rules: bool,
}

/// What a CRD's conversion is for.
#[derive(Debug, Clone, PartialEq)]
#[expect(missing_docs, reason = "named as in Kubernetes")]
pub struct Crd {
    pub name: String,
    pub group: String,
    pub kind: String,
    pub versions: Vec<String>,
}

/// The part of a target that points at us.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Target {
    /// Its `resourceVersion`.
    pub revision: String,
    /// Its entries that point at our Service or URL.
    pub slots: Vec<Slot>,
    /// The field manager that last wrote a bundle in it, unless that was us.
    pub rival: Option<String>,
}

/// One `clientConfig` that points at us.
#[derive(Debug, Clone, PartialEq)]
pub struct Slot {
    /// The webhook's name, unique in its target.
    pub name: String,
    /// The name that the API server checks the certificate for.
    pub host: String,
    /// Its `caBundle`.
    pub bundle: Bundle,
}

#[derive(Debug, Clone)]
pub(super) struct OwnEntry {
    pub entry: Entry,
    pub path: String,
    /// `None` if it points at a Service.
    pub url: Option<Uri>,
    /// Where its `clientConfig` is, and that as it was read, unknown fields and all.
    config_pointer: String,
    config: Value,
}

impl Registration {
    /// Reads `object`, and keeps the entries that point at a Service that `is_ours`, or at our URL.
    pub fn read(
        kind: TargetKind,
        object: &Value,
        is_ours: impl Fn(&ServiceRef) -> bool,
        capabilities: &Capabilities,
    ) -> Result<Self, BadEntry> {
        let placed = Entry::all_in(kind, object)?.into_iter();
        let mut entries = Vec::from_iter(placed.map(|placed| OwnEntry::new(placed, object)));
        // Nobody tells us our URL. It is the one at which a webhook of ours is registered.
        let served = entries.iter().filter(|own| capabilities.serves(&own.entry.name, &own.path));
        let authorities =
            Vec::from_iter(served.filter_map(|own| own.url.as_ref()?.authority().cloned()));
        entries.retain(|own| match &own.url {
            Some(url) => url.authority().is_some_and(|authority| authorities.contains(authority)),
            None => own.entry.client_config.service.as_ref().is_some_and(&is_ours),
        });
        let target = Target {
            revision: object["metadata"]["resourceVersion"].as_str().unwrap_or_default().into(),
            slots: entries.iter().map(OwnEntry::slot).collect(),
            rival: bundle_writer(object, FIELD_MANAGER),
        };
        let versions = object["spec"]["versions"].as_array().into_iter().flatten();
        let versions = versions.filter_map(|version| Some(version["name"].as_str()?.into()));
        let text = |field: &Value| field.as_str().unwrap_or_default().to_owned();
        let crd = Crd {
            name: text(&object["metadata"]["name"]),
            group: text(&object["spec"]["group"]),
            kind: text(&object["spec"]["names"]["kind"]),
            versions: versions.collect(),
        };
        let has_dormant_entries = waivers(object).any(|code| code == "empty-rules");
        let has_run_time_rules = object["metadata"]["annotations"][PHASE_IN_ANNOTATION].is_string()
            || entries.iter().any(|own| own.entry.condition(NARROWING_CONDITION).is_some());
        Ok(Self { target, entries, crd, has_dormant_entries, has_run_time_rules })
    }

    /// The JSON patch that sets `bundles`, provided that each entry is still where and as it was
    /// read. Server-side apply would make us an owner of the entry, and the installer could then
    /// not remove it.
    pub fn patch(&self, bundles: &BTreeMap<String, Bundle>) -> Value {
        let mut operations = Vec::new();
        for OwnEntry { entry, config_pointer, config, .. } in &self.entries {
            let Some(bundle) = bundles.get(&entry.name) else { continue };
            operations.push(json!({"op": "test", "path": config_pointer, "value": config}));
            operations.push(json!({
                "op": "add",
                "path": format!("{config_pointer}/caBundle"),
                "value": BASE64_STANDARD.encode(bundle.to_pem()),
            }));
        }
        operations.into()
    }
}

impl OwnEntry {
    fn new(Placed { config_pointer, entry, .. }: Placed, object: &Value) -> Self {
        let url = entry.client_config.url.as_ref().and_then(|url| url.parse::<Uri>().ok());
        let service = entry.client_config.service.as_ref();
        let path = url.as_ref().map(Uri::path).or(service.map(ServiceRef::path));
        let path = path.unwrap_or("/").to_owned();
        let config = object.pointer(&config_pointer).cloned().unwrap_or_default();
        Self { entry, path, url, config_pointer, config }
    }

    pub(super) fn slot(&self) -> Slot {
        let config = &self.entry.client_config;
        let host = config.host().unwrap_or_default();
        Slot { name: self.entry.name.clone(), host, bundle: config.bundle().unwrap_or_default() }
    }
}

/// The codes in an object's [`WAIVE_ANNOTATION`].
pub fn waivers(object: &Value) -> impl Iterator<Item = &str> {
    let codes = object["metadata"]["annotations"][WAIVE_ANNOTATION].as_str().unwrap_or_default();
    codes.split([',', ' ', '\n']).filter(|code| !code.is_empty())
}

/// The last field manager, other than `except`, to own a `caBundle` in `object`.
pub fn bundle_writer(object: &Value, except: &str) -> Option<String> {
    let owners = object["metadata"]["managedFields"].as_array()?.iter();
    let owners = owners.filter(|owner| {
        owner["manager"] != except && owner["fieldsV1"].to_string().contains("\"f:caBundle\"")
    });
    Some(one_line(owners.max_by_key(|owner| owner["time"].as_str())?["manager"].as_str()?, 128))
}
