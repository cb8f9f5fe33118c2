//! A Service that also selects pods which do not serve the webhook.

use crate::hosting::Hosting;
use evenkeel_objects::{Inventory, Workload};
use serde_json::{Value, json};

use super::case::Case;
use crate::finding::Code;
use crate::finding::Severity::{Error, Warning};
use crate::fix::Fix;

pub(super) fn check(case: &mut Case<'_>) {
    let Some(hosting) = case.hosting else { return };
    // A port that goes by name leaves out the pods that lack it.
    let Some(port) = hosting.target_port().filter(|port| port.is_number()) else { return };
    let Some(&server) = hosting.servers().first().filter(|it| it.port(port).is_some()) else {
        return;
    };
    let strangers = Vec::from_iter(
        selected(hosting, case.inventory)
            .filter(|other| other.port(port).is_none() && other.object.at("/spec/replicas") != 0),
    );
    let Some(stranger) = strangers.first() else { return };
    // A port need not be declared, so the same program may well serve on it.
    let is_same_program = stranger.containers().any(|theirs| {
        let is_same =
            |ours: &Value| ["image", "command", "args"].iter().all(|it| ours[it] == theirs[it]);
        server.containers().any(is_same)
    });
    let (severity, when) = match stranger.object.kind() {
        _ if is_same_program => (Warning, "unless it serves there all the same, "),
        "Job" => (Warning, "while that runs "),
        _ => (Error, ""),
    };
    let message = format!(
        "its selector also takes in {}, which unlike {} does not serve port {port}, so {when}some \
         calls are refused",
        stranger.object.reference(),
        server.object.reference(),
    );
    let fix = narrowing(hosting, server, &strangers, port);
    case.flag_at(
        (hosting.service, "/spec/selector"),
        severity,
        Code::SelectsStrangers,
        message,
        fix,
    );
}

/// The workloads, and then the Jobs in files or the pods in a cluster that belong to none of those.
fn selected<'a>(
    hosting: &'a Hosting<'a>,
    inventory: &'a Inventory,
) -> impl Iterator<Item = Workload<'a>> {
    let jobs =
        inventory.all("Job", &hosting.reference.namespace).filter_map(|it| Workload::read(it).ok());
    let is_stray = |pod: &Workload<'_>| {
        let mut selectors = hosting.workloads.iter().map(|it| it.object.at("/spec/selector"));
        let is_owned =
            pod.object.items("/metadata/ownerReferences").iter().any(|it| it["kind"] != "Job");
        !(is_owned && selectors.any(|selector| pod.is_selected_by(selector)))
    };
    (hosting.workloads.iter().cloned())
        .chain(jobs.filter(|job| job.is_behind(hosting.service)))
        .chain(hosting.pods(inventory).into_iter().filter(is_stray))
}

fn narrowing(
    hosting: &Hosting<'_>,
    server: &Workload<'_>,
    strangers: &[Workload<'_>],
    port: &Value,
) -> Fix {
    let service = hosting.service;
    // Only a label in the workload's own selector is sure to outlast an upgrade.
    let tells_apart = |(key, value): &(String, String)| {
        let has_it = |workload: &Workload<'_>| workload.labels.get(key) == Some(value);
        !strangers.iter().any(has_it) && hosting.servers().into_iter().all(has_it)
    };
    let own = server.object.labels("/spec/selector/matchLabels");
    if let Some((key, value)) = own.into_iter().find(tells_apart) {
        let mut selector = service.labels("/spec/selector");
        let fix = Fix::advice(format!("narrow the selector with {key}={value}"));
        selector.insert(key, value);
        return fix.setting(service, "/spec/selector", json!(selector));
    }
    let advice = "narrow the selector, with a label that only the webhook's pods have";
    let name = server.port(port).map_or(&Value::Null, |declared| &declared["name"]);
    let is_named_by_all =
        hosting.servers().iter().all(|it| name.is_string() && it.port(name).is_some());
    match hosting.target_port_pointer().filter(|_| is_named_by_all) {
        Some(pointer) => Fix::advice(format!(
            "{advice}. Or make the targetPort {name}, which leaves out the pods with no such port"
        ))
        .setting(service, &pointer, name.clone()),
        None => Fix::advice(advice),
    }
}
