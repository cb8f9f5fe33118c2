use evenkeel_core::registration::Rule as ApiRule;
use evenkeel_objects::{Catalog, Resource, Webhook};
use serde_json::json;
use strsim::damerau_levenshtein;

use super::shared::exempt::{exemption, single_resources};
use crate::fix::Consent;
use crate::outage::Impact;
use crate::rule::*;

pub(super) const RULE: Rule = Rule {
    code: Code::RuleMatchesNothing,
    topic: Topic::WhatIsSent,
    severity: Error,
    found_when: "A rule matches nothing, and is one slip from a served resource that no other rule \
        covers: its plural, version, group or scope. In a cluster, a warning if only its \
        group is served.",
    effect: "That resource goes unchecked.",
    reads: &[NAMESPACES],
    check: Check::Many(check),
};

fn check(case: &Case<'_>) -> Vec<Note> {
    let rules = single_resources(case.webhook).filter(|(_, rule)| exemption(rule).is_none());
    rules.filter_map(|(index, rule)| check_one(case, index, &rule)).map(Note::from).collect()
}

fn check_one(case: &Case<'_>, index: usize, rule: &ApiRule) -> Option<Fault> {
    let webhook = case.webhook;
    let catalog = &case.inventory.catalog;
    let is_complete = rule.api_groups.iter().all(|group| catalog.is_complete(group));
    let named = format!(
        "{} in {}",
        rule.resources[0],
        Vec::from_iter(rule.api_groups.iter().map(|group| {
            format!("{group}/{}", rule.api_versions.join(",")).trim_start_matches('/').to_owned()
        }))
        .join(", ")
    );
    // In files, the subresources are not known.
    let sought = if is_complete { &rule.resources[0] } else { plural(&rule.resources[0]) };
    let sought = ApiRule { resources: vec![sought.into()], ..rule.clone() };
    if catalog.resources.iter().any(|resource| takes(webhook, &sought, resource)) {
        return None;
    }
    let field = format!("/rules/{index}");
    let Some(meant) = meant(&sought, catalog, is_complete) else {
        let has_group = catalog.resources.iter().any(|it| rule.api_groups.contains(&it.group));
        let message = format!("it names {named}, which this cluster does not serve");
        let fix = Fix::advice("correct the rule, unless it is for a kind that is yet to come");
        return (is_complete && has_group).then(|| case.fault(&field, message, fix).rated(Warning));
    };
    // A chart often has a rule, or a whole webhook, for each version that a cluster may have.
    let is_twin = |other: &&Webhook| {
        std::ptr::eq(*other, webhook)
            || (other.object.is(&webhook.object) && is_named(&sought, meant))
    };
    let mut twins = case.inventory.webhooks.iter().filter(is_twin);
    let versions = || {
        catalog.resources.iter().filter(|it| (&it.group, &it.name) == (&meant.group, &meant.name))
    };
    if twins
        .any(|twin| twin.entry.rules.iter().any(|it| versions().any(|each| takes(twin, it, each))))
    {
        return None;
    }
    let name = if rule.resources[0] == "*" { "*" } else { &meant.name };
    let fitting = ApiRule {
        operations: rule.operations.clone(),
        ..ApiRule::for_resource(&meant.group, &meant.version, name)
    };
    let served = format!("{} in {}", name.replace('*', "all resources"), meant.api_version());
    let (flaw, advice) = if takes(webhook, &ApiRule { scope: None, ..sought.clone() }, meant) {
        (
            format!(" with scope {}", rule.scope.as_deref().unwrap_or_default()),
            "take the scope out".into(),
        )
    } else {
        (String::new(), format!("name {served}, once the handler can read those"))
    };
    let message = format!(
        "it names {named}{flaw}, which matches nothing, so {served} are admitted unchecked"
    );
    let mut fix = correcting(Fix::advice(advice), webhook, index, &fitting);
    // A whole group at once may take in what the cluster itself depends on.
    fix.consent = (name == "*").then_some(Consent::LastResort);
    let requests = format!("{} of {served}", rule.operations.join("/"));
    let impact = case.is_live().then(|| Impact::on(requests, webhook, case.inventory, false));
    Some(case.fault(&field, message, fix).leaving_unchecked(impact))
}

/// Unless the policy is `Exact`, the API server converts a request even to a version that is not
/// served.
fn takes(webhook: &Webhook, rule: &ApiRule, resource: &Resource) -> bool {
    let is_exact = webhook.entry.match_policy.as_deref() == Some("Exact");
    is_named(rule, resource) && resource.is_within(rule) && (resource.is_served || !is_exact)
}

fn is_named(rule: &ApiRule, resource: &Resource) -> bool {
    rule.operations.first().is_some_and(|any| rule.lists(any, &resource.group, &resource.name))
}

fn plural(resource: &str) -> &str {
    resource.split('/').next().unwrap_or_default()
}

/// The served resource that `rule` is one slip away from.
fn meant<'a>(rule: &ApiRule, catalog: &'a Catalog, is_complete: bool) -> Option<&'a Resource> {
    let (name, groups) = (rule.resources[0].trim_end_matches("/*"), &rule.api_groups);
    let served = || catalog.resources.iter().filter(|resource| resource.is_served);
    let in_group = || served().filter(|resource| groups.contains(&resource.group));
    if name.contains('*') {
        let has_version =
            in_group().any(|it| it.is_within(&ApiRule { scope: None, ..rule.clone() }));
        return in_group().next().filter(|_| is_complete && name == "*" && !has_version);
    }
    let is_misspelt = |resource: &&Resource| {
        let (name, kind) = (name.to_lowercase(), resource.kind.to_lowercase());
        let is_by_kind = !resource.name.contains('/') && [kind.clone(), kind + "s"].contains(&name);
        is_by_kind || damerau_levenshtein(&name, &resource.name) <= 1
    };
    // A name with dots is more likely that of a project which is not installed.
    let is_in_another_group = |resource: &&Resource| {
        resource.name == name
            && groups.iter().all(|group| {
                (!group.contains('.') && group != "*")
                    || damerau_levenshtein(group, &resource.group) <= 1
                    || resource.group.strip_suffix(".k8s.io") == Some(group)
            })
    };
    let anywhere = served().filter(|_| is_complete && groups.iter().any(|group| group == "*"));
    (served().find(|resource| {
        is_named(rule, resource) && (is_complete || groups.contains(&resource.group))
    }))
    .or_else(|| in_group().chain(anywhere).find(is_misspelt))
    .or_else(|| served().find(is_in_another_group))
}

/// Puts `fitting` in place of the rule at `index`, or beside it if that has other resources too.
fn correcting(fix: Fix, webhook: &Webhook, index: usize, fitting: &ApiRule) -> Fix {
    if webhook.entry.rules[index].resources.len() > 1 {
        return fix.adding_rule(webhook, fitting);
    }
    let fitting = json!(fitting);
    ["apiGroups", "apiVersions", "resources", "scope"].into_iter().fold(fix, |fix, field| {
        fix.setting_on(webhook, &format!("/rules/{index}/{field}"), fitting[field].clone())
    })
}
