//! What the admission policies share.

use serde_json::{Value, json};

use crate::registration::{TargetId, TargetKind};

pub(super) const API_VERSION: &str = "admissionregistration.k8s.io/v1";

/// The objects before and after a write, in CEL. They have no type, since one policy sees several kinds.
pub(super) const OLD: &str = "variables.old";
pub(super) const NEW: &str = "variables.new";

/// A ValidatingAdmissionPolicy that restrains some ServiceAccounts, and nobody else.
pub(super) struct Validating<'a> {
    pub name: String,
    /// That of the accounts.
    pub namespace: &'a str,
    pub accounts: &'a [&'a str],
    /// The requests that it sees.
    pub constraints: Value,
    /// In CEL, whether a role that is not ours allows the request.
    pub has_the_right: String,
    pub validations: Vec<Value>,
}

impl Validating<'_> {
    /// The policy and its binding.
    pub fn objects(self) -> Vec<Value> {
        let user = |account| format!("system:serviceaccount:{}:{account}", self.namespace);
        // JSON's strings are CEL's too.
        let users = Value::from_iter(self.accounts.iter().map(user));
        let mut variables = variables();
        variables.push(named("hasTheRight", &self.has_the_right));
        let policy = json!({
            "apiVersion": API_VERSION,
            "kind": "ValidatingAdmissionPolicy",
            "metadata": {"name": self.name},
            "spec": {
                "failurePolicy": "Fail",
                "matchConstraints": self.constraints,
                "matchConditions": [named("account", &format!("request.userInfo.username in {users}"))],
                "variables": variables,
                "validations": self.validations,
            },
        });
        let binding = json!({
            "apiVersion": API_VERSION,
            "kind": "ValidatingAdmissionPolicyBinding",
            "metadata": {"name": self.name},
            "spec": {"policyName": self.name, "validationActions": ["Deny"]},
        });
        vec![policy, binding]
    }
}

/// One of a [`Validating`] policy's. It passes where another role allows the request.
pub(super) fn validation(message: &str, expression: &str) -> Value {
    json!({
        "expression": format!("{expression} ||\nvariables.hasTheRight"),
        "message": message,
        "reason": "Forbidden",
    })
}

/// The name of a policy and its binding. It cannot have the colons of a ClusterRole's.
pub(super) fn name(namespace: &str, name: &str) -> String {
    format!("{name}.{namespace}.evenkeel.dev")
}

/// Matches the updates of these `targets`, and no other request.
pub(super) fn updates_of(targets: &[&TargetId]) -> Value {
    let mut rules = Vec::new();
    for kind in TargetKind::all() {
        let of_kind = targets.iter().filter(|target| target.kind == kind);
        let names = Vec::from_iter(of_kind.map(|target| &target.name));
        // A rule with no names would match them all.
        if !names.is_empty() {
            rules.push(json!({
                "apiGroups": [kind.row().group],
                "apiVersions": ["v1"],
                "operations": ["UPDATE"],
                "resources": [kind.row().resource],
                "resourceNames": names,
            }));
        }
    }
    json!({"resourceRules": rules})
}

/// Defines [`OLD`] and [`NEW`].
pub(super) fn variables() -> Vec<Value> {
    vec![named("old", "dyn(oldObject)"), named("new", "dyn(object)")]
}

/// A variable or a match condition.
fn named(name: &str, expression: &str) -> Value {
    json!({"name": name, "expression": expression})
}

/// The conjunction of `terms`, with one on each line.
pub(super) fn all(terms: impl IntoIterator<Item = String>) -> String {
    Vec::from_iter(terms).join(" &&\n")
}

/// Whether the old and the new object are [the same](same) at `path`.
pub(super) fn same_below(path: &str, except: &[&str]) -> String {
    same(&format!("{NEW}{path}"), &format!("{OLD}{path}"), except)
}

/// Whether two maps are equal, but for the keys `except`.
pub(super) fn same(new: &str, old: &str, except: &[&str]) -> String {
    let except = Value::from(except);
    all([
        format!("{new}.all(k, k in {except} || k in {old} && {new}[k] == {old}[k])"),
        format!("{old}.all(k, k in {except} || k in {new})"),
    ])
}
