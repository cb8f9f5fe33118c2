//! Who is asked, or allowed, to write a `caBundle`.

use evenkeel_core::install::rbac::allows_on_pods;
use evenkeel_core::registration::{Selector, TargetKind};
use serde_json::Value;

use crate::inventory::Inventory;
use crate::object::{Object, items};

/// The annotations by which an injector is asked to write the bundle.
pub const INJECTOR_ANNOTATIONS: [&str; 4] = [
    "cert-manager.io/inject-ca-from",
    "cert-manager.io/inject-ca-from-secret",
    "cert-manager.io/inject-apiserver-ca",
    "service.beta.openshift.io/inject-cabundle",
];

const WRITING: [&str; 3] = ["update", "patch", "*"];

/// The annotation with which `target` asks for an injector.
pub fn injector_annotation(target: &Object) -> Option<&'static str> {
    let asks = |key: &&str| target.annotation(key).is_some_and(|value| value != "false");
    INJECTOR_ANNOTATIONS.into_iter().find(asks)
}

impl Inventory {
    /// Whether a ServiceAccount of this name, in `namespace` or else in any, is meant to write
    /// `target`.
    pub fn may_write(&self, account: &str, namespace: Option<&str>, target: &Object) -> bool {
        self.has_cluster_rule(account, namespace, |rule| allows_writing(rule, target))
    }

    /// Whether anything here is allowed to write `target`, or may be by a role that is not here.
    pub(crate) fn has_writer_of(&self, target: &Object) -> bool {
        let allows = |rule: &Value| {
            allows_writing(rule, target)
                || (lists(rule, "resources", &["*"])
                    && lists(rule, "apiGroups", &["*", target.group()])
                    && lists(rule, "verbs", &WRITING))
        };
        let is_admin = |binding: &Object| binding.text("/roleRef/name") == "cluster-admin";
        self.everywhere("ClusterRole").flat_map(|role| role.items("/rules")).any(allows)
            || self.everywhere("ClusterRoleBinding").any(is_admin)
    }

    /// Whether a ServiceAccount of this name is meant to make webhook configurations.
    pub fn may_register(&self, account: &str) -> bool {
        self.has_cluster_rule(account, None, allows_registering)
    }

    /// Whether a ServiceAccount may `verb` that subresource of every pod in its `namespace`.
    pub(crate) fn may_on_pods(
        &self,
        account: &str,
        namespace: &str,
        verb: &str,
        subresource: &str,
    ) -> bool {
        let allows = |rule: &Value| allows_on_pods(rule, verb, subresource);
        let binds = |binding: &&Object| {
            binding.items("/subjects").iter().any(|subject| {
                let home = subject["namespace"].as_str().unwrap_or(namespace);
                subject["kind"] == "ServiceAccount"
                    && subject["name"] == account
                    && home == namespace
            })
        };
        let grants = |binding: &Object| {
            let mut roles = self.all(binding.text("/roleRef/kind"), namespace);
            let role = roles.find(|role| role.name() == binding.text("/roleRef/name"));
            role.is_some_and(|role| role.items("/rules").iter().any(allows))
        };
        self.all("RoleBinding", namespace).filter(binds).any(grants)
            || self.has_cluster_rule(account, Some(namespace), allows)
    }

    fn has_cluster_rule(
        &self,
        account: &str,
        namespace: Option<&str>,
        is_sought: impl Fn(&Value) -> bool,
    ) -> bool {
        let is_it = |subject: &Value| {
            subject["kind"] == "ServiceAccount"
                && subject["name"] == account
                && namespace.is_none_or(|namespace| subject["namespace"] == namespace)
        };
        let binds = |binding: &&Object| binding.items("/subjects").iter().any(is_it);
        self.everywhere("ClusterRoleBinding").filter(binds).any(|binding| {
            let is_bound = |role: &&Object| role.name() == binding.text("/roleRef/name");
            let bound = Vec::from_iter(self.everywhere("ClusterRole").filter(is_bound));
            let is_gathered = |role: &&Object| {
                let mut selectors =
                    bound.iter().flat_map(|it| it.items("/aggregationRule/clusterRoleSelectors"));
                selectors.any(|it| Selector::in_json_selects(it, &role.labels("/metadata/labels")))
            };
            let roles = self.everywhere("ClusterRole").filter(is_gathered).chain(bound.clone());
            roles.flat_map(|role| role.items("/rules")).any(&is_sought)
        })
    }
}

/// A wildcard is no sign of intent, so only a rule that names the resource counts.
fn allows_writing(rule: &Value, target: &Object) -> bool {
    lists(rule, "resources", &[&format!("{}s", target.kind().to_lowercase())])
        && lists(rule, "verbs", &WRITING)
        && (items(&rule["resourceNames"]).is_empty()
            || lists(rule, "resourceNames", &[target.name()]))
}

fn allows_registering(rule: &Value) -> bool {
    let resources = [TargetKind::Mutating, TargetKind::Validating].map(|kind| kind.row().resource);
    lists(rule, "resources", &resources) && lists(rule, "verbs", &["create", "*"])
}

fn lists(rule: &Value, field: &str, any: &[&str]) -> bool {
    items(&rule[field]).iter().filter_map(Value::as_str).any(|listed| any.contains(&listed))
}
