//! Prints edits as a kustomize component, in one file.

use std::sync::Arc;

use evenkeel_core::patch::without_nulls;
use evenkeel_core::text::ascii_json;
use serde_json::{Value, json};

use super::editor::{Edits, to_yaml};
use super::guarded;
use crate::object::Object;

const HEADER: &str = "\
# Made by `evenkeel inject --emit patches`. Run that again when the manifests change.
# A component cannot hold an object itself, so each new one is an empty ConfigMap that a patch rewrites.
# The replacements change nothing. They fail the build if an object to patch is missing.
";

/// The component that makes `edits` to `objects`. With a `helm_release`, it hands the patches to the
/// Flux `HelmRelease` of that name, and adds the new objects beside it.
pub fn component(
    objects: &[Arc<Object>],
    edits: &Edits,
    helm_release: Option<&str>,
) -> serde_json::Result<String> {
    let (mut patches, mut required) = (Vec::new(), Vec::new());
    for (index, after) in &edits.changed {
        let object = &objects[*index];
        let operations = guarded::diff(&object.value, after)?;
        if !operations.is_empty() {
            patches.push(patch(target(object), &operations));
            required.push(Object::live(identity(object)));
        }
    }
    if let Some(name) = helm_release {
        // A HelmRelease takes no replacements, but a patch with no target needs its object too.
        patches.extend(required.iter().map(|object| json!({"patch": to_yaml(&object.value)})));
        let renderer = json!({"kustomize": {"patches": patches}});
        let append = json!([{"op": "add", "path": "/spec/postRenderers/-", "value": renderer}]);
        let release = Object::live(json!({
            "apiVersion": "helm.toolkit.fluxcd.io/v2",
            "kind": "HelmRelease",
            "metadata": {"name": name},
        }));
        patches = vec![json!({"target": target(&release), "patch": to_yaml(&append)})];
        required = vec![release];
    }
    let mut generators = Vec::new();
    for new in edits.before.values().flatten() {
        let new = Object::live(new.clone());
        // A target also matches an object's earlier names, so no other component may have this one.
        let name =
            format!("evenkeel.{}.{}.{}", new.kind().to_lowercase(), new.namespace(), new.name());
        generators.push(json!({"name": name, "options": {"disableNameSuffixHash": true}}));
        let members = new.value.as_object().into_iter().flatten();
        let add = |(key, value)| json!({"op": "add", "path": format!("/{key}"), "value": value});
        let placeholder = json!({"kind": "ConfigMap", "name": literal(&name)});
        patches.push(patch(placeholder, &Vec::from_iter(members.map(add))));
    }
    let component = json!({
        "apiVersion": "kustomize.config.k8s.io/v1alpha1",
        "kind": "Component",
        "configMapGenerator": generators,
        "patches": patches,
        "replacements": Vec::from_iter(required.iter().map(requirement)),
    });
    Ok(format!("{HEADER}{}", to_yaml(&component)))
}

/// One operation to a line, as JSON, which keeps the null that tests for an absent field.
fn patch(target: Value, operations: &[Value]) -> Value {
    let lines =
        Vec::from_iter(operations.iter().map(|it| format!("  {}", ascii_json(&it.to_string()))));
    json!({"target": target, "patch": format!("[\n{}\n]\n", lines.join(",\n"))})
}

/// Only what tells `object` from others.
fn identity(object: &Object) -> Value {
    let namespace = object.value.pointer("/metadata/namespace");
    without_nulls(&json!({
        "apiVersion": object.at("/apiVersion"),
        "kind": object.kind(),
        "metadata": {"name": object.name(), "namespace": namespace},
    }))
}

/// kustomize skips a patch whose target is missing, and the other patches would then do harm. This
/// replacement changes nothing, and fails the build instead.
fn requirement(object: &Object) -> Value {
    let namespace = object.value.pointer("/metadata/namespace");
    let id = json!({"group": object.group(), "kind": object.kind(), "name": object.name(), "namespace": namespace});
    without_nulls(&json!({"source": id, "targets": [{"select": id}]}))
}

fn target(object: &Object) -> Value {
    let mut target = json!({"kind": literal(object.kind()), "name": literal(object.name())});
    // With no group, a Service would also match Knative's kind of that name.
    target["group"] = match object.group() {
        "" => "^$".into(),
        group => literal(group).into(),
    };
    if !object.namespace().is_empty() {
        target["namespace"] = literal(object.namespace()).into();
    }
    target
}

/// kustomize reads each field of a target as a regular expression.
fn literal(text: &str) -> String {
    let is_special = |c: char| r"\.+*?()|[]{}^$".contains(c);
    text.chars().flat_map(|c| is_special(c).then_some('\\').into_iter().chain([c])).collect()
}
