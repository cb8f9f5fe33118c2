//! Rules on pods that often do not do what their author means. Only the author can say.

use evenkeel_core::registration::{Rule, TargetKind};
use serde_json::json;

use super::case::Case;
use crate::finding::Code;
use crate::finding::Severity::Warning;
use crate::fix::Fix;

const EPHEMERAL: &str = "pods/ephemeralcontainers";

pub(super) fn check(case: &mut Case<'_>) {
    let (webhook, rules) = (case.webhook, &case.webhook.entry.rules);
    // A rule for every resource is that of a policy engine, and says nothing of what is done to pods.
    let on_pods = |operation: &str| {
        let names_them = |rule: &Rule| rule.resources.iter().any(|resource| resource == "pods");
        rules.iter().position(|rule| names_them(rule) && rule.lists(operation, "", "pods"))
    };
    if let Some(index) = on_pods("UPDATE").filter(|_| webhook.kind == TargetKind::Mutating) {
        let message = "it mutates pods on UPDATE, when their containers and volumes cannot change. \
                       If it adds any, a pod that is older than it cannot even be labelled";
        let mut fix = Fix::advice("if it injects, call it on CREATE of pods only");
        if rules[index].resources == ["pods"] && rules[index].lists("CREATE", "", "pods") {
            fix = fix.setting_on(webhook, &format!("/rules/{index}/operations"), json!(["CREATE"]));
        }
        case.flag(Warning, Code::MutatesPodUpdates, &format!("/rules/{index}"), message, fix);
    }
    if let Some(index) = on_pods("CREATE").filter(|_| webhook.kind == TargetKind::Validating)
        && !rules.iter().any(|rule| rule.lists("UPDATE", "", EPHEMERAL))
    {
        let message = format!(
            "it checks pods but not {EPHEMERAL}, so kubectl debug adds containers that it never sees"
        );
        let more =
            Rule { operations: vec!["UPDATE".into()], ..Rule::for_resource("", "v1", EPHEMERAL) };
        let fix = Fix::advice(format!("if it looks at containers, add UPDATE of {EPHEMERAL}"))
            .adding_rule(webhook, &more);
        case.flag(Warning, Code::EphemeralContainers, &format!("/rules/{index}"), message, fix);
    }
}
