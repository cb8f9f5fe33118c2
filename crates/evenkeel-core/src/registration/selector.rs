//! Label selectors.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// Labels, by key.
pub type Labels = BTreeMap<String, String>;

/// A label selector. An empty one selects everything.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Selector {
    #[serde(skip_serializing_if = "Labels::is_empty")]
    match_labels: Labels,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    match_expressions: Vec<Requirement>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Requirement {
    key: String,
    operator: Operator,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    values: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
}

impl Selector {
    /// Whether the selector in `value` selects `labels`. One that is absent or invalid does not.
    pub fn in_json_selects(value: &Value, labels: &Labels) -> bool {
        Self::deserialize(value).is_ok_and(|selector| selector.selects(labels))
    }

    /// Leaves out whatever has one of these `values` under `key`.
    pub fn exclude(&mut self, key: &str, values: Vec<String>) {
        self.match_expressions.push(Requirement {
            key: key.into(),
            operator: Operator::NotIn,
            values,
        });
    }

    /// Whether it has no terms.
    pub fn is_empty(&self) -> bool {
        self.match_labels.is_empty() && self.match_expressions.is_empty()
    }

    /// Whether every term holds.
    pub fn selects(&self, labels: &Labels) -> bool {
        self.terms(labels).all(|(_, holds)| holds)
    }

    /// A key whose terms no label can meet all at once, so that it selects nothing.
    pub fn contradiction(&self) -> Option<&str> {
        let of_terms = self.match_expressions.iter().map(|term| &term.key);
        let mut keys = self.match_labels.keys().chain(of_terms);
        keys.find(|key| !self.can_meet_the_terms_on(key)).map(String::as_str)
    }

    fn can_meet_the_terms_on(&self, key: &str) -> bool {
        let meets = |labels: Labels| self.terms(&labels).all(|(on, holds)| holds || on != key);
        let listed = self.match_expressions.iter().flat_map(|term| &term.values);
        // No label can have this value, so it stands for all that no term names.
        let unnamed = &String::from("?");
        let mut values = self.match_labels.values().chain(listed).chain([unnamed]);
        meets(Labels::new()) || values.any(|value| meets([(key.into(), value.clone())].into()))
    }

    /// The fewest labels that it selects, unless its terms contradict each other.
    pub fn example(&self) -> Labels {
        let mut labels = self.match_labels.clone();
        for term in self.match_expressions.iter().filter(|it| matches!(it.operator, Operator::In)) {
            let fits = |value: &&String| {
                let alone = Labels::from([(term.key.clone(), (*value).clone())]);
                self.terms(&alone).all(|(key, holds)| holds || key != term.key)
            };
            labels.extend(term.values.iter().find(fits).map(|it| (term.key.clone(), it.clone())));
        }
        for term in &self.match_expressions {
            if matches!(term.operator, Operator::Exists) {
                labels.entry(term.key.clone()).or_insert("true".into());
            }
        }
        labels
    }

    /// Each term's key, and whether it holds.
    pub fn terms<'a>(&'a self, labels: &'a Labels) -> impl Iterator<Item = (&'a str, bool)> {
        let equal = self
            .match_labels
            .iter()
            .map(|(key, value)| (key.as_str(), labels.get(key) == Some(value)));
        equal.chain(self.match_expressions.iter().map(|term| {
            let value = labels.get(&term.key);
            let listed = value.is_some_and(|value| term.values.contains(value));
            let holds = match term.operator {
                Operator::In => listed,
                Operator::NotIn => !listed,
                Operator::Exists => value.is_some(),
                Operator::DoesNotExist => value.is_none(),
            };
            (term.key.as_str(), holds)
        }))
    }
}

/// As kubectl takes it after `--selector`.
impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let equal = self.match_labels.iter().map(|(key, value)| format!("{key}={value}"));
        let others =
            self.match_expressions.iter().map(
                |Requirement { key, operator, values }| match operator {
                    Operator::In => format!("{key} in ({})", values.join(",")),
                    Operator::NotIn => format!("{key} notin ({})", values.join(",")),
                    Operator::Exists => key.clone(),
                    Operator::DoesNotExist => format!("!{key}"),
                },
            );
        f.write_str(&Vec::from_iter(equal.chain(others)).join(","))
    }
}

impl From<Labels> for Selector {
    fn from(match_labels: Labels) -> Self {
        Self { match_labels, match_expressions: Vec::new() }
    }
}
