//! The least RBAC: by name wherever Kubernetes allows it.

use evenkeel_core::trust::TargetKind;
use k8s_openapi::api::core::v1::ServiceAccount;
use k8s_openapi::api::rbac::v1::{ClusterRole, ClusterRoleBinding, PolicyRule, Role, RoleBinding};
use serde_json::{Value, json};

use super::object;
use crate::{Install, Webhooks};

const READ: &[&str] = &["get", "list", "watch"];
const READ_AND_PATCH: &[&str] = &["get", "list", "watch", "patch"];

pub(super) fn objects(webhooks: &Webhooks, install: &Install) -> Vec<Value> {
    let (name, namespace) = (&webhooks.name, Some(install.namespace.as_str()));
    let binding = |kind: &str| {
        json!({
            "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": kind, "name": name},
            "subjects": [{"kind": "ServiceAccount", "name": name, "namespace": namespace}],
        })
    };
    let rules = |mut own: Vec<Value>, more: &[PolicyRule]| {
        own.extend(more.iter().map(|rule| json!(rule)));
        json!({"rules": own})
    };
    vec![
        object::<ServiceAccount>(webhooks, name, namespace, json!({})),
        object::<Role>(
            webhooks,
            name,
            namespace,
            rules(namespace_rules(webhooks), &install.namespace_rules),
        ),
        object::<RoleBinding>(webhooks, name, namespace, binding("Role")),
        object::<ClusterRole>(
            webhooks,
            name,
            None,
            rules(cluster_rules(webhooks), &install.cluster_rules),
        ),
        object::<ClusterRoleBinding>(webhooks, name, None, binding("ClusterRole")),
    ]
}

pub(crate) fn namespace_rules(webhooks: &Webhooks) -> Vec<Value> {
    let mut rules = Vec::new();
    if webhooks.certificates.has_own_root() {
        // `create` with a name allows only a server-side apply of that name.
        rules.push(named(
            "",
            "secrets",
            &[&webhooks.secret],
            &[READ_AND_PATCH, &["create"]].concat(),
        ));
    }
    rules.extend(
        webhooks.certificates.outside_secret().map(|secret| named("", "secrets", &[secret], READ)),
    );
    // The names of these two are generated, so no rule can list them.
    rules.push(json!({
        "apiGroups": ["discovery.k8s.io"],
        "resources": ["endpointslices"],
        "verbs": ["list"],
    }));
    rules.push(json!({"apiGroups": [""], "resources": ["events"], "verbs": ["create"]}));
    rules
}

pub(crate) fn cluster_rules(webhooks: &Webhooks) -> Vec<Value> {
    let verbs = if webhooks.certificates.writes_bundles() { READ_AND_PATCH } else { READ };
    let targets = webhooks.targets();
    let mut rules = Vec::new();
    for kind in TargetKind::ALL {
        let of_kind = targets.iter().filter(|target| target.kind == kind);
        let names: Vec<&str> = of_kind.map(|target| target.name.as_str()).collect();
        // A rule with no names would grant them all.
        if !names.is_empty() {
            rules.push(named(kind.api().0, &kind.resource(), &names, verbs));
        }
    }
    rules
}

fn named(group: &str, resource: &str, names: &[&str], verbs: &[&str]) -> Value {
    json!({"apiGroups": [group], "resources": [resource], "resourceNames": names, "verbs": verbs})
}
