//! Takes an inventory through the rules, and gives each outage to the finding that explains it best.

use std::collections::BTreeSet;
use std::sync::Arc;

use evenkeel_objects::{Installer, Inventory, Kind, Object, ServiceBackend, Workload};
use jiff::Timestamp;

use crate::case::{Breakdown, Case, Whole};
use crate::evidence::{Evidence, Stored, Verdict};
use crate::fault::{Claim, Fault, Note};
use crate::finding::{Code, Finding, waived_by};
use crate::gates::{Gates, rings};
use crate::reads::WantedList;
use crate::report::{EarlierFailures, Report, Undecided};
use crate::rule::{Check, Rule};
use crate::rules::RULES;
use crate::untested;

/// The findings that need nothing but the objects.
pub fn lint(inventory: &Inventory, now: Timestamp) -> Report {
    lint_files(inventory, &[], None, now)
}

/// As [`lint`], with the findings on the order in which an `installer` applies the `objects`.
pub fn lint_files(
    inventory: &Inventory,
    objects: &[Arc<Object>],
    installer: Option<Installer>,
    now: Timestamp,
) -> Report {
    let mut report = examine(&Whole { applied: objects, installer, ..whole(inventory, now) });
    report.leave_untested(untested::by_lint(inventory), None);
    report
}

/// Every finding on a cluster. `evidence` has one item for each of the inventory's webhooks.
pub fn diagnose(
    inventory: &Inventory,
    evidence: &[Evidence],
    stored: &[Stored],
    now: Timestamp,
) -> Report {
    let verdicts = Verdict::all(inventory, evidence);
    let whole = Whole { evidence, verdicts, stored, ..whole(inventory, now) };
    let mut report = examine(&whole);
    for ((webhook, evidence), verdict) in
        inventory.webhooks.iter().zip(evidence).zip(&whole.verdicts)
    {
        let is_open_now = verdict.failure.is_some() && !webhook.fails_closed;
        if is_open_now || evidence.earlier.failed_open > 0 {
            report.failed_open.insert(webhook.name.clone());
        }
        if verdict.failure.is_some() {
            continue;
        }
        for what in untested::of(webhook, evidence, verdict, inventory) {
            report.leave_untested(what, Some(webhook));
        }
        let calls = evidence.earlier.failures() + evidence.earlier.condition_errors;
        if calls > 0 {
            report.earlier_failures.push(EarlierFailures { webhook: webhook.name.clone(), calls });
        }
    }
    report.leave_untested(untested::BY_ANY_RUN, None);
    report
}

/// What the rules that are `wanted` need from a cluster. Some of it shows only once the rest is known,
/// so ask again until nothing new comes.
pub fn queries(inventory: &Inventory, wanted: impl Fn(Code) -> bool) -> BTreeSet<WantedList> {
    let reads = RULES.iter().filter(|rule| wanted(rule.code)).flat_map(|rule| rule.reads);
    reads.flat_map(|read| read.queries(inventory)).collect()
}

fn whole(inventory: &Inventory, now: Timestamp) -> Whole<'_> {
    let workloads = Kind::workloads().flat_map(|kind| inventory.everywhere(kind.name));
    let critical = workloads.filter(|it| it.is_critical() && !it.belongs_to_a_workload());
    Whole {
        inventory,
        now,
        applied: &[],
        installer: None,
        evidence: &[],
        verdicts: Vec::new(),
        stored: &[],
        failing_open: inventory.webhooks.iter().filter(|it| !it.fails_closed).collect(),
        critical: critical.filter_map(Workload::of).collect(),
    }
}

fn examine(whole: &Whole<'_>) -> Report {
    let inventory = whole.inventory;
    let mut report = Report::default();
    let backends =
        Vec::from_iter(inventory.webhooks.iter().map(|it| ServiceBackend::of(it, inventory)));
    let mut rings = rings(inventory, &backends);
    for (index, (webhook, backend)) in inventory.webhooks.iter().zip(&backends).enumerate() {
        let backend = backend.as_ref();
        let gates = Gates::of(webhook, backend, inventory, rings.remove(&index));
        let breakdown = Breakdown::of(index, whole);
        examine_one(
            &Case { whole, inventory, index, webhook, backend, gates, breakdown },
            &mut report,
        );
    }
    for rule in RULES {
        let Check::Whole(check) = rule.check else { continue };
        for note in check(whole) {
            let fault = record(note, rule, inventory, &mut report);
            report.findings.extend(fault.map(|it| it.into_finding(rule.code, rule.severity)));
        }
    }
    report.tidy();
    report
}

fn examine_one(case: &Case<'_>, report: &mut Report) {
    let mut found = Vec::new();
    for rule in RULES {
        let notes = match rule.check {
            Check::One(check) => Vec::from_iter(check(case).map(Note::from)),
            Check::Many(check) => check(case),
            Check::Whole(_) | Check::Transition(_) | Check::Release(_) => continue,
        };
        for note in notes {
            if let Note::Untested(what) = note {
                report.leave_untested(what, Some(case.webhook));
            } else if let Some(mut fault) = record(note, rule, case.inventory, report) {
                let claim = fault.claim.take();
                found.push((
                    fault.concerning(case.webhook).into_finding(rule.code, rule.severity),
                    claim,
                ));
            }
        }
    }
    let fit = |at: &usize| Some((found[*at].1.as_ref()?.fit, found[*at].0.code));
    let best = (0..found.len()).rev().filter(|at| fit(at).is_some()).min_by_key(fit);
    for (at, (finding, claim)) in found.into_iter().enumerate() {
        match claim {
            Some(claim) if Some(at) == best => {
                report.findings.push(explaining(case, finding, claim))
            }
            Some(claim) if claim.is_all_there_is => {}
            _ => report.findings.push(finding),
        }
    }
}

/// Returns a fault, and notes what is undecided.
pub(crate) fn record(
    note: Note,
    rule: &Rule,
    inventory: &Inventory,
    report: &mut Report,
) -> Option<Fault> {
    match note {
        Note::Fault(fault) => return Some(*fault),
        Note::Untested(what) => report.leave_untested(what, None),
        Note::Undecided(index, reason) => {
            let webhook = &inventory.webhooks[index];
            if !waived_by(&webhook.object).contains(&rule.code) {
                report.undecided.push(Undecided {
                    code: rule.code,
                    object: webhook.object.reference(),
                    webhook: webhook.name.clone(),
                    file: webhook.object.file.as_deref().map(Into::into),
                    line: webhook.object.line_of(&webhook.pointer),
                    reason,
                });
            }
        }
    }
    None
}

/// `finding`, once its claim to explain the webhook's outage has been taken.
fn explaining(case: &Case<'_>, mut finding: Finding, claim: Claim) -> Finding {
    let Some(breakdown) = &case.breakdown else { return finding };
    finding.outages.push(breakdown.outage.clone());
    finding.rank = claim.rank;
    finding.message.extend(claim.remark);
    finding.fix = claim.cure.unwrap_or(finding.fix);
    if finding.fix.command.is_none() && breakdown.last_resort.is_some() {
        finding.fix.last_resort = breakdown.last_resort.clone().map(Box::new);
    }
    let cause = claim.cause.as_ref().unwrap_or(&finding.fix.advice);
    finding.cause = Some(format!("{}: {cause}", case.webhook.server()));
    finding
}
