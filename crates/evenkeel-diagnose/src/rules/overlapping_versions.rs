use evenkeel_core::registration::Rule as ApiRule;
use evenkeel_objects::Webhook;

use crate::rule::*;

pub(super) const RULE: Rule = Rule {
    code: Code::OverlappingVersions,
    topic: Topic::WhatIsSent,
    severity: Warning,
    found_when: "Two webhooks of one configuration name different versions of one resource, and one \
        lacks `matchPolicy: Exact`.",
    effect: "That one is sent the writes in both versions, and judges them by the rules of its own.",
    reads: &[],
    check: Check::One(check),
};

fn check(case: &Case<'_>) -> Option<Fault> {
    let webhook =
        Some(case.webhook).filter(|it| it.entry.match_policy.as_deref() != Some("Exact"))?;
    // The webhooks of one configuration stand together.
    let is_sibling = |other: &&Webhook| other.object.is(&webhook.object);
    let (earlier, later) = case.inventory.webhooks.split_at(case.index);
    let mut siblings =
        earlier.iter().rev().take_while(is_sibling).chain(later[1..].iter().take_while(is_sibling));
    let (other, rule) = siblings.find_map(|other| {
        let overlaps =
            |theirs: &&ApiRule| webhook.entry.rules.iter().any(|own| splits(case, own, theirs));
        Some((other, other.entry.rules.iter().find(overlaps)?))
    })?;
    let message = format!(
        "it is also sent the writes of {} in {}, converted, although {} is for those",
        rule.resources.join(", "),
        rule.api_versions.join(", "),
        other.name
    );
    let fix = Fix::advice("if each version has rules of its own, set matchPolicy: Exact on both");
    let cause = format!("the versions in {}", webhook.object.reference());
    Some(case.fault("", message, fix).caused_by(cause))
}

/// Whether they take the same requests, each in versions that are served and that the other leaves out.
fn splits(case: &Case<'_>, own: &ApiRule, theirs: &ApiRule) -> bool {
    let names = |rule: &ApiRule, version: &String| {
        rule.api_versions.iter().any(|it| it == "*" || it == version)
    };
    let is_served = |rule: &ApiRule| {
        let name = format!("{}.{}", rule.resources.join(","), rule.api_groups.join(","));
        let mut crds = case.inventory.named("CustomResourceDefinition", &name);
        crds.any(|crd| crd.versions().any(|it| it.is_served && names(rule, &it.name.into())))
    };
    (&own.api_groups, &own.resources) == (&theirs.api_groups, &theirs.resources)
        && own.operations.iter().any(|operation| theirs.operations.contains(operation))
        && !own.api_versions.iter().any(|version| version == "*" || names(theirs, version))
        && is_served(own)
        && is_served(theirs)
}
