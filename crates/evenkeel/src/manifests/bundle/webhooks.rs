//! The `webhookdefinitions` of a ClusterServiceVersion.

use std::collections::BTreeSet;

use evenkeel_core::guard;
use evenkeel_core::install::container::PORT_NAME;
use evenkeel_core::install::olm_bundle::{Destination, definition, guard_definition};
use evenkeel_core::registration::{Entry, Labels, TargetKind};
use serde_json::Value;

use crate::declaration::Operator;
use crate::error::{Error, require};
use crate::manifests::install::Install;
use crate::manifests::object::unprintable;
use crate::manifests::set::Parts;

/// The admission webhooks that OLM is to register, as the user's edits have left them.
pub(super) struct Admissions(Vec<(TargetKind, Entry)>);

impl Admissions {
    pub fn new(operator: &Operator, install: &Install, parts: &Parts) -> Result<Self, Error> {
        require(install.phased_in.is_empty(), || {
            "OLM owns the webhooks' rules, so no replica can phase one in: use dormant in its place"
                .into()
        })?;
        let pod_labels = parts.pods[0]["spec"]["template"]["metadata"]["labels"].clone();
        let pod_labels = serde_json::from_value(pod_labels).map_err(unprintable)?;
        let mut admissions = Vec::new();
        let mut names = BTreeSet::new();
        for (target, configuration) in operator.configurations.iter().zip(&parts.configurations) {
            for placed in Entry::all_in(target.kind, configuration).map_err(unprintable)? {
                let entry = placed.entry;
                if entry.name == guard::NAME || install.dormant.contains(&entry.name) {
                    continue;
                }
                check_selectors(&entry, operator, &pod_labels)?;
                require(names.insert(entry.name.clone()), || {
                    format!("OLM takes no two webhooks called {}: rename one", entry.name)
                })?;
                admissions.push((target.kind, entry));
            }
        }
        Ok(Self(admissions))
    }

    pub fn entries(&self) -> Vec<&Entry> {
        self.0.iter().map(|(_, entry)| entry).collect()
    }

    /// These, the operator's conversions, and its guard.
    pub fn definitions(
        &self,
        operator: &Operator,
        install: &Install,
        has_guard: bool,
    ) -> Vec<Value> {
        let to = &Destination {
            deployment: operator.spec.name(),
            port: install.port_of_service(),
            target_port: &PORT_NAME.into(),
        };
        let mut definitions = Vec::new();
        for (kind, entry) in &self.0 {
            let path = entry.client_config.service.as_ref().map_or("/", |it| it.path());
            definitions.push(definition(*kind, entry, path, to));
        }
        for conversion in operator.conversions.iter().filter(|it| it.needs_webhook()) {
            let entry = Entry {
                name: conversion.crd_name.clone(),
                admission_review_versions: vec!["v1".into()],
                ..Entry::default()
            };
            definitions.push(definition(TargetKind::Crd, &entry, &conversion.path, to));
        }
        definitions.extend(has_guard.then(|| guard_definition(operator.service(), to)));
        definitions
    }
}

/// A CSV has no `namespaceSelector` and no `matchConditions`, so the webhook would be sent what those
/// keep from it.
fn check_selectors(entry: &Entry, operator: &Operator, pod_labels: &Labels) -> Result<(), Error> {
    let name = &entry.name;
    let mut hooks = operator.admissions.iter().map(|admission| &admission.hook);
    let has_own_selector =
        hooks.any(|hook| hook.entry.name == *name && hook.namespace_selector != Default::default());
    require(!has_own_selector && entry.match_conditions.is_empty(), || {
        format!(
            "OLM would register {name} without its namespaceSelector and its matchConditions: \
             select by the object's labels, or decide in the handler"
        )
    })?;
    let selector = &entry.object_selector;
    let is_opt_in = !selector.selects(&Labels::new()) && !selector.selects(pod_labels);
    require(entry.namespace_selector.is_empty() || is_opt_in, || {
        format!(
            "under OLM {name} cannot skip kube-system or its own namespace, so it could block the \
             pods that it needs: give its Hook an object selector for a label that objects opt in with"
        )
    })
}
