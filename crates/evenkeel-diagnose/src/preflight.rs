//! Takes an upgrade through its own rules, and through those of `lint`.

use std::collections::BTreeSet;

use crate::examine::{lint, record};
use crate::finding::{Code, Finding, Severity};
use crate::report::Report;
use crate::rule::{Check, Topic};
use crate::rules::RULES;
use crate::upgrade::Upgrade;

const UNTESTED: &str = "what the new pods do, clients that only read an old version, and the faults \
    that the cluster has already, which evenkeel doctor finds";

/// What applying the release would break.
pub fn preflight(upgrade: &Upgrade) -> Report {
    let mut report = Report::default();
    let transitions = upgrade.transitions();
    for rule in RULES {
        let notes = match rule.check {
            Check::Release(check) => {
                Vec::from_iter(check(upgrade).into_iter().map(|note| (note, None)))
            }
            Check::Transition(check) => {
                let each = transitions.iter().filter_map(|it| Some((check(it)?, Some(it.new))));
                each.collect()
            }
            _ => continue,
        };
        for (note, webhook) in notes {
            let Some(fault) = record(note, rule, &upgrade.next, &mut report) else { continue };
            let fault = webhook.into_iter().fold(fault, |fault, it| fault.concerning(it));
            report.findings.push(fault.into_finding(rule.code, rule.severity));
        }
    }
    report.tidy();
    report.findings.splice(..0, new_errors(upgrade));
    report.leave_untested(UNTESTED, None);
    report
}

/// The errors of `lint` that the cluster has after the upgrade, and has not now.
fn new_errors(upgrade: &Upgrade) -> Vec<Finding> {
    let before = lint(&upgrade.live, upgrade.now);
    let errors =
        before.findings.iter().chain(&before.waived).filter(|it| it.severity == Severity::Error);
    let known = BTreeSet::from_iter(errors.flat_map(subjects));
    let is_of_lint =
        |code| RULES.iter().any(|rule| rule.code == code && rule.topic != Topic::Doctor);
    let mut after = lint(&upgrade.next, upgrade.now).findings;
    // A new webhook with no rules is the safe first step of adding one.
    after.retain(|it| it.code != Code::EmptyRules);
    after.retain(|it| {
        it.severity == Severity::Error
            && is_of_lint(it.code)
            && !subjects(it).iter().all(|it| known.contains(it))
    });
    for finding in &mut after {
        // They tell of the cluster as it is, and could be run only after the apply.
        finding.blocks = None;
        finding.fix.command = None;
        finding.fix.undo = None;
    }
    after
}

/// What a finding is about, whichever configuration its webhooks are in.
fn subjects(finding: &Finding) -> Vec<(Code, String)> {
    let names = if finding.webhooks.is_empty() {
        std::slice::from_ref(&finding.object)
    } else {
        &finding.webhooks
    };
    names.iter().map(|name| (finding.code, name.clone())).collect()
}
