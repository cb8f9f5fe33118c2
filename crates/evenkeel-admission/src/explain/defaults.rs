//! The defaults that the API server sets before it calls a mutator, and after each. Handlers count on
//! them, and no request shows an object in that state.

use base64::prelude::*;
use evenkeel_objects::{Kind, NAME_LABEL, Update, text};
use serde_json::{Value, json};

use super::default_tables::{CONTAINER, POD_SPEC, PROBE, Table, table_of};
use super::write::Write;

/// Whether [`set`] knows the defaults of the write's kind.
pub(super) fn are_known(write: &Write) -> bool {
    write.surroundings.schema.is_some() || built_in(write).and_then(table_of).is_some()
}

/// Sets the defaults in `object`, which is of the write's kind.
pub(super) fn set(write: &Write, object: &mut Value) {
    if let Some(schema) = &write.surroundings.schema {
        return schema.default_all(object);
    }
    let Some(kind) = built_in(write) else { return };
    set_by_case(kind, object);
    set_all(object, table_of(kind).unwrap_or_default());
    set_dependent(kind, object);
    if let Some(pods) = kind.pods {
        visit(object, &format!("{}/spec", pods.template), &mut set_in_pod_spec);
    }
}

/// Visits the containers of a pod's `spec`, init containers too.
pub(super) fn visit_containers(spec: &mut Value, change: &mut dyn FnMut(&mut Value)) {
    visit(spec, "initContainers/*", change);
    visit(spec, "containers/*", change);
}

/// Sets the member `key` of a map, unless it has a value.
pub(super) fn or_set(map: &mut Value, key: &str, default: impl Into<Value>) {
    let default = default.into();
    let is_unset = map[key].is_null() || map[key] == "";
    if let Some(members) = map.as_object_mut().filter(|_| is_unset && !default.is_null()) {
        members.insert(key.into(), default);
    }
}

fn built_in(write: &Write) -> Option<&'static Kind> {
    let kind = Kind::of(&write.resource.group, &write.resource.kind)?;
    (kind.is_built_in() && kind.version() == write.resource.version).then_some(kind)
}

/// The defaults that turn on what the client has left out.
fn set_by_case(kind: &Kind, object: &mut Value) {
    match kind.name {
        "Job" => {
            let labels = object["spec"]["template"]["metadata"]["labels"].clone();
            visit(object, "metadata", &mut |metadata| or_set(metadata, "labels", labels.clone()));
            visit(object, "spec", &mut |spec| {
                if spec["parallelism"].is_null() {
                    or_set(spec, "completions", 1);
                }
                if !spec["podFailurePolicy"].is_null() {
                    or_set(spec, "podReplacementPolicy", "Failed");
                }
            });
        }
        "Secret" => {
            let plain = object.as_object_mut().and_then(|it| it.remove("stringData"));
            for (key, value) in plain.iter().filter_map(Value::as_object).flatten() {
                or_set(object, "data", json!({}));
                let encoded = BASE64_STANDARD.encode(text(value));
                visit(object, "data", &mut |data| data[key] = encoded.clone().into());
            }
        }
        _ => {}
    }
}

/// The defaults that follow from other defaults.
fn set_dependent(kind: &Kind, object: &mut Value) {
    let rolling = |strategy: &mut Value, surge: Value, unavailable: Value| {
        if strategy["type"] == "RollingUpdate" {
            or_set(strategy, "rollingUpdate", json!({}));
            or_set(&mut strategy["rollingUpdate"], "maxSurge", surge);
            or_set(&mut strategy["rollingUpdate"], "maxUnavailable", unavailable);
        }
    };
    match (kind.update(), kind.name) {
        (Some(Update::ByStrategy), _) => {
            visit(object, "spec/strategy", &mut |it| rolling(it, "25%".into(), "25%".into()));
        }
        (Some(Update::OnEachNode), _) => {
            visit(object, "spec/updateStrategy", &mut |it| rolling(it, 0.into(), 1.into()));
        }
        (_, "Service") => visit(object, "spec", &mut set_in_service),
        (_, "Pod") => visit(object, "spec", &mut set_in_pod),
        (_, "Namespace") => {
            let name = object["metadata"]["name"].clone();
            visit(object, "metadata/labels", &mut |it| or_set(it, NAME_LABEL, name.clone()));
        }
        (_, "RoleBinding" | "ClusterRoleBinding") => visit(object, "subjects/*", &mut |subject| {
            if subject["kind"] != "ServiceAccount" {
                or_set(subject, "apiGroup", "rbac.authorization.k8s.io");
            }
        }),
        _ => {}
    }
}

