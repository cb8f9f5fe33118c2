//! Mode `pod`: what can be done for a webhook that no sidecar can serve.

use evenkeel_objects::{Workload, items};
use serde_json::json;

use crate::draft::{Draft, Refusal, map, maps, push};
use crate::evictions::add_budget;
use crate::group::Group;
use crate::hook::Hook;
use crate::istio;
use crate::sidecar::Ordinal;
use crate::site::{Application, POD};
use crate::template::lengthen_grace;

/// For the news that a pod is going to reach every node's proxy and every API server.
const DELAY_SECONDS: u16 = 10;

pub(crate) fn protect(group: &Group<'_>, draft: &mut Draft<'_>) -> Result<(), Refusal> {
    for (at, site) in group.sites.iter().enumerate() {
        for application in &site.applications {
            name_port(application, Ordinal(at), draft);
        }
    }
    let site = &group.sites[0];
    for workload in group.workloads() {
        draft.explain(
            workload.object,
            "with no sidecar it loses fewer calls, and not none: the API server keeps calling a pod \
             until that closes its connections, and readiness stays the application's",
        );
        delay_shutdown(workload, draft);
        istio::keep_proxy(workload, DELAY_SECONDS.into(), draft);
        let tuning = group.tuning(workload);
        if tuning.budget != Some(false) {
            add_budget(site, workload, draft)?;
        }
        if tuning.needs_a_sidecar() {
            let name = workload.object.reference();
            draft.warn(format!(
                "{name} has no sidecar, so --steer and --check-route do nothing for it"
            ));
        }
    }
    Ok(())
}

/// For each container, since the application may need the others.
fn delay_shutdown(workload: &Workload<'_>, draft: &mut Draft<'_>) {
    let (object, mut longest, mut has_added) = (workload.object, 0, false);
    let containers = items(&workload.pod()["containers"]).iter().enumerate();
    for (at, container) in containers.filter(|(_, container)| container.is_object()) {
        match Hook::of(container) {
            Ok(Hook::Sleep(seconds @ DELAY_SECONDS..)) => longest = longest.max(seconds),
            Ok(Hook::Absent | Hook::Sleep(_)) => {
                let what = format!("added a preStop hook that waits {DELAY_SECONDS} s");
                let pointer = format!("{POD}/containers/{at}");
                if let Some(container) = draft.change(object, what).pointer_mut(&pointer) {
                    map(container, "lifecycle")["preStop"] =
                        json!({"sleep": {"seconds": DELAY_SECONDS}});
                }
                has_added = true;
            }
            _ => draft.warn(format!(
                "{} keeps its own preStop hook: see that it goes on serving for {DELAY_SECONDS} s",
                object.reference()
            )),
        }
    }
    if workload.spec.grace() < longest.into() {
        lengthen_grace(workload, longest.into(), draft);
    } else if has_added {
        lengthen_grace(workload, DELAY_SECONDS.into(), draft);
    }
}

/// A sidecar can later take the calls without a gap only if the pods before it have this name.
fn name_port(application: &Application<'_>, ordinal: Ordinal, draft: &mut Draft<'_>) {
    let (name, port) = (ordinal.name(), application.port);
    if application.port_name.is_some() || application.workload.port(&name.as_str().into()).is_some()
    {
        return;
    }
    let value = draft.change(application.object(), format!("its port {port} is now called {name}"));
    let Some(container) = value.pointer_mut(&application.pointer()) else { return };
    let declared = maps(container, "/ports").find(|each| each["containerPort"] == port);
    match declared {
        Some(declared) => declared["name"] = name.into(),
        None => push(container, "ports", json!({"name": name, "containerPort": port})),
    }
}
