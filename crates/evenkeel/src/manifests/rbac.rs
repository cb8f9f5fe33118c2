//! The operator's account, its roles, and the policy that restrains it.

use evenkeel_core::install::rbac::{
    allows_on_pods, allows_writing, cluster_role_name, cluster_rules, namespace_rules,
};
use evenkeel_core::install::restraint::Restraint;
use evenkeel_core::install::steering::{self, Steerers};
use evenkeel_core::spec::Spec;
use k8s_openapi::api::core::v1::ServiceAccount;
use k8s_openapi::api::rbac::v1::{ClusterRole, ClusterRoleBinding, PolicyRule, Role, RoleBinding};
use serde_json::{Value, json};

use super::install::Install;
use super::object::{labelled, object};
use crate::declaration::Operator;

pub(super) fn objects(operator: &Operator, install: &Install) -> Vec<Value> {
    let (name, namespace) = (operator.spec.name(), Some(install.namespace.as_str()));
    let cluster_role = cluster_role_name(&install.namespace, name);
    let binding = |kind: &str, role: &str| binding(operator, &install.namespace, kind, role);
    let rules = |mut own: Vec<Value>, more: &[PolicyRule]| {
        own.extend(more.iter().map(|rule| json!(rule)));
        json!({"rules": own})
    };
    let for_caches = Vec::from_iter(operator.caches.iter().map(|cache| cache.rbac.clone()));
    let roles = vec![
        object::<ServiceAccount>(operator, name, namespace, json!({})),
        object::<Role>(
            operator,
            name,
            namespace,
            rules(namespace_rules(&operator.spec, &[name]), &install.namespace_rules),
        ),
        object::<RoleBinding>(operator, name, namespace, binding("Role", name)),
        object::<ClusterRole>(
            operator,
            &cluster_role,
            None,
            rules(
                [cluster_rules(&spec_for(operator, install)), for_caches].concat(),
                &install.cluster_rules,
            ),
        ),
        object::<ClusterRoleBinding>(
            operator,
            &cluster_role,
            None,
            binding("ClusterRole", &cluster_role),
        ),
    ];
    // The policy comes first, so that the account never has the right without it.
    [restraint(operator, install), roles, for_steering(operator, install)].concat()
}

/// Rules at run time need the right to patch the configurations, whoever writes the bundles.
fn spec_for(operator: &Operator, install: &Install) -> Spec {
    let is_narrowed = operator.admissions.iter().any(|it| !it.hook.sources.is_empty());
    operator.spec.clone().writing_rules(is_narrowed || !install.phased_in.is_empty())
}

fn for_steering(operator: &Operator, install: &Install) -> Vec<Value> {
    if !install.steers {
        return Vec::new();
    }
    let (name, namespace) = (operator.spec.name(), install.namespace.as_str());
    let mut own_rules = install.namespace_rules.iter().chain(&install.cluster_rules);
    let steerers = Steerers {
        name,
        namespace,
        accounts: &[name],
        may_patch_pods: own_rules.any(|rule| allows_on_pods(&json!(rule), "patch", "status")),
    };
    let (role, rules) = (format!("{name}-steer"), steering::rules(&operator.spec));
    let binding = binding(operator, namespace, "Role", &role);
    let mut objects = labelled(operator, steerers.policy(&operator.spec));
    objects.push(object::<Role>(operator, &role, Some(namespace), json!({"rules": rules})));
    objects.push(object::<RoleBinding>(operator, &role, Some(namespace), binding));
    objects
}

fn restraint(operator: &Operator, install: &Install) -> Vec<Value> {
    let name = operator.spec.name();
    let restraint =
        Restraint { name, namespace: &install.namespace, accounts: &[name], is_library: true };
    let objects = restraint.objects(&spec_for(operator, install), |target| {
        install.cluster_rules.iter().any(|rule| allows_writing(&json!(rule), target))
    });
    labelled(operator, objects)
}

/// The body of a binding that gives the operator's account the `role` of this `kind`.
pub(super) fn binding(operator: &Operator, namespace: &str, kind: &str, role: &str) -> Value {
    json!({
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": kind, "name": role},
        "subjects": [{"kind": "ServiceAccount", "name": operator.spec.name(), "namespace": namespace}],
    })
}
