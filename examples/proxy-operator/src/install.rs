//! What the operator needs in the cluster, on top of what its webhook does.

use evenkeel::Install;
use evenkeel::k8s_openapi::api::rbac::v1::PolicyRule;

use crate::injector::CONFIG_MAP;
use crate::leader::LEASE;

/// Two replicas of `image` in `namespace`, which hand out `proxy`.
pub fn install(namespace: &str, image: &str, proxy: &str) -> Install {
    Install::in_cluster(namespace, image)
        .args(["run", "--proxy", proxy])
        .label("app.kubernetes.io/part-of", "egress")
        .service_port(443)
        .cluster_rule(rule("", "namespaces", None, &["list", "watch"]))
        .cluster_rule(rule("", "configmaps", Some(CONFIG_MAP), &["get", "create", "patch"]))
        .namespace_rule(rule("coordination.k8s.io", "leases", None, &["create"]))
        .namespace_rule(rule("coordination.k8s.io", "leases", Some(LEASE), &["get", "patch"]))
}

fn rule(group: &str, resource: &str, name: Option<&str>, verbs: &[&str]) -> PolicyRule {
    PolicyRule {
        api_groups: Some(vec![group.into()]),
        resources: Some(vec![resource.into()]),
        resource_names: name.map(|name| vec![name.into()]),
        verbs: verbs.iter().map(|&verb| verb.into()).collect(),
        ..PolicyRule::default()
    }
}
