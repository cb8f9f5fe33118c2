//! Takes each webhook through the rules.

use crate::hosting::Hosting;
use evenkeel_objects::Inventory;
use jiff::Timestamp;

use super::case::Case;
use super::{
    bundle, conditions, coverage, cycle, deadlock, pod_rules, reach, renamed, strangers, timeouts,
    workload,
};
use crate::report::Report;

/// The findings that need nothing but the objects.
pub fn lint(inventory: &Inventory, now: Timestamp) -> Report {
    let mut report = examine(inventory, now, |_| {});
    let untested = match inventory.webhooks.is_empty() {
        true => {
            "anything, since the input registers no webhook. If its program does that at run \
                 time, run evenkeel doctor on a cluster"
        }
        false => {
            "what only a cluster shows, such as certificates, routes and replies. evenkeel \
                  doctor tests those"
        }
    };
    report.leave_untested(untested, None);
    report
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
        coverage::check(&mut case);
        conditions::check(&mut case);
        pod_rules::check(&mut case);
        reach::check(&mut case);
        strangers::check(&mut case);
        timeouts::check(&mut case);
        bundle::check(&mut case);
        deadlock::check(&mut case, &cycles);
        renamed::check(&mut case);
        workload::check(&mut case);
        more(&mut case);
        report.findings.append(&mut case.report.findings);
        report.undecided.append(&mut case.report.undecided);
        for untested in case.report.not_tested {
            report.leave_untested(untested.what, Some(webhook));
        }
    }
    report.tidy();
    report
}
