//! Which writes a webhook, a policy or a binding takes, and why it passes over the others.

use evenkeel_core::registration::{Entry, MatchCondition, Rule, Selector};
use evenkeel_objects::{ApiRequest, Match};
use evenkeel_versions::{Evaluation, evaluate};
use serde::Deserialize;
use serde_json::Value;

/// A policy's `matchConstraints`, a binding's `matchResources`, or the same fields of a webhook.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Scope {
    pub resource_rules: Vec<NamedRule>,
    pub exclude_resource_rules: Vec<NamedRule>,
    pub namespace_selector: Selector,
    pub object_selector: Selector,
    pub match_policy: String,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct NamedRule {
    #[serde(flatten)]
    pub rule: Rule,
    resource_names: Vec<String>,
}

/// Whether a write is taken. Each text is a reason for the user.
#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Taken {
    Yes,
    /// Once it has been converted to this version.
    As(String),
    No(String),
    Undecided(String),
    /// A match condition ends in an error, so the failure policy decides.
    Broken(String),
}

impl Scope {
    pub fn of(entry: &Entry) -> Self {
        let unnamed = |rule: &Rule| NamedRule { rule: rule.clone(), resource_names: Vec::new() };
        Self {
            resource_rules: entry.rules.iter().map(unnamed).collect(),
            exclude_resource_rules: Vec::new(),
            namespace_selector: entry.namespace_selector.clone(),
            object_selector: entry.object_selector.clone(),
            match_policy: entry.match_policy.clone().unwrap_or_default(),
        }
    }

    /// A binding with no rules takes all that its policy does.
    pub fn or_any_resource(mut self) -> Self {
        if self.resource_rules.is_empty() {
            let rule = Rule { operations: vec!["*".into()], ..Rule::for_resource("*", "*", "*") };
            self.resource_rules.push(NamedRule { rule, resource_names: Vec::new() });
        }
        self
    }

    /// Whether it takes `call`, on the object `name` of a kind that has these `versions`.
    pub fn takes(&self, call: &ApiRequest<'_>, name: &str, versions: &[String]) -> Taken {
        let ApiRequest { operation, resource, namespace, .. } = call;
        let Some(version) = self.version_in(&self.resource_rules, call, name, versions) else {
            return Taken::No(format!("no rule covers {operation} of {resource}"));
        };
        if self.version_in(&self.exclude_resource_rules, call, name, versions).is_some() {
            return Taken::No(format!("a rule excludes {operation} of {resource}"));
        }
        if !call.has_an_object_in(&self.object_selector) {
            return Taken::No(format!("its objectSelector wants {}", self.object_selector));
        }
        match call.has_its_namespace_in(&self.namespace_selector) {
            Match::No => Taken::No(format!(
                "its namespaceSelector wants {}, which {namespace} does not meet",
                self.namespace_selector
            )),
            Match::Depends(label) => {
                Taken::Undecided(format!("it turns on {label}, which could not be read"))
            }
            Match::Yes if version == call.version => Taken::Yes,
            Match::Yes => Taken::As(version.into()),
        }
    }

    /// The version in which one of `rules` covers `call`, which is its own if possible.
    fn version_in<'a>(
        &self,
        rules: &[NamedRule],
        call: &ApiRequest<'a>,
        name: &str,
        versions: &'a [String],
    ) -> Option<&'a str> {
        let others = versions.iter().map(String::as_str).filter(|_| self.match_policy != "Exact");
        [call.version].into_iter().chain(others).find(|version| {
            let call = ApiRequest { version, ..call.clone() };
            rules.iter().any(|NamedRule { rule, resource_names }| {
                let is_named = resource_names.iter().any(|it| it == name);
                call.is_covered_by(rule) && (is_named || resource_names.is_empty())
            })
        })
    }
}

/// As in the API server, one condition that is false decides, whatever the others come to.
pub(crate) fn meets(conditions: &[MatchCondition], request: &Value) -> Taken {
    let mut taken = Taken::Yes;
    for MatchCondition { name, expression } in conditions {
        match evaluate(expression, request) {
            Evaluation::Is(true) => {}
            Evaluation::Is(false) => {
                return Taken::No(format!("its match condition {name} is false"));
            }
            Evaluation::Lacks(key) if taken == Taken::Yes => {
                taken = Taken::Broken(format!("its match condition {name} finds no key {key}"));
            }
            Evaluation::Lacks(_) => {}
            Evaluation::Unknown => {
                let why = format!("only the API server can evaluate its match condition {name}");
                taken = Taken::Undecided(why);
            }
        }
    }
    taken
}

#[test]
fn a_false_condition_outranks_one_that_is_broken_or_unknown() {
    let request = serde_json::json!({"object": {"metadata": {}}});
    let meet = |expressions: &[&str]| {
        let named = |it: &&str| MatchCondition { name: "c".into(), expression: it.to_string() };
        meets(&Vec::from_iter(expressions.iter().map(named)), &request)
    };
    let (broken, unknown) = ("object.spec.a == 1", "authorizer.path('/').check('get').allowed()");
    assert!(matches!(meet(&[broken, unknown, "false"]), Taken::No(_)));
    assert!(matches!(meet(&[unknown, broken]), Taken::Undecided(_)));
    assert!(matches!(meet(&["true", broken]), Taken::Broken(_)));
    assert_eq!(meet(&["object.metadata.?labels.a.orValue('') == ''"]), Taken::Yes);
}
