//! Says what a clean report does not rest on.

use evenkeel_core::registration::TargetKind;
use evenkeel_objects::{Inventory, Webhook};

use crate::evidence::{Evidence, Route, Symptom, Verdict};

pub(crate) const BY_ANY_RUN: &str = "what the handlers decide, requests unlike the dry runs and the calls \
    of these seconds, and any other API server of this cluster";

pub(crate) fn by_lint(inventory: &Inventory) -> &'static str {
    if inventory.webhooks.is_empty() {
        "anything, since the input registers no webhook. If its program does that at run time, run \
         evenkeel doctor on a cluster"
    } else {
        "what only a cluster shows, such as certificates, routes and replies. evenkeel doctor tests those"
    }
}

/// For a webhook whose calls were not seen to fail.
pub(crate) fn of(
    webhook: &Webhook,
    evidence: &Evidence,
    verdict: &Verdict,
    inventory: &Inventory,
) -> Vec<String> {
    let mut untested = Vec::new();
    if !verdict.api_server_passes {
        let what =
            format!("the API server's own call, since {}", why_not(webhook, evidence, inventory));
        untested.push(what);
    } else {
        let operations = ["CREATE", "UPDATE", "DELETE", "CONNECT"].into_iter();
        let left = Vec::from_iter(
            operations.filter(|it| is_sent(webhook, it) && !evidence.has_dry_run(it)),
        );
        if !left.is_empty() {
            untested.push(format!("a dry run of {}", left.join(" or ")));
        }
    }
    if let Some(why) = evidence.probes.iter().find_map(|probe| probe.unreviewed.as_ref()) {
        untested.push(format!("a review of each replica, since {why}"));
    }
    if let Some(failed) = verdict.set_aside.iter().find(|it| !it.is_of_the_handler()) {
        let layer = failed.failed_layer.map(|layer| layer.to_string()).unwrap_or_default();
        let what = match failed.symptom {
            _ if failed.is_refused_forward() => {
                "each replica by itself, since a port-forward cannot tell a closed port from a \
                     server that listens only on its pod's address. --direct can"
                    .into()
            }
            Symptom::WantsClient => {
                "each replica by itself, since it wants a client certificate. --client-cert gives one".into()
            }
            Symptom::NoAnswer => format!(
                "{} by itself, since it did not answer in time on the {} route. It may be busy, or hang",
                failed.endpoint.as_deref().unwrap_or("a replica"),
                failed.route
            ),
            _ => format!(
                "each replica by itself, since the {} route fails at {layer} where the API server's \
                 need not. evenkeel probe --review shows how",
                failed.route
            ),
        };
        untested.push(what);
    }
    untested
}

fn why_not(webhook: &Webhook, evidence: &Evidence, inventory: &Inventory) -> String {
    let selector = &webhook.entry.namespace_selector;
    let mut namespaces = inventory.all("Namespace", "").peekable();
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
        _ if is_sent(webhook, "CREATE") => {
            "no made-up object reaches it. --sample takes one of yours".into()
        }
        _ => "there is no harmless request that it is sent".into(),
    }
}

fn is_sent(webhook: &Webhook, operation: &str) -> bool {
    let mut operations = webhook.entry.rules.iter().flat_map(|rule| &rule.operations);
    operations.any(|named| named == operation || (named == "*" && operation != "CONNECT"))
}
