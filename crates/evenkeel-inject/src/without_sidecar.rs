//! Mode `pod`: what can be done for a webhook that no sidecar can serve.

use evenkeel_objects::{PortRef, Workload};
use serde_json::json;

use crate::draft::{Draft, Refusal, map, maps, push};
use crate::evictions::add_budget;
use crate::group::Group;
use crate::hook::Hook;
use crate::istio;
use crate::sidecar::Ordinal;
use crate::site::Application;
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
    for Application { workload, tuning, .. } in group.members() {
        draft.explain(
            workload.object,
            "with no sidecar it loses fewer calls, and not none: the API server keeps calling a pod \
             until that closes its connections, and readiness stays the application's",
        );
        delay_shutdown(workload, draft);
        istio::keep_proxy(workload, DELAY_SECONDS.into(), draft);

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
    let object = workload.object;
    let mut longest = 0;
    let mut has_added = false;
    for at in 0..workload.spec.containers.len() {
        let pointer = format!("{}/containers/{at}", workload.pod_pointer());
        match Hook::of(object.at(&pointer)) {
            Ok(Hook::Sleep(seconds @ DELAY_SECONDS..)) => longest = longest.max(seconds),
            Ok(Hook::Absent | Hook::Sleep(_)) => {
                let what = format!("added a preStop hook that waits {DELAY_SECONDS} s");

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
    let name = ordinal.name();
    let port = application.port;
    if application.port_name.is_some()
        || application.workload.spec.port(PortRef::Name(&name)).is_some()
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
