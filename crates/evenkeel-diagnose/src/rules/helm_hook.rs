use evenkeel_core::registration::TargetKind;
use evenkeel_objects::helm;

use crate::rule::*;

pub(super) const RULE: Rule = Rule {
    code: Code::HelmHook,
    topic: Topic::WhatIsSent,
    severity: Warning,
    found_when: "The configuration is a Helm hook.",
    effect: "It is missing for a moment in each upgrade, and outlives an uninstall.",
    reads: &[],
    check: Check::One(check),
};

fn check(case: &Case<'_>) -> Option<Fault> {
    let target = &case.webhook.object;
    let is_hook =
        helm::hook_events(target).any(|it| it.ends_with("-install") || it.ends_with("-upgrade"));
    let message = "it is a Helm hook. Helm deletes a hook before it creates it again, so requests go \
                   unchecked in between, and an uninstall leaves it behind with no pod to call";
    let fix = Fix::advice("take helm.sh/hook off it, so that it is part of the release");
    (is_hook && case.webhook.kind != TargetKind::Crd).then(|| Fault::at(target, "", message, fix))
}
