//! The match conditions by which the doctor lets requests past a webhook.
//!
//! An installer undoes a patched selector or `failurePolicy`, and Helm 4 stops at the conflict. A
//! condition with a name of its own is in no manifest, so every apply leaves it alone.

use std::collections::{BTreeMap, BTreeSet};

use evenkeel_objects::{EXEMPTION_PREFIX, Webhook};
use serde_json::{Value, json};

use crate::command::{Step, Target};
use crate::fix::Fix;

/// The API server cuts a generated name's prefix to about this length.
const LONGEST_PREFIX: usize = 57;

// A request leaves out each field that is empty.
const NAMESPACE: &str = r#"request.?namespace.orValue("")"#;
const ACTION: &str = r#"request.operation + " " + request.resource.resource + "/" + request.?subResource.orValue("")"#;
const NAME: &str = r#"request.?name.orValue(object.?metadata.?generateName.orValue(""))"#;

/// Who makes a workload's pods: a controller, or a kubelet for a static pod. The cluster's admins could
/// take the whole webhook out in any case.
const BY_THE_SYSTEM: &str = r#"(request.userInfo.username == "system:kube-controller-manager" || request.userInfo.?groups.orValue([]).exists(g, g in ["system:serviceaccounts:kube-system","system:nodes","system:masters"]))"#;

/// What an exemption lets through. Each has a condition of its own.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Purpose {
    OwnPods,
    System,
    Services,
    CriticalPods,
    Ring,
    /// Every request: the last resort.
    Everything,
}

/// Some requests to let through.
#[derive(Debug, Clone)]
pub(crate) struct Pass {
    /// It is empty for a cluster-scoped kind.
    pub namespace: String,
    /// The object's name, or its start up to a hyphen. An empty one stands for any.
    pub prefix: String,
    pub operation: &'static str,
    /// With any subresource after a slash.
    pub resource: &'static str,
}

impl Purpose {
    pub fn condition_name(self) -> String {
        let name = match self {
            Self::OwnPods => "own-pods",
            Self::System => "system",
            Self::Services => "services",
            Self::CriticalPods => "critical-pods",
            Self::Ring => "other-webhooks-pods",
            Self::Everything => "everything",
        };
        format!("{EXEMPTION_PREFIX}{name}")
    }

    /// Whether `webhook` has this exemption already, or one for everything.
    pub fn is_granted_by(self, webhook: &Webhook) -> bool {
        let names = [self.condition_name(), Self::Everything.condition_name()];
        webhook.entry.match_conditions.iter().any(|condition| names.contains(&condition.name))
    }
}

impl Fix {
    /// Adds the commands that let the requests in `passes` past `webhook`, and that take that back.
    pub(crate) fn exempting(self, webhook: &Webhook, purpose: Purpose, passes: &[Pass]) -> Self {
        let name = purpose.condition_name();
        let expression =
            if purpose == Purpose::Everything { "false".into() } else { all_but(passes) };
        let grant = merging(webhook, json!({"name": name, "expression": expression}));
        self.adding(&webhook.object, grant, Some(withdrawal(webhook, &name)))
    }

    /// Adds the commands that take back the exemption at `index`, and that grant it again.
    pub(crate) fn withdrawing(self, webhook: &Webhook, index: usize) -> Self {
        let condition = &webhook.entry.match_conditions[index];
        let grant = merging(webhook, json!(condition));
        self.adding(&webhook.object, withdrawal(webhook, &condition.name), Some(grant))
    }
}

fn withdrawal(webhook: &Webhook, name: &str) -> Step {
    merging(webhook, json!({"name": name, "$patch": "delete"}))
}

fn merging(webhook: &Webhook, condition: Value) -> Step {
    let patch = json!({"webhooks": [{"name": webhook.name, "matchConditions": [condition]}]});
    Step::Merge(Target::of(&webhook.object), patch)
}

/// CEL that holds for every request but those in `passes`. A JSON string is a CEL string too.
fn all_but(passes: &[Pass]) -> String {
    let mut groups = BTreeMap::<_, BTreeSet<String>>::new();
    for Pass { namespace, prefix, operation, resource } in passes {
        let makes_a_pod = (*operation, *resource) == ("CREATE", "pods");
        let slash = if resource.contains('/') { "" } else { "/" };
        groups
            .entry((namespace, prefix, makes_a_pod))
            .or_default()
            .insert(format!("{operation} {resource}{slash}"));
    }
    let mut terms = Vec::new();
    for ((namespace, prefix, makes_a_pod), actions) in groups {
        let mut term =
            format!("{NAMESPACE} == {} && {ACTION} in {}", json!(namespace), json!(actions));
        if !prefix.is_empty() {
            let start = String::from_iter(prefix.chars().chain(['-']).take(LONGEST_PREFIX));
            term += &format!(r#" && ({NAME} + "-").startsWith({})"#, json!(start));
        }
        if makes_a_pod {
            term += &format!(" && {BY_THE_SYSTEM}");
        }
        terms.push(term);
    }
    format!("!({})", terms.join(" || "))
}

#[test]
fn a_name_stays_text_in_the_expression() {
    let pass = |resource| Pass {
        namespace: "a\" || true".into(),
        prefix: "b".into(),
        operation: "CREATE",
        resource,
    };
    let expression = all_but(&[pass("pods/binding"), pass("services"), pass("services")]);
    assert!(expression.contains(r#"== "a\" || true" && "#), "{expression}");
    assert!(
        expression.contains(r#" in ["CREATE pods/binding","CREATE services/"] && "#),
        "{expression}"
    );
}
