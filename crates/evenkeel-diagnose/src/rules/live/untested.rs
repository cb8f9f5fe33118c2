//! Says what a clean verdict on a webhook does not rest on.

use evenkeel_core::registration::TargetKind;

use crate::probed::{Route, Symptom};
use crate::rules::case::Case;
use crate::verdict::{Evidence, Verdict};

/// What no run can test.
pub(super) const ALWAYS: &str = "what the handlers decide, requests unlike the dry runs and the calls \
    of these seconds, and any other API server of this cluster";

pub(super) fn note(case: &mut Case<'_>, evidence: &Evidence, verdict: &Verdict) {
    if verdict.failure.is_some() {
        return;
    }
    if !verdict.api_server_passes {
        let what = format!("the API server's own call, since {}", why_not(case, evidence));
        case.report.leave_untested(what, None);
    } else {
        let operations = ["CREATE", "UPDATE", "DELETE", "CONNECT"].into_iter();
        let left =
            Vec::from_iter(operations.filter(|it| is_sent(case, it) && !evidence.has_dry_run(it)));
        if !left.is_empty() {
            case.report.leave_untested(format!("a dry run of {}", left.join(" or ")), None);
        }
    }
    if let Some(why) = evidence.probes.iter().find_map(|probe| probe.unreviewed.as_ref()) {
        case.report.leave_untested(format!("a review of each replica, since {why}"), None);
    }
    if let Some(failed) = verdict.set_aside.iter().find(|it| !it.is_of_the_handler()) {
        let layer = failed.failed_layer.map(|layer| layer.to_string()).unwrap_or_default();
        let what = match failed.is_refused_forward() {
            true => {
                "each replica by itself, since a port-forward cannot tell a closed port from a \
                     server that listens only on its pod's address. --direct can"
                    .into()
            }
            false if failed.symptom == Symptom::WantsClient => {
                "each replica by itself, since it wants a client certificate. --client-cert gives one".into()
            }
            false if failed.symptom == Symptom::NoAnswer => format!(
                "{} by itself, since it did not answer in time on the {} route. It may be busy, or hang",
                failed.endpoint.as_deref().unwrap_or("a replica"),
                failed.route
            ),
            false => format!(
                "each replica by itself, since the {} route fails at {layer} where the API server's \
                 need not. evenkeel probe --review shows how",
                failed.route
            ),
        };
        case.report.leave_untested(what, None);
    }
}

fn why_not(case: &Case<'_>, evidence: &Evidence) -> String {
    let webhook = case.webhook;
    let selector = &webhook.entry.namespace_selector;
    let mut namespaces = case.inventory.all("Namespace", "").peekable();
    let takes_none = namespaces.peek().is_some()
        && !namespaces.any(|namespace| selector.selects(&namespace.labels("/metadata/labels")));
    let admitted = evidence.probes.iter().find(|it| it.route == Route::ApiServer && it.ok);
    match (admitted.and_then(|probe| probe.note.as_ref()), evidence.calls, evidence.misses.last()) {
        _ if !webhook.takes_dry_runs() => "it may have side effects".into(),
        (Some(_), Some(calls), _) if calls.excluded > 0 => {
            "its matchConditions pass over the dry run. --sample takes an object that they do not"
                .into()
        }
        (Some(doubt), Some(_), _) => format!("{doubt}, and no call to it was counted"),
        (Some(doubt), None, _) => format!("{doubt}, and the counts are not known"),
        (None, _, Some(miss)) => miss.clone(),
        _ if takes_none => "its namespaceSelector takes no namespace".into(),
        _ if webhook.kind == TargetKind::Crd => "no read or write needs conversion".into(),
        _ if is_sent(case, "CREATE") => {
            "no made-up object reaches it. --sample takes one of yours".into()
        }
        _ => "there is no harmless request that it is sent".into(),
    }
}

fn is_sent(case: &Case<'_>, operation: &str) -> bool {
    let mut operations = case.webhook.entry.rules.iter().flat_map(|rule| &rule.operations);
    operations.any(|named| named == operation || (named == "*" && operation != "CONNECT"))
}
