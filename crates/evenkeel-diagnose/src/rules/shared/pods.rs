//! Why no pod behind a Service is ready.

use evenkeel_core::registration::TargetKind;
use evenkeel_core::text::one_line;
use evenkeel_objects::{Inventory, Object, ServiceBackend, Webhook, text};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::crashes::Crash;
use crate::command::{Step, Target};
use crate::reads::Scope;
use crate::rule::{Case, Claim, Fit, Fix, Layer, Rank, Read};

pub const PODS: Read = Read::of("Pod", Scope::Selected);
pub const EVENTS: Read = Read::of("Event", Scope::Warnings).when(has_no_ready_endpoint);
pub const SLICES: Read = Read::near("EndpointSlice");

pub const LISTENS_UNREADY: &str = "its pods listen but are not Ready";

/// The annotation by which a workload is touched.
const WOKEN: &str = "evenkeel.dev/woken-at";

/// What a pod or its workload says of itself.
pub struct Trouble {
    pub words: String,
    pub fix: Fix,
    /// Whether it only waits, and so may be waiting for a webhook.
    is_waiting: bool,
}

impl Trouble {
    pub fn names_a_webhook(&self, inventory: &Inventory) -> bool {
        inventory.webhooks.iter().any(|webhook| webhook.is_named_in(&self.words))
    }
}

fn has_no_ready_endpoint(webhook: &Webhook, inventory: &Inventory) -> bool {
    let has_pods = inventory.service_of(webhook).is_some_and(|it| !it.selector.is_empty());
    let slices = webhook.service().map(|service| inventory.slices_of(service)).unwrap_or_default();
    let mut endpoints = slices.iter().flat_map(|slice| slice.items("/endpoints"));
    has_pods && endpoints.all(|endpoint| endpoint["conditions"]["ready"] == false)
}

/// The claim of any fault that keeps the webhook's pods from being ready.
pub fn claim(claim: Claim) -> Claim {
    Claim { cause: Some("its pods".into()), ..claim }
}

/// The claim of a fault by which a webhook gates these very pods.
pub fn deadlock(case: &Case<'_>) -> Option<Claim> {
    let breakdown = case.breakdown.as_ref().filter(|_| case.fails_at(Layer::Endpoints))?;
    let sign = match trouble(case.backend?, case) {
        Some(it) if it.is_waiting || it.names_a_webhook(case.inventory) => it.words,
        Some(_) => return None,
        None => breakdown.cause().to_owned(),
    };
    let remark = Some(format!(". That has happened: {sign}"));
    Some(claim(Claim { remark, rank: Rank::Cause, ..Claim::of(Fit::Possible) }))
}

/// `fix`, and then a touch of each workload whose pods were refused. Its controller may have backed off
/// for a quarter of an hour, and tries again at once on any change.
pub fn waking(case: &Case<'_>, mut fix: Fix) -> Fix {
    let servers = case.backend.map(ServiceBackend::servers).unwrap_or_default();
    let is_refused = |it: &&Object| of_workload(it, case.inventory).is_some();
    let built_in = servers.iter().filter(|server| server.kind.is_built_in());
    for workload in built_in.map(|server| server.runner).filter(is_refused) {
        let touch =
            json!({"metadata": {"annotations": {WOKEN: case.whole.now.as_second().to_string()}}});
        if fix.command.is_some() {
            fix = fix.adding(workload, Step::Merge(Target::of(workload), touch), None);
        }
    }
    fix
}

/// Whether a pod that is not Ready has answered a probe.
pub fn would_answer(case: &Case<'_>) -> bool {
    case.evidence().is_some_and(|it| it.probes.iter().any(|probe| probe.unready && probe.ok))
}

/// Sends a conversion's calls to pods that are not Ready. `sign` is what speaks for that.
pub fn publishing(case: &Case<'_>, sign: &str) -> Option<Fix> {
    let advice = format!(
        "{sign}, as when they wait for a cache that needs this conversion. This command sends calls to \
         them anyway. Undo it once they are Ready"
    );
    let service = &case.backend?.service;
    (case.webhook.kind == TargetKind::Crd && !service.publishes_unready).then(|| {
        Fix::advice(advice).setting(service.object, "/spec/publishNotReadyAddresses", true.into())
    })
}

pub fn trouble(backend: &ServiceBackend<'_>, case: &Case<'_>) -> Option<Trouble> {
    let (inventory, now) = (case.inventory, case.whole.now);
    let servers = Vec::from_iter(backend.servers().into_iter().map(|workload| workload.runner));
    let is_stopped = |server: &&Object| server.at("/spec/replicas") == 0;
    if let Some(stopped) = servers.first().filter(|_| servers.iter().all(is_stopped)) {
        let fix = Fix::advice("scale it up").setting(stopped, "/spec/replicas", 1.into());
        let words = format!("{} is scaled to zero", stopped.reference());
        return Some(Trouble { words, fix, is_waiting: false });
    }
    let of_pods = backend.pods(inventory).into_iter().map(|pod| of_pod(pod.object, inventory, now));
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

fn of_pod(pod: &Object, inventory: &Inventory, now: Timestamp) -> Trouble {
    let statuses = ["/status/initContainerStatuses", "/status/containerStatuses"];
    let mut containers = statuses.into_iter().flat_map(|pointer| pod.items(pointer));
    if let Some(trouble) = containers.find_map(|status| of_container(pod, status, now)) {
        return trouble;
    }
    let scheduled = pod.condition("PodScheduled");
    let warning = |reason| last_warning(pod, reason, inventory);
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

fn of_container(pod: &Object, status: &Value, now: Timestamp) -> Option<Trouble> {
    let name = text(&status["name"]);
    let waiting = &status["state"]["waiting"];
    let has_no_other_reason = ["", "CrashLoopBackOff"].contains(&text(&waiting["reason"]));
    let crash = Crash::of(status, now).filter(|_| has_no_other_reason && status["ready"] != true);
    let (words, fix) = if let Some(Crash { end: last, .. }) = crash {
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
        let (state, advice) = if text(&waiting["reason"]).contains("Image") {
            ("cannot get its image", "correct the image's name, or the pull secret")
        } else {
            ("cannot start", "create what it needs, or correct the pod's spec")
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
