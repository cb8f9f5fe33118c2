//! Roles and their bindings, and what they let a ServiceAccount do.

use std::collections::BTreeMap;
use std::sync::Arc;

use evenkeel_core::install::rbac::allows_on_pods;
use evenkeel_core::registration::{Selector, TargetKind};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::object::{BadInput, Object, text, with_nulls};

const WRITING: [&str; 3] = ["update", "patch", "*"];

/// The roles and bindings of an inventory.
#[derive(Debug, Clone, Default)]
pub struct Rbac {
    /// Roles and ClusterRoles, by name.
    roles: BTreeMap<String, Vec<Role>>,
    /// The ClusterRoles, by the key and the value of each of their labels.
    by_label: BTreeMap<(String, String), Vec<Arc<Role>>>,
    /// By the name of each ServiceAccount among their subjects.
    bindings: BTreeMap<String, Vec<Binding>>,
    /// The rules of ClusterRoles that may write a webhook configuration or a CRD.
    writing_rules: Vec<PolicyRule>,
    binds_an_admin: bool,
}

/// A Role or a ClusterRole.
#[derive(Debug, Clone)]
#[expect(missing_docs, reason = "named as in Kubernetes")]
pub struct Role {
    pub object: Arc<Object>,
    pub rules: Vec<PolicyRule>,
}

/// One rule of a role.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[expect(missing_docs, reason = "named as in Kubernetes")]
pub struct PolicyRule {
    #[serde(deserialize_with = "with_nulls")]
    pub api_groups: Vec<String>,
    #[serde(deserialize_with = "with_nulls")]
    pub resources: Vec<String>,
    #[serde(deserialize_with = "with_nulls")]
    pub resource_names: Vec<String>,
    #[serde(deserialize_with = "with_nulls")]
    pub verbs: Vec<String>,
}

/// A RoleBinding or a ClusterRoleBinding, as it concerns one ServiceAccount.
#[derive(Debug, Clone)]
pub struct Binding {
    /// The object.
    pub object: Arc<Object>,
    /// The account's namespace, or else the binding's own. It is empty if the binding names neither.
    pub account_namespace: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Subject<'a> {
    kind: &'a str,
    name: &'a str,
    namespace: &'a str,
}

impl Rbac {
    /// Takes in `object`, if it is a role or a binding.
    pub(crate) fn add(&mut self, object: &Arc<Object>) {
        match object.kind() {
            "Role" | "ClusterRole" => {
                let rules =
                    object.items("/rules").iter().flat_map(PolicyRule::deserialize).collect();
                let role = Role { object: object.clone(), rules };
                let writing = role
                    .rules
                    .iter()
                    .filter(|rule| role.is_cluster_wide() && rule.writes_targets());
                self.writing_rules.extend(writing.cloned());
                if role.is_cluster_wide() {
                    let shared = Arc::new(role.clone());
                    for label in object.labels("/metadata/labels") {
                        self.by_label.entry(label).or_default().push(shared.clone());
                    }
                }
                self.roles.entry(object.name().into()).or_default().push(role);
            }
            "RoleBinding" | "ClusterRoleBinding" => {
                self.binds_an_admin |= object.kind() == "ClusterRoleBinding"
                    && object.text("/roleRef/name") == "cluster-admin";
                let subjects = object.items("/subjects").iter().flat_map(Subject::deserialize);
                for account in subjects.filter(|it| it.kind == "ServiceAccount") {
                    let binding = Binding {
                        object: object.clone(),
                        account_namespace: match account.namespace {
                            "" => object.namespace().into(),
                            named => named.into(),
                        },
                    };
                    self.bindings.entry(account.name.into()).or_default().push(binding);
                }
            }
            _ => {}
        }
    }

    /// Fails on a field of the wrong type in a role of this account's. Elsewhere such a rule is left out.
    pub(crate) fn check_types_for(&self, account: &str) -> Result<(), BadInput> {
        let mut roles = self.bindings_of(account).iter().flat_map(|it| self.bound_by(&it.object));
        roles.try_for_each(|role| role.object.parse::<Vec<PolicyRule>>("/rules").map(drop))
    }

    /// The Roles with this name in `namespace`, or that name none.
    pub fn roles(&self, namespace: &str, name: &str) -> impl Iterator<Item = &Role> {
        self.named(name)
            .filter(move |role| !role.is_cluster_wide() && is_in(&role.object, namespace))
    }

    /// The bindings of every ServiceAccount with this name.
    pub fn bindings_of(&self, account: &str) -> &[Binding] {
        self.bindings.get(account).map_or(&[], Vec::as_slice)
    }

    /// Whether a ServiceAccount of this name, in `namespace` or else in any, is meant to write `target`.
    pub fn may_write(&self, account: &str, namespace: Option<&str>, target: &Object) -> bool {
        self.cluster_rules(account, namespace).any(|rule| rule.is_for_writing(target))
    }

    /// Whether anything here is allowed to write `target`, or may be by a role that is not here.
    pub fn has_writer_of(&self, target: &Object) -> bool {
        let by_wildcard = |rule: &PolicyRule| {
            lists(&rule.resources, &["*"]) && lists(&rule.api_groups, &["*", target.group()])
        };
        self.binds_an_admin
            || self
                .writing_rules
                .iter()
                .any(|rule| rule.is_for_writing(target) || by_wildcard(rule))
    }

