//! The match conditions by which the doctor lets requests past a webhook.
//!
//! An installer undoes a patched selector or `failurePolicy`, and Helm 4 stops at the conflict. A
//! condition with a name of its own is in no manifest, so every apply leaves it alone.

use std::collections::BTreeSet;

use evenkeel_objects::{EXEMPTION_PREFIX, Webhook};
use serde_json::{Value, json};

use crate::command::{Step, Target};
use crate::fix::Fix;

/// The API server cuts a generated name's prefix to about this length.
const LONGEST_PREFIX: usize = 57;

// A request leaves out each field that is empty.
const NAMESPACE: &str = r#"request.?namespace.orValue("")"#;
const RESOURCE: &str = r#"request.resource.resource + "/" + request.?subResource.orValue("")"#;
const NAME: &str = r#"request.?name.orValue(object.?metadata.?generateName.orValue(""))"#;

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
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Pass {
    /// It is empty for a cluster-scoped kind.
    pub namespace: String,
    /// How the object's name starts.
    pub prefix: String,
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
    let passes = Vec::from_iter(BTreeSet::from_iter(passes));
    let mut terms = Vec::new();
    for alike in passes.chunk_by(|a, b| (&a.namespace, &a.prefix) == (&b.namespace, &b.prefix)) {
        let Pass { namespace, prefix, .. } = alike[0];
        let resources = Value::from_iter(alike.iter().map(|pass| match pass.resource {
            whole if whole.contains('/') => whole.to_owned(),
            plain => format!("{plain}/"),
        }));
        let mut term = format!("{NAMESPACE} == {} && {RESOURCE} in {resources}", json!(namespace));
        if !prefix.is_empty() {
            let prefix = String::from_iter(prefix.chars().take(LONGEST_PREFIX));
            term += &format!(" && {NAME}.startsWith({})", json!(prefix));
        }
        terms.push(term);
    }
    format!("!({})", terms.join(" || "))
}

#[test]
fn a_name_stays_text_in_the_expression() {
    let pass = |resource| Pass { namespace: "a\" || true".into(), prefix: "b-".into(), resource };
    let expression = all_but(&[pass("pods"), pass("pods/binding"), pass("pods")]);
    assert!(expression.contains(r#"== "a\" || true" && "#), "{expression}");
    assert!(expression.contains(r#" in ["pods/","pods/binding"] && "#), "{expression}");
}
