//! What stands in the way of taking a version out of its CRD.

use std::collections::BTreeSet;

use evenkeel_core::registration::Rule;
use serde::Deserialize;
use serde_json::Value;

use crate::definition::{Definition, Version};
use crate::fields::{Path, paths};

/// Where policies and their bindings have rules.
const POLICY_RULES: [&str; 4] = [
    "/spec/matchConstraints/resourceRules",
    "/spec/matchConstraints/excludeResourceRules",
    "/spec/matchResources/resourceRules",
    "/spec/matchResources/excludeResourceRules",
];

/// A version that is to go.
pub struct Removal<'a> {
    /// Its CRD.
    pub definition: &'a Definition,
    /// The version.
    pub version: &'a Version,
}

impl Removal<'_> {
    /// How `object`, of any kind, depends on the version, each with its cure.
    pub fn references_in(&self, object: &Value) -> Vec<String> {
        let (old, new) = (&self.version.name, &self.definition.storage().name);
        let is_it = |reference: &Value| {
            reference["apiVersion"] == self.version.api_version
                && reference["kind"] == self.definition.kind
        };
        let mut found = Vec::new();
        if items(&object["metadata"]["ownerReferences"]).iter().any(is_it) {
            found.push(format!(
                "its ownerReferences name {old}, so it would never be collected: have them name {new}"
            ));
        }
        if is_it(&object["spec"]["paramKind"]) {
            found.push(format!(
                "its paramKind is in {old}, so it would find no parameters: name {new}"
            ));
        }
        let unmatched = format!("only in {old}, so it would stop matching: add {new}");
        for webhook in items(&object["webhooks"]).iter().filter(|it| self.strands(&it["rules"])) {
            let name = webhook["name"].as_str().unwrap_or_default();
            found.push(format!(
                "its webhook {name} has a rule for {} {unmatched}",
                self.definition.plural
            ));
        }
        if POLICY_RULES.iter().filter_map(|it| object.pointer(it)).any(|rules| self.strands(rules))
        {
            found.push(format!("it has a rule for {} {unmatched}", self.definition.plural));
        }
        found
    }

    /// Whether a server-side apply of `crd` without its conversion will be refused, once it needs none.
    pub fn cannot_apply_away_conversion(&self, crd: &Value) -> bool {
        let others = self.definition.versions.iter().filter(|it| it.name != self.version.name);
        others.count() == 1 && apply_leaves_webhook(crd)
    }

    /// Whether some request matches `rules` through this version and through no other. The API server
    /// finds a rule's version among those of the CRD, also under `matchPolicy: Equivalent`.
    fn strands(&self, rules: &Value) -> bool {
        let rules = Vec::<Rule>::deserialize(rules).unwrap_or_default();
        let stays = |name: &String| {
            name == "*" || (*name != self.version.name && self.definition.version(name).is_some())
        };
        let (group, plural) = (&self.definition.group, &self.definition.plural);
        let resources = [plural.clone(), format!("{plural}/status"), format!("{plural}/scale")];
        ["CREATE", "UPDATE", "DELETE"].iter().any(|operation| {
            resources.iter().any(|resource| {
                let listing = rules.iter().filter(|rule| rule.lists(operation, group, resource));
                let versions = Vec::from_iter(listing.flat_map(|rule| &rule.api_versions));
                versions.contains(&&self.version.name) && !versions.into_iter().any(stays)
            })
        })
    }
}

/// Whether a server-side apply of `crd` without its conversion is refused. An apply removes only its own
/// fields, and a `webhook` that keeps another manager's `caBundle` needs a `strategy`.
pub fn apply_leaves_webhook(crd: &Value) -> bool {
    let of_conversion =
        |entry: &Value| -> BTreeSet<Path> { paths(&entry["fieldsV1"]["f:spec"]["f:conversion"]) };
    let entries = items(&crd["metadata"]["managedFields"]);
    let is_applier =
        |entry: &&Value| entry["operation"] == "Apply" && !of_conversion(entry).is_empty();
    let leaves_something = |applier: &Value| {
        let theirs = entries.iter().filter(|it| *it != applier).flat_map(of_conversion);
        theirs.into_iter().any(|path| path[0] == "f:webhook")
    };
    crd["spec"]["conversion"]["strategy"] == "Webhook"
        && entries.iter().filter(is_applier).any(leaves_something)
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}
