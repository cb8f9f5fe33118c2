//! Why no pod behind a Service is ready.

use crate::hosting::Hosting;
use evenkeel_core::registration::TargetKind;
use evenkeel_core::text::one_line;
use evenkeel_objects::{Inventory, Object, Workload, text};
use serde_json::Value;

use super::gone;
use super::remedy::Remedy;
use crate::finding::{Code, Rank};
use crate::fix::Fix;
use crate::probed::Probed;
use crate::rules::case::Case;

/// What a pod or its workload says of itself.
struct Trouble {
    words: String,
    fix: Fix,
    /// Whether it only waits, and so may be waiting for a webhook.
    is_waiting: bool,
}

pub(super) fn explain(case: &mut Case<'_>, failure: &Probed, probes: &[Probed]) -> Remedy {
    let (inventory, cause) = (case.inventory, failure.cause.clone().unwrap_or_default());
    let plain = |message, fix| Remedy { code: Code::NoEndpoints, message, fix, rank: Rank::Link };
    let unknown = Fix::advice("find out why no pod behind the Service is ready");
    let Some(hosting) = case.hosting else { return plain(cause, unknown) };
    let pods = hosting.pods(inventory);
    if hosting.workloads.is_empty() && pods.is_empty() && !probes.iter().any(|probe| probe.unready)
    {
        let (message, fix) = gone::without_workload(case, hosting).unwrap_or((cause, unknown));
        return plain(message, fix);
    }
    let publishing = publishing(case, hosting, probes);
    // That deadlock is likely only with objects in an old version, or where the pods tell nothing.
    let has_old_objects = case.webhook.object.items("/status/storedVersions").len() > 1;
    if let Some(fix) = publishing.clone().filter(|_| has_old_objects || pods.is_empty()) {
        return Remedy { code: Code::ConversionDeadlock, message: cause, fix, rank: Rank::Link };
    }
    let Some(Trouble { words, fix, is_waiting }) = trouble(hosting, &pods, inventory) else {
        return deadlock(case, &cause).unwrap_or(plain(cause, unknown));
    };
    let is_refused = inventory.webhooks.iter().any(|webhook| webhook.is_named_in(&words));
    if let Some(deadlock) = deadlock(case, &words).filter(|_| is_waiting || is_refused) {
        return deadlock;
    }
    let message = format!("no pod behind service {} is ready: {words}", hosting.reference);
    let rank = if is_refused { Rank::Consequence } else { Rank::Link };
    Remedy { rank, ..plain(message, Fix { last_resort: publishing.map(Box::new), ..fix }) }
}

/// For a conversion whose pods would answer, if only they were called.
fn publishing(case: &Case<'_>, hosting: &Hosting<'_>, probes: &[Probed]) -> Option<Fix> {
    let advice = "its pods serve but are not Ready, as when readiness waits for a cache that needs \
                  this conversion. This command sends calls to them anyway. Undo it once they are Ready";
    let fix =
        Fix::advice(advice).setting(hosting.service, "/spec/publishNotReadyAddresses", true.into());
    (case.webhook.kind == TargetKind::Crd && probes.iter().any(|it| it.unready && it.ok))
        .then_some(fix)
}

/// The finding that a webhook gates these very pods, if there is one.
fn deadlock(case: &mut Case<'_>, sign: &str) -> Option<Remedy> {
    let mut codes = [Code::BlocksOwnPods, Code::AdmissionCycle].into_iter();
    let code = codes.find(|&code| case.found(code).is_some())?;
    Some(Remedy { code, message: sign.into(), fix: Fix::default(), rank: Rank::Cause })
}

fn trouble(hosting: &Hosting<'_>, pods: &[Workload<'_>], inventory: &Inventory) -> Option<Trouble> {
    let servers = Vec::from_iter(hosting.servers().into_iter().map(|workload| workload.object));
    let is_stopped = |server: &&Object| server.at("/spec/replicas") == 0;
    if let Some(stopped) = servers.first().filter(|_| servers.iter().all(is_stopped)) {
        let fix = Fix::advice("scale it up").setting(stopped, "/spec/replicas", 1.into());
        let words = format!("{} is scaled to zero", stopped.reference());
        return Some(Trouble { words, fix, is_waiting: false });
    }
    let of_pods = pods.iter().map(|pod| of_pod(pod.object, inventory));
    let of_servers = servers.iter().filter_map(|server| of_workload(server, inventory));
    of_pods.chain(of_servers).min_by_key(|trouble| trouble.is_waiting)
}

