//! The least RBAC: by name wherever Kubernetes allows it.

use serde_json::{Value, json};

use crate::registration::{TargetId, TargetKind};
use crate::spec::Spec;

const READ: &[&str] = &["get", "list", "watch"];
const READ_AND_PATCH: &[&str] = &["get", "list", "watch", "patch"];

/// The rules of the Role of the replicas that run in these `deployments`, or in other workloads.
pub fn namespace_rules(spec: &Spec, deployments: &[&str]) -> Vec<Value> {
    let mut rules = Vec::new();
    if spec.certificates().has_own_root() {
        // `create` with a name allows only a server-side apply of that name.
        rules.push(named("", "secrets", &[spec.secret()], &[READ_AND_PATCH, &["create"]].concat()));
    }
    let outside = spec.certificates().outside_secrets().iter();
    rules.extend(outside.map(|secret| named("", "secrets", &[secret], READ)));
    // Only a Service says which of two IP families the API server dials.
    let services = Vec::from_iter(spec.services().iter().map(String::as_str));
    rules.push(named("", "services", &services, &["get"]));
    // The names of these two are generated, so no rule can list them.
    rules.push(json!({
        "apiGroups": ["discovery.k8s.io"],
        "resources": ["endpointslices"],
        "verbs": ["list"],
    }));
    // No EndpointSlice shows a successor that waits for a node or for its image.
    if !deployments.is_empty() {
        rules.push(named("apps", "deployments/scale", deployments, &["get"]));
    }
    if !spec.follows_application() {
        rules.push(json!({"apiGroups": [""], "resources": ["events"], "verbs": ["create"]}));
    }
    rules
}

/// The name of a ClusterRole and its binding. The namespace in it keeps two installs apart, and the
/// prefix keeps both from the cluster's own, such as `view`.
pub fn cluster_role_name(namespace: &str, name: &str) -> String {
    format!("evenkeel:{namespace}:{name}")
}

/// The rules of a replica's ClusterRole.
pub fn cluster_rules(spec: &Spec) -> Vec<Value> {
    let mut rules = Vec::new();
    for kind in TargetKind::all() {
        let of_kind = spec.targets().iter().filter(|target| target.kind == kind);
        let names: Vec<&str> = of_kind.map(|target| target.name.as_str()).collect();
        // A rule with no names would grant them all.
        if !names.is_empty() {
            let verbs = if spec.may_patch(kind) { READ_AND_PATCH } else { READ };
            rules.push(named(kind.row().group, kind.row().resource, &names, verbs));
        }
        if kind.has_webhooks() && (spec.may_lack_targets() || spec.discovers_targets()) {
            let (group, resource) = (kind.row().group, kind.row().resource);
            let verbs = if spec.discovers_targets() { READ } else { &["get", "list"] };
            rules.push(json!({"apiGroups": [group], "resources": [resource], "verbs": verbs}));
        }
    }
    rules
}

/// Whether `rule` lets its holder change `target`.
pub fn allows_writing(rule: &Value, target: &TargetId) -> bool {
    let (row, names) = (target.kind.row(), rule["resourceNames"].as_array());
    lists(rule, "apiGroups", row.group)
        && lists(rule, "resources", row.resource)
        && (lists(rule, "verbs", "patch") || lists(rule, "verbs", "update"))
        && names.is_none_or(|names| names.is_empty() || names.iter().any(|it| *it == target.name))
}

/// Whether `rule` allows `verb` on a subresource of every pod, such as `status`.
pub fn allows_on_pods(rule: &Value, verb: &str, subresource: &str) -> bool {
    let lists_it = |resource: &str| lists(rule, "resources", &format!("{resource}/{subresource}"));
    lists(rule, "apiGroups", "")
        && (lists_it("pods") || lists_it("*"))
        && lists(rule, "verbs", verb)
        && rule["resourceNames"].as_array().is_none_or(Vec::is_empty)
}

fn lists(rule: &Value, field: &str, sought: &str) -> bool {
    rule[field].as_array().into_iter().flatten().any(|it| it == sought || it == "*")
}

/// A rule for just the objects with these names.
pub fn named(group: &str, resource: &str, names: &[&str], verbs: &[&str]) -> Value {
    json!({"apiGroups": [group], "resources": [resource], "resourceNames": names, "verbs": verbs})
}
