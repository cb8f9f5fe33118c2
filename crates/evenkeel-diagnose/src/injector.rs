//! Who is asked, or allowed, to write a `caBundle`.

use evenkeel_core::registration::Selector;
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

/// The annotation with which `target` asks for an injector.
pub fn injector_annotation(target: &Object) -> Option<&'static str> {
    let asks = |key: &&str| {
        target.at("/metadata/annotations")[key].as_str().is_some_and(|value| value != "false")
    };
    INJECTOR_ANNOTATIONS.into_iter().find(asks)
}

impl Inventory {
    /// Whether a ServiceAccount of this name is meant to write `target`.
    pub fn may_write(&self, account: &str, target: &Object) -> bool {
        let is_it = |s: &Value| s["kind"] == "ServiceAccount" && s["name"] == account;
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
            roles.flat_map(|role| role.items("/rules")).any(|rule| allows_writing(rule, target))
        })
    }
}

/// A wildcard is no sign of intent, so only a rule that names the resource counts.
fn allows_writing(rule: &Value, target: &Object) -> bool {
    let lists = |field: &str, word: &str| items(&rule[field]).iter().any(|listed| listed == word);
    lists("resources", &format!("{}s", target.kind().to_lowercase()))
        && ["update", "patch", "*"].iter().any(|verb| lists("verbs", verb))
        && (items(&rule["resourceNames"]).is_empty() || lists("resourceNames", target.name()))
}