    /// Whether a ServiceAccount of this name is meant to make webhook configurations.
    pub fn may_register(&self, account: &str) -> bool {
        let resources = [TargetKind::Mutating, TargetKind::Validating].map(|it| it.row().resource);
        let mut rules = self.cluster_rules(account, None);
        rules.any(|rule| lists(&rule.resources, &resources) && lists(&rule.verbs, &["create", "*"]))
    }

    /// Whether a ServiceAccount of this name is meant to hold a Lease, in any namespace.
    pub fn may_lead(&self, account: &str) -> bool {
        self.bindings_of(account).iter().flat_map(|binding| self.rules_of(binding)).any(|rule| {
            lists(&rule.resources, &["leases"]) && lists(&rule.verbs, &["update", "patch", "*"])
        })
    }

    /// Whether a ServiceAccount may `verb` that subresource of every pod in its `namespace`.
    pub fn may_on_pods(
        &self,
        account: &str,
        namespace: &str,
        verb: &str,
        subresource: &str,
    ) -> bool {
        let local = self.bindings_of(account).iter().filter(|binding| {
            binding.object.kind() == "RoleBinding"
                && is_in(&binding.object, namespace)
                && ["", namespace].contains(&binding.account_namespace.as_str())
        });
        let roles = local.flat_map(|binding| self.bound_by(&binding.object));
        let roles = roles.filter(|role| role.is_cluster_wide() || is_in(&role.object, namespace));
        let mut rules =
            roles.flat_map(|role| &role.rules).chain(self.cluster_rules(account, Some(namespace)));
        rules.any(|rule| allows_on_pods(&json!(rule), verb, subresource))
    }

    /// The rules that ClusterRoleBindings give an account, with those of aggregated roles.
    pub fn cluster_rules(
        &self,
        account: &str,
        namespace: Option<&str>,
    ) -> impl Iterator<Item = &PolicyRule> {
        let bindings = self.bindings_of(account).iter().filter(move |binding| {
            binding.object.kind() == "ClusterRoleBinding"
                && namespace.is_none_or(|namespace| binding.account_namespace == namespace)
        });
        bindings.flat_map(|binding| self.rules_of(binding))
    }

    fn rules_of<'a>(&'a self, binding: &'a Binding) -> impl Iterator<Item = &'a PolicyRule> {
        let bound = self.bound_by(&binding.object);
        bound.flat_map(|role| self.gathered_by(role).chain([role])).flat_map(|role| &role.rules)
    }

    fn bound_by<'a>(&'a self, binding: &'a Object) -> impl Iterator<Item = &'a Role> {
        let is_cluster_wide = binding.text("/roleRef/kind") != "Role";
        let roles = self.named(binding.text("/roleRef/name"));
        roles.filter(move |role| role.is_cluster_wide() == is_cluster_wide)
    }

    fn gathered_by<'a>(&'a self, role: &'a Role) -> impl Iterator<Item = &'a Role> {
        role.object.items("/aggregationRule/clusterRoleSelectors").iter().flat_map(|selector| {
            self.candidates_for(selector).into_iter().filter(|other| {
                other.is_cluster_wide()
                    && Selector::in_json_selects(selector, &other.object.labels("/metadata/labels"))
            })
        })
    }

    /// Every role that `selector` selects, and perhaps others.
    fn candidates_for(&self, selector: &Value) -> Vec<&Role> {
        let required = selector["matchLabels"].as_object().into_iter().flatten();
        let lists =
            required.map(|(key, value)| self.by_label.get(&(key.clone(), text(value).into())));
        match lists.min_by_key(|list| list.map_or(0, Vec::len)) {
            Some(shortest) => shortest.into_iter().flatten().map(Arc::as_ref).collect(),
            None => self.roles.values().flatten().collect(),
        }
    }

    fn named<'a>(&'a self, name: &str) -> impl Iterator<Item = &'a Role> + use<'a> {
        self.roles.get(name).into_iter().flatten()
    }
}

impl Role {
    fn is_cluster_wide(&self) -> bool {
        self.object.kind() == "ClusterRole"
    }
}

impl PolicyRule {
    /// Whether it may write a webhook configuration or a CRD.
    pub fn writes_targets(&self) -> bool {
        let mut resources =
            TargetKind::with_webhooks().map(|kind| kind.row().resource).chain(["*"]);
        lists(&self.verbs, &WRITING) && resources.any(|it| lists(&self.resources, &[it]))
    }

    /// A wildcard is no sign of intent, so only a rule that names the resource counts.
    fn is_for_writing(&self, target: &Object) -> bool {
        lists(&self.resources, &[&format!("{}s", target.kind().to_lowercase())])
            && lists(&self.verbs, &WRITING)
            && (self.resource_names.is_empty() || lists(&self.resource_names, &[target.name()]))
    }
}

fn is_in(object: &Object, namespace: &str) -> bool {
    ["", namespace].contains(&object.namespace())
}

fn lists(list: &[String], any: &[&str]) -> bool {
    list.iter().any(|listed| any.contains(&listed.as_str()))
}
