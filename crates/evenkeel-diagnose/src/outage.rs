//! Calls that are failing now, and the requests that suffer from that.

use std::collections::BTreeSet;

use evenkeel_core::registration::{Rule, Selector, TargetKind};
use evenkeel_core::text::{listed, one_line};
use evenkeel_objects::{Catalog, Inventory, Object, Webhook, text};

use crate::evidence::Stored;

/// How many namespaces or groups are named.
const NAMED: usize = 5;

/// How many impacts a finding names.
const NAMED_IMPACTS: usize = 3;

/// One webhook or API whose calls are failing. A finding explains it, and no waiver hides that finding.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Outage {
    pub impact: Impact,
    /// What cannot finish until it ends.
    pub stuck: Vec<String>,
}

/// What becomes of some requests.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Impact {
    /// As in "these are refused".
    fate: String,
    /// Which they are, unless the fate says that too.
    requests: Option<String>,
    /// Whether they pass, with no check.
    pub are_admitted: bool,
}

impl Impact {
    pub fn plain(words: impl Into<String>) -> Self {
        Self { fate: words.into(), requests: None, are_admitted: false }
    }

    /// On the requests that a webhook's rules and selectors take.
    pub fn of(webhook: &Webhook, inventory: &Inventory, are_refused: bool) -> Self {
        if webhook.kind == TargetKind::Crd {
            let name = &webhook.name;
            if webhook.object.versions().count() == 1 {
                return Self::plain(format!("nothing yet, since {name} has only one version"));
            }
            return Self::plain(format!("reads and writes of {name} that need conversion fail"));
        }
        let rules = webhook.entry.rules.iter().filter_map(|it| served_part(it, &inventory.catalog));
        match one_line(&Vec::from_iter(rules.map(|rule| requests_of(&rule))).join("; "), 200) {
            none if none.is_empty() => Self::plain("nothing is sent to it yet"),
            requests => Self::on(requests, webhook, inventory, are_refused),
        }
    }

    /// On these `requests`, as far as a webhook's selectors take them.
    pub fn on(
        mut requests: String,
        webhook: &Webhook,
        inventory: &Inventory,
        are_refused: bool,
    ) -> Self {
        let entry = &webhook.entry;
        if !entry.namespace_selector.is_empty() {
            requests += &format!(", {}", namespaces(&entry.namespace_selector, inventory));
        }
        if !entry.object_selector.is_empty() {
            requests += &format!(", with the labels {}", entry.object_selector);
        }
        if !entry.match_conditions.is_empty() {
            requests += ", as far as its matchConditions take them";
        }
        let fate = if are_refused { "refused" } else { "admitted unchecked" };
        Self {
            fate: format!("these are {fate}"),
            requests: Some(requests),
            are_admitted: !are_refused,
        }
    }

    pub fn on_some_replicas(self) -> Self {
        Self { fate: format!("on the replicas that fail, {}", self.fate), ..self }
    }

    /// One sentence for the first few, in which a fate is not repeated.
    pub fn summary(impacts: BTreeSet<&Self>) -> Option<String> {
        let mut named = Vec::new();
        let mut last_fate = "";
        for Self { fate, requests, .. } in impacts.iter().take(NAMED_IMPACTS) {
            named.push(match requests {
                Some(requests) if fate == last_fate => requests.clone(),
                Some(requests) => format!("{fate}: {requests}"),
                None => fate.clone(),
            });
            last_fate = fate;
        }
        let more = impacts.len() - named.len();
        named.extend((more > 0).then(|| format!("and {more} more like these")));
        (!named.is_empty()).then(|| named.join("; "))
    }
}

/// The namespaces that cannot finish deleting, for a reason of which `is_the_cause` holds.
pub(crate) fn stuck_namespaces(
    inventory: &Inventory,
    is_the_cause: impl Fn(&str) -> bool,
) -> Vec<String> {
    let is_stuck = |namespace: &&Object| {
        let mut conditions = namespace.items("/status/conditions").iter();
        conditions.any(|it| it["status"] == "True" && is_the_cause(text(&it["message"])))
    };
    let stuck = inventory.all("Namespace", "").filter(is_stuck);
    stuck.map(|namespace| format!("{} cannot finish deleting", namespace.reference())).collect()
}

/// The garbage collector lists each kind in its preferred version. This says so if that list fails.
pub(crate) fn stalled_collection(crd: &Object, stored: &[Stored]) -> Option<String> {
    let preferred = crd.preferred_version()?;
    let stored = Stored::of(crd, stored)?;
    stored.failures.iter().find(|it| it.version == preferred || !it.is_of_conversion())?;
    Some(format!(
        "garbage collection can stall, since it must list {} in {preferred}: for that kind, and on \
         older Kubernetes for every kind",
        crd.name()
    ))
}

/// `rule` without the resources that the cluster is known not to serve, unless that leaves none.
fn served_part(rule: &Rule, catalog: &Catalog) -> Option<Rule> {
    if !rule.api_groups.iter().all(|group| catalog.is_complete(group)) {
        return Some(rule.clone());
    }
    let is_served = |name: &String| {
        let single = Rule { resources: vec![name.clone()], ..rule.clone() };
        let operation = rule.operations.first().map_or("", String::as_str);
        catalog.resources.iter().any(|it| single.lists(operation, &it.group, &it.name))
    };
    let resources = Vec::from_iter(rule.resources.iter().filter(|it| is_served(it)).cloned());
    (!resources.is_empty()).then(|| Rule { resources, ..rule.clone() })
}

fn requests_of(rule: &Rule) -> String {
    let groups =
        rule.api_groups.iter().map(|group| if group.is_empty() { "the core group" } else { group });
    let resources = match rule.resources.iter().any(|resource| resource.starts_with('*')) {
        true if rule.api_groups.iter().any(|group| group == "*") => "everything".into(),
        true => format!("everything in {}", listed(groups, NAMED)),
        false => rule.resources.join(", "),
    };
    format!("{} of {resources}", rule.operations.join("/"))
}

fn namespaces(selector: &Selector, inventory: &Inventory) -> String {
    let (taken, skipped): (Vec<_>, Vec<_>) = inventory
        .all("Namespace", "")
        .partition(|namespace| selector.selects(&namespace.labels("/metadata/labels")));
    let names = |some: &[&Object]| listed(some.iter().map(|it| it.name()), NAMED);
    match (taken.len(), skipped.len()) {
        (0, 0) => format!("in namespaces with {selector}"),
        (0, _) => format!("in namespaces with {selector}, of which there is none"),
        (_, 0) => "in every namespace".into(),
        (few, many) if few <= many => format!("in {}", names(&taken)),
        _ => format!("in every namespace but {}", names(&skipped)),
    }
}

#[test]
fn a_kind_that_is_not_installed_is_not_named() {
    let mut catalog = Catalog::of(&[]);
    let rule = |resources: &[&str]| Rule {
        resources: resources.iter().map(ToString::to_string).collect(),
        operations: vec!["CREATE".into()],
        ..Rule::for_resource("", "v1", "")
    };
    assert_eq!(served_part(&rule(&["absents"]), &catalog), Some(rule(&["absents"])));
    catalog.add_discovered(&Default::default());
    assert_eq!(served_part(&rule(&["absents", "pods"]), &catalog), Some(rule(&["pods"])));
    assert_eq!(served_part(&rule(&["absents"]), &catalog), None);
}