fn of_workload(workload: &Object, inventory: &Inventory) -> Option<Trouble> {
    let refusal = workload.condition("ReplicaFailure")["message"].as_str();
    let refusal = refusal.or_else(|| last_warning(workload, "FailedCreate", inventory))?;
    Some(Trouble {
        words: format!(
            "{} cannot create its pods: {}",
            workload.reference(),
            one_line(refusal, 500)
        ),
        fix: Fix::advice("take away what refuses them").looking(&["describe"], workload, &[]),
        is_waiting: false,
    })
}

fn of_pod(pod: &Object, inventory: &Inventory) -> Trouble {
    let statuses = ["/status/initContainerStatuses", "/status/containerStatuses"];
    let mut containers = statuses.into_iter().flat_map(|pointer| pod.items(pointer));
    if let Some(trouble) = containers.find_map(|status| of_container(pod, status)) {
        return trouble;
    }
    let (scheduled, warning) =
        (pod.condition("PodScheduled"), |it| last_warning(pod, it, inventory));
    let (state, sign, advice, is_waiting) = if scheduled["reason"] == "Unschedulable" {
        (
            "cannot be scheduled",
            scheduled["message"].as_str(),
            "make room for it, or loosen what it asks of a node",
            false,
        )
    } else if pod.text("/spec/nodeName").is_empty() {
        ("has not been given a node", scheduled["message"].as_str(), "see to the scheduler", true)
    } else if pod.text("/status/phase") == "Running" {
        (
            "runs and is not Ready",
            warning("Unhealthy"),
            "find out what its readiness probe waits for",
            false,
        )
    } else if let sign @ Some(_) = warning("FailedMount") {
        (
            "cannot mount a volume",
            sign,
            "create what it mounts, or find out why its issuer has not",
            false,
        )
    } else {
        (
            "has not started",
            warning("FailedCreatePodSandBox"),
            "read its Events: it may still be pulling its image, or wait for its network",
            true,
        )
    };
    let sign = String::from_iter(sign.map(|sign| format!(": {}", one_line(sign, 500))));
    Trouble {
        words: format!("{} {state}{sign}", pod.reference()),
        fix: Fix::advice(advice).looking(&["describe"], pod, &[]),
        is_waiting,
    }
}

fn of_container(pod: &Object, status: &Value) -> Option<Trouble> {
    let (name, state) = (text(&status["name"]), &status["state"]);
    let (waiting, ended) = (&state["waiting"], &state["terminated"]);
    let (words, fix) = if waiting["reason"] == "CrashLoopBackOff"
        || ended["exitCode"].as_i64().is_some_and(|code| code != 0)
    {
        let last = if ended.is_null() { &status["lastState"]["terminated"] } else { ended };
        let words = format!(
            "keeps crashing, last with {} and exit code {}",
            text(&last["reason"]),
            last["exitCode"]
        );
        let container = format!("--container={name}");
        let fix = Fix::advice("mend what its log shows, or go back to the release before");
        (words, fix.looking(&["logs"], pod, &[&container]))
    } else if ["", "ContainerCreating", "PodInitializing"].contains(&text(&waiting["reason"])) {
        return None;
    } else {
        let is_image = text(&waiting["reason"]).contains("Image");
        let (state, advice) = match is_image {
            true => ("cannot get its image", "correct the image's name, or the pull secret"),
            false => ("cannot start", "create what it needs, or correct the pod's spec"),
        };
        let words = format!("{state}: {}", one_line(text(&waiting["message"]), 500));
        (words, Fix::advice(advice).looking(&["describe"], pod, &[]))
    };
    let words = format!("container {name} of {} {words}", pod.reference());
    Some(Trouble { words, fix, is_waiting: false })
}

/// The message of the last Event about `object` with this reason.
fn last_warning<'a>(object: &Object, reason: &str, inventory: &'a Inventory) -> Option<&'a str> {
    let is_it = |event: &&Object| {
        event.text("/reason") == reason
            && event.at("/involvedObject/uid") == object.at("/metadata/uid")
    };
    let events = inventory.all("Event", object.namespace()).filter(is_it);
    events.max_by_key(|event| event.text("/lastTimestamp")).map(|event| event.text("/message"))
}
