//! Whether the API server sends a request to a webhook.

use evenkeel_core::registration::{Labels, Rule, Selector};

use crate::webhook::Webhook;

/// The label that every namespace has, and that cannot be forged.
pub const NAME_LABEL: &str = "kubernetes.io/metadata.name";

/// How the names of the match conditions start that the doctor adds.
pub const EXEMPTION_PREFIX: &str = "evenkeel.dev/exempt-";

/// A request, as far as admission's rules and selectors see it.
#[derive(Debug, Clone, Default)]
pub struct ApiRequest<'a> {
    /// `CREATE`, `UPDATE`, `DELETE` or `CONNECT`.
    pub operation: &'a str,
    /// The API group, which is empty for the core one.
    pub group: &'a str,
    /// The version.
    pub version: &'a str,
    /// The resource, with any subresource after a slash.
    pub resource: &'a str,
    /// The namespace, or for a request on a Namespace its name. Empty for other cluster-scoped
    /// kinds.
    pub namespace: &'a str,
    /// That namespace's labels, where they are known.
    pub namespace_labels: Option<&'a Labels>,
    /// The labels of the new object and of the old, for each that exists and can have labels.
    pub objects: Vec<&'a Labels>,
}

/// Whether a webhook is called.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Match {
    /// It is.
    Yes,
    /// It is not.
    No,
    /// It turns on this.
    Depends(String),
}

impl Webhook {
    /// Whether the API server sends `call` here.
    pub fn matches(&self, call: &ApiRequest<'_>) -> Match {
        self.matches_given(call, !self.entry.match_conditions.is_empty())
    }

    /// Whether it would, if the doctor had exempted nothing.
    pub fn matches_without_exemptions(&self, call: &ApiRequest<'_>) -> Match {
        let mut conditions = self.entry.match_conditions.iter();
        self.matches_given(call, conditions.any(|it| !it.name.starts_with(EXEMPTION_PREFIX)))
    }

    fn matches_given(&self, call: &ApiRequest<'_>, has_conditions: bool) -> Match {
        let entry = &self.entry;
        let is_covered = entry.rules.iter().any(|rule| call.is_covered_by(rule));
        if !is_covered || !call.has_an_object_in(&entry.object_selector) {
            return Match::No;
        }
        match call.has_its_namespace_in(&entry.namespace_selector) {
            Match::Yes if has_conditions => Match::Depends("its matchConditions".into()),
            verdict => verdict,
        }
    }

    /// As [`matches`](Self::matches), for a kind that has several `versions`. Unless the policy is
    /// `Exact`, the API server converts the request to a version that a rule names.
    pub fn matches_any_version(&self, call: &ApiRequest<'_>, versions: &[&str]) -> Match {
        let others =
            versions.iter().filter(|_| self.entry.match_policy.as_deref() != Some("Exact"));
        let mut verdicts = [&call.version]
            .into_iter()
            .chain(others)
            .map(|version| self.matches(&ApiRequest { version, ..call.clone() }));
        verdicts.find(|verdict| *verdict != Match::No).unwrap_or(Match::No)
    }
}

impl ApiRequest<'_> {
    /// Whether `rule` takes it, in this very version.
    pub fn is_covered_by(&self, rule: &Rule) -> bool {
        let is_namespace =
            self.group.is_empty() && self.resource.split('/').next() == Some("namespaces");
        rule.lists(self.operation, self.group, self.resource)
            && rule.takes(self.version, !self.namespace.is_empty() && !is_namespace)
    }

    /// Whether an `objectSelector` takes it.
    pub fn has_an_object_in(&self, selector: &Selector) -> bool {
        selector.is_empty() || self.objects.iter().any(|labels| selector.selects(labels))
    }

    /// Whether a `namespaceSelector` takes it.
    pub fn has_its_namespace_in(&self, selector: &Selector) -> Match {
        if self.namespace.is_empty() {
            return Match::Yes;
        }
        let mut labels = self.namespace_labels.cloned().unwrap_or_default();
        labels.insert(NAME_LABEL.into(), self.namespace.into());
        let mut verdict = Match::Yes;
        for (key, holds) in selector.terms(&labels) {
            if self.namespace_labels.is_none() && key != NAME_LABEL {
                verdict =
                    Match::Depends(format!("the label {key} of namespace {}", self.namespace));
            } else if !holds {
                return Match::No;
            }
        }
        verdict
    }
}
