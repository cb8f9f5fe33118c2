//! What the API server's own admission plugins add to a new pod. They come before the webhooks, in
//! each round. A cluster chooses its plugins, so the dry run's result says which of them are on.

use evenkeel_objects::{items, text};
use serde_json::{Value, json};

use super::defaults::{or_set, visit, visit_containers};
use super::write::{Surroundings, Write};
use crate::new_pod::TOKEN_VOLUME;

const TOKEN_FOLDER: &str = "/var/run/secrets/kubernetes.io/serviceaccount";
const LIMIT_RANGER: &str = "kubernetes.io/limit-ranger";

/// Runs them on `pod`. With no `stored` result, they are taken to be the usual ones.
pub(super) fn run(write: &Write, pod: &mut Value, stored: Option<&Value>) {
    if !write.is_of("Pod") || write.old.is_some() {
        return;
    }
    if let Some(note) = stored.and_then(|it| it["metadata"]["annotations"].get(LIMIT_RANGER)) {
        visit(pod, "metadata", &mut |metadata| or_set(metadata, "annotations", json!({})));
        visit(pod, "metadata/annotations", &mut |it| or_set(it, LIMIT_RANGER, note.clone()));
    }
    let usual = usual_additions(&write.surroundings.account, &pod["spec"]);
    let model = stored.map_or(&usual, |stored| &stored["spec"]);
    visit(pod, "spec", &mut |spec| {
        add_limits(spec, &write.surroundings);
        add_account(spec, model, &write.surroundings.account);
        add_tolerations(spec, model);
        if spec["priorityClassName"] == model["priorityClassName"] {
            or_set(spec, "priority", model["priority"].clone());
            or_set(spec, "preemptionPolicy", model["preemptionPolicy"].clone());
        }
        or_set(spec, "priority", 0);
    });
}

fn usual_additions(account: &Value, spec: &Value) -> Value {
    let field = "automountServiceAccountToken";
    let has_a_token = spec[field].as_bool().or(account[field].as_bool()).unwrap_or(true);
    let namespace = json!({"apiVersion": "v1", "fieldPath": "metadata.namespace"});
    let token = json!({
        "name": format!("{TOKEN_VOLUME}x7k2p"),
        "projected": {"defaultMode": 420, "sources": [
            {"serviceAccountToken": {"expirationSeconds": 3607, "path": "token"}},
            {"configMap": {"name": "kube-root-ca.crt", "items": [{"key": "ca.crt", "path": "ca.crt"}]}},
            {"downwardAPI": {"items": [{"path": "namespace", "fieldRef": namespace}]}},
        ]},
    });
    let tolerations = TAINTS.map(|key| {
        json!({"key": key, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300})
    });
    json!({
        "serviceAccountName": "default",
        "volumes": Vec::from_iter(has_a_token.then_some(token)),
        "tolerations": tolerations,
        "preemptionPolicy": "PreemptLowerPriority",
    })
}

fn add_limits(spec: &mut Value, surroundings: &Surroundings) {
    let limits = surroundings.limit_ranges.iter().flat_map(|range| items(&range["spec"]["limits"]));
    for limit in limits.filter(|limit| limit["type"] == "Container") {
        for (from, to) in [("default", "limits"), ("defaultRequest", "requests")] {
            for (resource, amount) in limit[from].as_object().into_iter().flatten() {
                visit_containers(spec, &mut |container| {
                    visit(container, "resources", &mut |resources| {
                        or_set(resources, to, json!({}));
                        or_set(&mut resources[to], resource, amount.clone());
                    });
                });
            }
        }
    }
}

fn add_account(spec: &mut Value, model: &Value, account: &Value) {
    if model["serviceAccountName"].is_null() {
        return;
    }
    or_set(spec, "serviceAccountName", "default");
    or_set(spec, "serviceAccount", spec["serviceAccountName"].clone());
    or_set(spec, "imagePullSecrets", account["imagePullSecrets"].clone());
    let is_token = |volume: &&Value| text(&volume["name"]).starts_with(TOKEN_VOLUME);
    let Some(token) = items(&model["volumes"]).iter().find(is_token) else { return };
    if !items(&spec["volumes"]).iter().any(|it| is_token(&it)) {
        push(spec, "volumes", token.clone());
    }
    let mount = json!({"name": token["name"], "mountPath": TOKEN_FOLDER, "readOnly": true});
    visit_containers(spec, &mut |container| {
        if items(&container["volumeMounts"]).iter().all(|it| it["mountPath"] != TOKEN_FOLDER) {
            push(container, "volumeMounts", mount.clone());
        }
    });
}

const TAINTS: [&str; 2] = ["node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable"];

fn add_tolerations(spec: &mut Value, model: &Value) {
    for taint in TAINTS {
        let tolerates = |it: &&Value| {
            ["", taint].contains(&text(&it["key"]))
                && ["", "NoExecute"].contains(&text(&it["effect"]))
        };
        let added = items(&model["tolerations"]).iter().find(|it| it["key"] == taint);
        if let Some(added) =
            added.filter(|_| !items(&spec["tolerations"]).iter().any(|it| tolerates(&it)))
        {
            push(spec, "tolerations", added.clone());
        }
    }
}

fn push(map: &mut Value, key: &str, item: Value) {
    or_set(map, key, json!([]));
    if let Some(list) = map[key].as_array_mut() {
        list.push(item);
    }
}
