//! Takes each webhook through the rules.

use evenkeel_core::registration::TargetKind;
use jiff::Timestamp;

use super::case::Case;
use super::{bundle, cycle, deadlock, reach, renamed, workload};
use crate::finding::{Code, Report, Severity};
use crate::fix::Fix;
use crate::hosting::Hosting;
use crate::inventory::Inventory;

/// The findings that need nothing but the objects.
pub fn lint(inventory: &Inventory, now: Timestamp) -> Report {
    examine(inventory, now, |_| {})
}

/// Runs every static rule on each webhook, and then `more`.
pub(super) fn examine(
    inventory: &Inventory,
    now: Timestamp,
    mut more: impl FnMut(&mut Case<'_>),
) -> Report {
    let mut report = Report::default();
    let hostings: Vec<_> =
        inventory.webhooks.iter().map(|webhook| Hosting::of(webhook, inventory)).collect();
    let cycles = cycle::Cycles::find(inventory, &hostings);
    for (index, (webhook, hosting)) in inventory.webhooks.iter().zip(&hostings).enumerate() {
        let mut case = Case {
            index,
            webhook,
            hosting: hosting.as_ref(),
            inventory,
            now,
            report: Report::default(),
        };
        if webhook.kind != TargetKind::Crd && webhook.entry.rules.is_empty() {
            let message = "it has no rules, so whatever is applied before something fills them in \
                           is admitted unchecked";
            case.flag(
                Severity::Error,
                Code::EmptyRules,
                "",
                message,
                Fix::advice("write the rules in the manifest"),
            );
        }
        reach::check(&mut case);
        bundle::check(&mut case);
        deadlock::check(&mut case, &cycles);
        renamed::check(&mut case);
        workload::check(&mut case);
        more(&mut case);
        report.findings.append(&mut case.report.findings);
        report.undecided.append(&mut case.report.undecided);
    }
    report.tidy();
    report
}
