//! Rules that never get the webhook called.

use evenkeel_core::registration::{Rule, TargetKind};
use evenkeel_objects::{Catalog, Resource, Webhook};
use serde_json::json;
use strsim::damerau_levenshtein;

use super::case::Case;
use super::stakes;
use crate::finding::Code;
use crate::finding::Severity::{Error, Warning};
use crate::fix::Fix;

/// What the API server sends to no webhook, so that none can guard itself.
const CONFIGURATIONS: (&str, [&str; 6]) = (
    "admissionregistration.k8s.io",
    [
        "mutatingwebhookconfigurations",
        "validatingwebhookconfigurations",
        "mutatingadmissionpolicies",
        "mutatingadmissionpolicybindings",
        "validatingadmissionpolicies",
        "validatingadmissionpolicybindings",
    ],
);

/// The groups that hold only reviews of tokens and of access.
const REVIEW_GROUPS: [&str; 2] = ["authentication.k8s.io", "authorization.k8s.io"];

/// The minor version from which those are sent to no webhook either.
const REVIEWS_EXEMPT_FROM: u32 = 37;

pub(super) fn check(case: &mut Case<'_>) {
    let webhook = case.webhook;
    if webhook.kind != TargetKind::Crd && webhook.entry.rules.is_empty() {
        let message = "it has no rules, so whatever is applied before something fills them in is \
                       admitted unchecked";
        case.flag(
            Error,
            Code::EmptyRules,
            "",
            message,
            Fix::advice("write the rules in the manifest"),
        );
        if case.is_live() {
            case.put_at_stake(Code::EmptyRules, "nothing is sent to it".into());
        }
    }
    for (index, whole) in webhook.entry.rules.iter().enumerate() {
        for resource in &whole.resources {
            let rule = Rule { resources: vec![resource.clone()], ..whole.clone() };
            if !check_exempt(case, index, &rule) {
                check_matches(case, index, &rule);
            }
        }
    }
}

/// Says whether `rule`, which has one resource, is for an exempt one.
fn check_exempt(case: &mut Case<'_>, index: usize, rule: &Rule) -> bool {
    let (resource, field) = (&rule.resources[0], format!("/rules/{index}"));
    let names = |group: &str| rule.api_groups.iter().any(|named| named == group);
    let (group, configurations) = CONFIGURATIONS;
    if (names(group) || names("*")) && configurations.contains(&resource.as_str()) {
        let message =
            format!("the API server sends {resource} to no webhook, so they go unchecked");
        let fix = Fix::advice("guard them with RBAC, and take them out of the rule");
        case.flag(Warning, Code::ExemptRule, &field, message, fix);
        return true;
    }
    if !REVIEW_GROUPS.into_iter().any(names) || !(resource.ends_with("reviews") || resource == "*")
    {
        return false;
    }
    let minor = case.inventory.catalog.minor;
    let fix = Fix::advice("take the reviews out of the rule");
    let (since, never) = (REVIEWS_EXEMPT_FROM, "the API server sends them to no webhook");
    if case.webhook.fails_closed && minor.is_none_or(|minor| minor < since) {
        let message = format!(
            "it fails closed on reviews of tokens or access, so while it is down the kubelet and \
             aggregated APIs let no one in. From Kubernetes 1.{since} {never}"
        );
        let severity = if minor.is_some() { Error } else { Warning };
        case.flag(severity, Code::BlocksSystem, &field, message, fix);
    } else {
        let message =
            format!("it names reviews of tokens or access, and from Kubernetes 1.{since} {never}");
        case.flag(Warning, Code::ExemptRule, &field, message, fix);
    }
    true
}

fn check_matches(case: &mut Case<'_>, index: usize, rule: &Rule) {
    let (webhook, catalog) = (case.webhook, &case.inventory.catalog);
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
    let sought = Rule { resources: vec![sought.into()], ..rule.clone() };
    if catalog.resources.iter().any(|resource| takes(webhook, &sought, resource)) {
        return;
    }
    let field = format!("/rules/{index}");
    let Some(meant) = meant(&sought, catalog, is_complete) else {
        let has_group = catalog.resources.iter().any(|it| rule.api_groups.contains(&it.group));
        if is_complete && has_group {
            let message = format!("it names {named}, which this cluster does not serve");
            let fix = Fix::advice("correct the rule, unless it is for a kind that is yet to come");
            case.flag(Warning, Code::RuleMatchesNothing, &field, message, fix);
        }
        return;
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
        return;
    }
    let name = if rule.resources[0] == "*" { "*" } else { &meant.name };
    let fitting = Rule {
        operations: rule.operations.clone(),
        ..Rule::for_resource(&meant.group, &meant.version, name)
    };
    let served = format!("{} in {}", name.replace('*', "all resources"), meant.api_version());
    let (flaw, advice) = match takes(webhook, &Rule { scope: None, ..sought.clone() }, meant) {
        true => (
            format!(" with scope {}", rule.scope.as_deref().unwrap_or_default()),
            "take the scope out".into(),
        ),
        false => (String::new(), format!("name {served}, once the handler can read those")),
    };
    let message = format!(
        "it names {named}{flaw}, which matches nothing, so {served} are admitted unchecked"
    );
    let fix = correcting(Fix::advice(advice), webhook, index, &fitting);
    case.flag(Error, Code::RuleMatchesNothing, &field, message, fix);
    if case.is_live() {
        let requests = format!("{} of {}", rule.operations.join("/"), served);
        let stake = stakes::of_requests(&requests, webhook, case.inventory, false);
        case.put_at_stake(Code::RuleMatchesNothing, stake);
    }
}

/// Unless the policy is `Exact`, the API server converts a request even to a version that is not
/// served.
fn takes(webhook: &Webhook, rule: &Rule, resource: &Resource) -> bool {
    let is_exact = webhook.entry.match_policy.as_deref() == Some("Exact");
    is_named(rule, resource) && resource.is_within(rule) && (resource.is_served || !is_exact)
}

fn is_named(rule: &Rule, resource: &Resource) -> bool {
    rule.operations.first().is_some_and(|any| rule.lists(any, &resource.group, &resource.name))
}

fn plural(resource: &str) -> &str {
    resource.split('/').next().unwrap_or_default()
}

/// The served resource that `rule` is one slip away from.
fn meant<'a>(rule: &Rule, catalog: &'a Catalog, is_complete: bool) -> Option<&'a Resource> {
    let (name, groups) = (rule.resources[0].trim_end_matches("/*"), &rule.api_groups);
    let served = || catalog.resources.iter().filter(|resource| resource.is_served);
    let in_group = || served().filter(|resource| groups.contains(&resource.group));
    if name.contains('*') {
        let has_version = in_group().any(|it| it.is_within(&Rule { scope: None, ..rule.clone() }));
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
fn correcting(fix: Fix, webhook: &Webhook, index: usize, fitting: &Rule) -> Fix {
    if webhook.entry.rules[index].resources.len() > 1 {
        return fix.adding_rule(webhook, fitting);
    }
    let fitting = json!(fitting);
    ["apiGroups", "apiVersions", "resources", "scope"].into_iter().fold(fix, |fix, field| {
        fix.setting_on(webhook, &format!("/rules/{index}/{field}"), fitting[field].clone())
    })
}