fn set_in_service(spec: &mut Value) {
    visit(spec, "ports/*", &mut |entry| or_set(entry, "targetPort", entry["port"].clone()));
    if spec["type"] != "ExternalName" {
        or_set(spec, "internalTrafficPolicy", "Cluster");
    }
    if spec["type"] == "NodePort" || spec["type"] == "LoadBalancer" {
        or_set(spec, "externalTrafficPolicy", "Cluster");
    }
    if spec["type"] == "LoadBalancer" {
        or_set(spec, "allocateLoadBalancerNodePorts", true);
    }
}

/// A pod has these, and a template does not.
fn set_in_pod(spec: &mut Value) {
    let is_on_the_node = spec["hostNetwork"] == true;
    visit_containers(spec, &mut |container| {
        visit(container, "resources", &mut |resources| {
            for (name, limit) in resources["limits"].as_object().cloned().unwrap_or_default() {
                or_set(resources, "requests", json!({}));
                or_set(&mut resources["requests"], &name, limit);
            }
        });
        if is_on_the_node {
            visit(container, "ports/*", &mut |it| {
                or_set(it, "hostPort", it["containerPort"].clone())
            });
        }
    });
}

fn set_in_pod_spec(spec: &mut Value) {
    or_set(spec, "serviceAccountName", spec["serviceAccount"].clone());
    if spec["serviceAccountName"].is_string() {
        spec["serviceAccount"] = spec["serviceAccountName"].clone();
    }
    visit(spec, "volumes/*", &mut |volume| {
        if volume.as_object().is_some_and(|it| it.len() == 1) {
            volume["emptyDir"] = json!({});
        }
    });
    set_all(spec, POD_SPEC);
    visit_containers(spec, &mut |container| {
        or_set(container, "imagePullPolicy", pull_policy(text(&container["image"])));
        set_all(container, CONTAINER);
        for probe in ["livenessProbe", "readinessProbe", "startupProbe"] {
            visit(container, probe, &mut |probe| set_all(probe, PROBE));
        }
    });
}

fn pull_policy(image: &str) -> &'static str {
    let (name, digest) = image.split_once('@').unwrap_or((image, ""));
    let tag = name.rsplit('/').next().and_then(|last| last.split_once(':')).map(|(_, tag)| tag);
    let is_latest = tag.map_or(digest.is_empty(), |tag| tag == "latest");
    if is_latest { "Always" } else { "IfNotPresent" }
}

fn set_all(value: &mut Value, table: Table) {
    for (path, default) in table.lines().filter_map(|line| line.trim().split_once(' ')) {
        let (parent, key) = path.rsplit_once('/').unwrap_or(("", path));
        let default: Value = default.parse().unwrap_or_default();
        visit(value, parent, &mut |parent| or_set(parent, key, default.clone()));
    }
}

/// Visits each map at `path`. A mutator can leave any type anywhere, and all else is passed over.
pub(super) fn visit(value: &mut Value, path: &str, change: &mut dyn FnMut(&mut Value)) {
    let path = path.trim_start_matches('/');
    let (step, rest) = path.split_once('/').unwrap_or((path, ""));
    match (step, value) {
        ("", map @ Value::Object(_)) => change(map),
        ("*", Value::Array(items)) => items.iter_mut().for_each(|it| visit(it, rest, change)),
        ("*", Value::Object(members)) => {
            members.values_mut().for_each(|it| visit(it, rest, change))
        }
        (key, Value::Object(members)) => {
            members.get_mut(key).into_iter().for_each(|it| visit(it, rest, change));
        }
        _ => {}
    }
}
