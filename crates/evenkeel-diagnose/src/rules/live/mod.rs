//! Findings that need a cluster: what probes saw, and what others are writing.

mod api_services;
mod certificates;
mod gone;
mod links;
mod outage;
mod owners;
mod remedy;
mod rewrites;
mod stuck;
mod untested;
mod versions;

use evenkeel_core::text::listed;
use evenkeel_objects::Inventory;
use jiff::Timestamp;

use super::case::Case;
use super::examine::examine;
use crate::finding::Code;
use crate::finding::Severity::Warning;
use crate::fix::Fix;
use crate::probed::Probed;
use crate::report::{EarlierFailures, Report};
use crate::verdict::{Evidence, Verdict};

/// Every finding on a cluster. `evidence` has one item for each of the inventory's webhooks.
pub fn diagnose(inventory: &Inventory, evidence: &[Evidence], now: Timestamp) -> Report {
    let verdicts = Verdict::all(inventory, evidence);
    let mut report = examine(inventory, now, |case| {
        owners::check(case);
        let Some((evidence, verdict)) = evidence.get(case.index).zip(verdicts.get(case.index))
        else {
            return;
        };
        links::check(case, evidence, &verdicts);
        certificates::check(case, &evidence.probes);
        rewrites::check(case, &evidence.revisions);
        check_dropped(case, evidence);
        check_doubted(case, evidence, verdict);
        untested::note(case, evidence, verdict);
    });
    report.findings.extend(api_services::check(inventory));
    report.findings.extend(inventory.crds.iter().flat_map(|crd| versions::check(crd)));
    for ((webhook, evidence), verdict) in inventory.webhooks.iter().zip(evidence).zip(&verdicts) {
        let calls = evidence.earlier.failures() + evidence.earlier.condition_errors;
        if calls > 0 && verdict.failure.is_none() {
            report.earlier_failures.push(EarlierFailures { webhook: webhook.name.clone(), calls });
        }
    }
    report.leave_untested(untested::ALWAYS, None);
    report.tidy();
    report
}

fn check_dropped(case: &mut Case<'_>, evidence: &Evidence) {
    let Some(probe) = evidence.probes.iter().find(|probe| !probe.dropped.is_empty()) else {
        return;
    };
    let message = format!(
        "its patch removes {}, which the reviewed object had, as when a mutator decodes into older \
         types than the cluster's",
        listed(&probe.dropped, 10)
    );
    let fix = Fix::advice("unless it means to, upgrade it, or have it patch only what it changes");
    case.flag(Warning, Code::DropsFields, "", message, fix);
}

/// A handler that fails on our review, where the API server's calls say nothing either way.
fn check_doubted(case: &mut Case<'_>, evidence: &Evidence, verdict: &Verdict) {
    let is_open = |it: &&Probed| {
        it.is_of_the_handler() && !(verdict.api_server_passes && evidence.has_tried(it))
    };
    let Some(failed) = verdict.set_aside.iter().find(is_open).filter(|_| verdict.failure.is_none())
    else {
        return;
    };
    let message = format!(
        "on {} of a made-up object, {}. No call of the API server's shows whether real ones fail too",
        failed.operation.as_deref().unwrap_or("the conversion"),
        failed.cause.as_deref().unwrap_or_default()
    );
    let fix =
        Fix::advice("try such a request with kubectl --dry-run=server, and read the webhook's log");
    case.flag(Warning, Code::BadReply, "", message, fix);
}
