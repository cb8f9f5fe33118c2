//! Reads the entries of a webhook configuration or CRD that point at us, and patches their bundles.

use std::collections::BTreeMap;

use base64::prelude::*;
use evenkeel_core::pki::Bundle;
use evenkeel_core::trust::{Slot, Target, TargetId, TargetKind, bundle_writer};
use http::Uri;
use serde_json::{Value, json};

use super::api::{MANAGER, Patch};
use crate::Webhooks;

/// One target, reduced to what concerns us.
#[derive(Debug, Clone)]
pub(super) struct Document {
    pub target: Target,
    pub entries: Vec<Entry>,
    /// A CRD's versions.
    pub versions: Vec<String>,
}

/// One `clientConfig`.
#[derive(Debug, Clone)]
pub(super) struct Entry {
    /// The webhook's name, or the CRD's.
    pub name: String,
    pub path: String,
    pub has_rules: bool,
    /// Whether it has no side effects, as a conversion must not.
    pub repeatable: bool,
    /// The URL, unless it points at a Service.
    pub url: Option<Uri>,
    /// Where the object that holds the `clientConfig` is, as a JSON pointer.
    place: String,
    config: Value,
}

impl Document {
    pub fn read(id: &TargetId, object: &Value, webhooks: &Webhooks, namespace: &str) -> Self {
        let mut entries = entries(id, object);
        // Nobody tells us our URL. It is the one at which a handler of ours is registered.
        let ours = entries.iter().filter(|entry| entry.has_handler(webhooks));
        let authorities: Vec<_> =
            ours.filter_map(|entry| entry.url.as_ref()?.authority().cloned()).collect();
        entries.retain(|entry| match &entry.url {
            Some(url) => url.authority().is_some_and(|authority| authorities.contains(authority)),
            None => {
                let service = &entry.config["service"];
                service["name"] == webhooks.service && service["namespace"] == namespace
            }
        });
        let service_host = format!("{}.{namespace}.svc", webhooks.service);
        let target = Target {
            revision: text(&object["metadata"]["resourceVersion"]),
            slots: entries.iter().map(|entry| entry.slot(&service_host)).collect(),
            rival: bundle_writer(object, MANAGER),
        };
        let versions = items(&object["spec"]["versions"]).map(|version| text(&version["name"]));
        Self { target, entries, versions: versions.collect() }
    }

    /// Sets `bundles`, provided that each entry is still where and as it was read. Server-side
    /// apply would make us an owner of the entry, and the installer could then not remove it.
    pub fn patch(&self, bundles: &BTreeMap<String, Bundle>) -> Patch {
        let mut operations = Vec::new();
        for entry in &self.entries {
            let Some(bundle) = bundles.get(&entry.name) else { continue };
            let (config, pem) = (format!("{}/clientConfig", entry.place), bundle.to_pem());
            operations.push(json!({"op": "test", "path": config, "value": entry.config}));
            operations.push(json!({
                "op": "add",
                "path": config + "/caBundle",
                "value": BASE64_STANDARD.encode(pem),
            }));
        }
        Patch::Json(operations.into())
    }
}

impl Entry {
    fn has_handler(&self, webhooks: &Webhooks) -> bool {
        let admissions = webhooks.admissions.iter().map(|a| (&a.hook.name, &a.path));
        let conversions = webhooks.conversions.iter().map(|c| (&c.crd_name, &c.path));
        admissions.chain(conversions).any(|handler| handler == (&self.name, &self.path))
    }

    fn slot(&self, service_host: &str) -> Slot {
        let host = self.url.as_ref().and_then(Uri::host).unwrap_or(service_host);
        let pem = BASE64_STANDARD.decode(text(&self.config["caBundle"])).unwrap_or_default();
        Slot {
            name: self.name.clone(),
            host: host.trim_matches(['[', ']']).trim_end_matches('.').to_owned(),
            bundle: Bundle::from_pem(&pem),
        }
    }
}

fn entries(id: &TargetId, object: &Value) -> Vec<Entry> {
    let entry = |name, place, webhook: &Value, has_rules| {
        let config = webhook.get("clientConfig")?.clone();
        let url = config["url"].as_str().and_then(|url| url.parse::<Uri>().ok());
        let path = url.as_ref().map(Uri::path).or(config["service"]["path"].as_str());
        let path = path.filter(|path| !path.is_empty()).unwrap_or("/").to_owned();
        let repeatable = id.kind == TargetKind::Crd || webhook["sideEffects"] == "None";
        Some(Entry { name, path, has_rules, repeatable, url, place, config })
    };
    if id.kind == TargetKind::Crd {
        let webhook = &object["spec"]["conversion"]["webhook"];
        return Vec::from_iter(entry(
            id.name.clone(),
            "/spec/conversion/webhook".into(),
            webhook,
            true,
        ));
    }
    let admission = |(index, webhook): (usize, &Value)| {
        let has_rules = items(&webhook["rules"]).next().is_some();
        entry(text(&webhook["name"]), format!("/webhooks/{index}"), webhook, has_rules)
    };
    items(&object["webhooks"]).enumerate().filter_map(admission).collect()
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}
